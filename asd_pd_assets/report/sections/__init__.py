"""The build functions of the report's sections. Each converts `Results` into blocks."""
