"""The Redis bus between the engine and the other processes. Any message on it may be lost without harm."""
