"""Whether the league needs a person: the checks, the watch over them, and the alert."""
