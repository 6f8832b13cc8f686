"""Redis between the engine and the other processes. It carries nothing that cannot be lost."""
