"""AX's MCP server. It uses the standard library alone: Codex waits only a second for it, and each agent has one."""
