"""Assembling a league from a store, price sources and a clock."""
