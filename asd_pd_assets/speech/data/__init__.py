"""Speech recordings: decoding, inspection and audits."""
