"""Readers that convert a speech source into speakers and audio files."""
