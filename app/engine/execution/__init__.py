"""Carries out the commands: rounding, sizing and checking them, and recording what they do."""
