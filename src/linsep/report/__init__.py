"""Explanations, plots and the HTML page. Private."""
