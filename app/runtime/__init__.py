"""What runs the engine: feeds in, commits out, and scheduled work."""
