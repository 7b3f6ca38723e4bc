"""Training runs of speech models, and scoring with stored models."""
