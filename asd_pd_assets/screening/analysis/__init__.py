"""Explanations, robustness, HAP and the recommendation."""
