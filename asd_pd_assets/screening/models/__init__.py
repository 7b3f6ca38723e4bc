"""The models of the screening benchmark."""
