"""The one place where a verdict is set. docs/reference/verdicts.md states the rules."""
