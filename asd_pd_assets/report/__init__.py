"""The findings and the HTML report."""
