"""Assembles a league from a store, price sources and a clock, and runs the work of its role."""
