"""Features that make snippets for the one runner."""
