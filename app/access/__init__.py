"""Who may call, and how often: keys, invites, limits and blocks."""
