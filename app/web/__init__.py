"""HTTP: REST, MCP and the site."""
