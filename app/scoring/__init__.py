"""The skill score, evidence, flags, ranking and supporting figures, as pure functions."""
