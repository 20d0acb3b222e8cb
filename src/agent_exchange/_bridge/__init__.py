"""AX's MCP server. It uses the standard library alone: each agent has one, and may wait only a second for it."""
