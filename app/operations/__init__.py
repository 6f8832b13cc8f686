"""The public operations, each written once for REST and MCP, with their registry and dispatcher."""
