"""Demonstrations: reading and writing their formats, and fitting them to a task."""
