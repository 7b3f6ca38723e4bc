"""Cached tasks, the executor and its backends, and the hashes that key the cache."""
