"""The nightly scoring. It reads and writes only the store, so it can run in a process of its own."""
