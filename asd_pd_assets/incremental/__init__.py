"""Fingerprints, staleness and the run plan. Nothing here imports Dagster."""
