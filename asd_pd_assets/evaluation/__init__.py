"""The tables and statistics that derive from `predictions`."""
