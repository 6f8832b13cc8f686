"""The OAuth 2.1 server behind /mcp/account."""
