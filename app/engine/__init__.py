"""The rules of trading as a state machine: no I/O, clock or randomness."""
