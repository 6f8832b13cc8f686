"""What the public API reads and writes."""
