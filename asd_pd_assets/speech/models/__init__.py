"""The speech models. Each is a class with a spec in `registry`."""
