"""The stages that a pipeline file can name: their settings, and what each builds."""
