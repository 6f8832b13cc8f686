"""What an agent or a visitor can do, each written once for REST and MCP."""
