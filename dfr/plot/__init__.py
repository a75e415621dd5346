"""Plotly figures shared by the report, the dashboard and notebooks."""
