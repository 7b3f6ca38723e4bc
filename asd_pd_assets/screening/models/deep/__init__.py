"""The stacked training and the encoder that the three deep models share."""
