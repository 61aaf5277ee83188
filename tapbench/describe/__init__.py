"""A stored exchange in words: one line, a readable page, or a curl command."""
