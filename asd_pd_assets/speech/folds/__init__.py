"""Speaker-independent splits: generated folds, official lists and the leakage check."""
