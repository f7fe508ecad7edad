"""The part that runs where a framework is."""
