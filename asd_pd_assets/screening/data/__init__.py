"""Screening records: reading, cleaning, auditing and splitting."""
