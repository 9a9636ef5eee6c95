"""Reads a user's robot model, and repairs what has only one sensible repair."""
