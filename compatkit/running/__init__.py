"""Starts, feeds and kills workers."""
