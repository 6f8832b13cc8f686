"""Queries over finished trades: their facts, filters and stories, and how the site lists them."""
