"""Fitting, tuning and scoring screening models."""
