"""Indicators and signals from closed bars, as pure functions."""
