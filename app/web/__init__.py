"""HTTP: REST, MCP, the event socket, the site, the operator's page, health checks and metrics."""
