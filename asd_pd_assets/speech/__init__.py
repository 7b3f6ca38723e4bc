"""The benchmark of early Parkinson's detection from speech."""
