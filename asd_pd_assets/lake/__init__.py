"""Parquet partitions, their manifests and the DuckDB catalogue."""
