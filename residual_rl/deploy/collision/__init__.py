"""Keeps a robot's links off the fixed scene and off each other. docs/safety.md has the rules."""
