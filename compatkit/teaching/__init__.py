"""Quizzes and exercises. Neither holds an answer key: both find out by running."""
