"""The data of the built-in study, which a lake runs until it has a real source."""
