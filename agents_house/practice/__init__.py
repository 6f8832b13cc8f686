"""Plays agents in practice runs, and compares a roster's agents over the same episodes."""
