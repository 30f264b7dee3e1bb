"""The Model Context Protocol (MCP) server, by which an agent searches and reads."""
