"""Reading users' tables and parsing their values."""
