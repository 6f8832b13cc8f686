"""The one reader of the tables that users bring: trades for `league score`, and bars for recordings."""
