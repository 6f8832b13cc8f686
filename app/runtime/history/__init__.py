"""The league's own price history: fetching it from the venues, and answering candles from it."""
