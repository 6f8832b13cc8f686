"""The league and league-house commands."""
