"""The part that runs where torch is."""
