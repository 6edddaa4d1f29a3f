"""Plotly figures: frames in, figures out."""
