"""US equities, from Yahoo's chart API."""
