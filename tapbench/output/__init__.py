"""Text for people: safe strings, figures, and documents that print as tables, Markdown or CSV."""
