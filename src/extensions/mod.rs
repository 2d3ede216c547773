//! What users add: instructions, memory, skills, hooks, MCP servers and scripts.
