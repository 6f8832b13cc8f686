"""Queries for looking after a league: reports, erasure, the notice, sessions and health."""
