"""What the public API reads. Each module also re-exports its replies, which `skill_league.types` defines."""
