"""Turns a torch snippet into Paddle code that has been seen to match it."""
