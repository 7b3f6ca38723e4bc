"""The schema of every table, one module per subject area."""
