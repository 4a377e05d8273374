"""How rows reach an engine: checked, and then uploaded or streamed."""
