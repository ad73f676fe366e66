"""What the three demo scripts share. It needs only Python's standard library."""
