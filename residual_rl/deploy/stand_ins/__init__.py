"""Simulated robots that keep to real time behind each driver's protocol."""
