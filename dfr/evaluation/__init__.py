"""Scores to protocols, metrics and exports."""
