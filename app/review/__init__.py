"""Why an agent wins or loses, as pure functions of its ledger and of minute bars."""
