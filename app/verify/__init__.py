"""An outsider's check of a ledger. It shares no code with the engine, the store or the scoring that it checks."""
