"""Price sources, each adapted to the engine's normal form."""
