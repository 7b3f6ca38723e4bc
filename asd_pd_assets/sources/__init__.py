"""Data sources: downloads, the inbox, imported predictions and simulated data."""
