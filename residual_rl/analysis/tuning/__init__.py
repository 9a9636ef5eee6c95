"""Retuning: probe each number of a base, search them, and keep the changes that earn something."""
