"""The Python API: what the commands and the top-level exports call. Nothing here prints."""
