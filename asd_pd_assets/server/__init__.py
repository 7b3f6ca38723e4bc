"""The process behind `asd-pd ui`: Dagster's webserver and daemon, token authentication and the report."""
