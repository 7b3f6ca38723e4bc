"""Per-recording features, which are independent of folds, seeds and training settings."""
