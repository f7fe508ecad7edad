"""Plain data and pure functions: targets, snippets, observations and the diff."""
