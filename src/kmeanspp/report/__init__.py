"""Describing a finished clustering: profiles, quality, plots and the HTML page."""
