"""The one place where a verdict is set. docs/verdicts.md states the rules."""
