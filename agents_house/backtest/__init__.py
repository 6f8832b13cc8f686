"""Strategies on past bars."""
