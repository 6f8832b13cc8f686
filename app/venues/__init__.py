"""The live venues, one folder each. Start with `registry`, `spec` and `source`, or with docs/adding-a-venue.md."""
