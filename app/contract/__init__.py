"""The public API's input models. Each module also re-exports its replies from `skill_league.types`."""
