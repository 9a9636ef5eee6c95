"""Reads recorded motion, in our format and others', as a task's observations and commands."""
