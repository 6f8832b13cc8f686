"""The skill score and its companions, as pure functions."""
