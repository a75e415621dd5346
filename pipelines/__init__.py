"""The named pipelines, and the scripts that retrain and measure them."""
