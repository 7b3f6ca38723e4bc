"""The four-axis benchmark of models on tabular screening records."""
