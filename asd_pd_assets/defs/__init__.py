"""Dagster assets, resources, jobs, schedules and sensors."""
