"""Bybit's USDT perpetuals."""
