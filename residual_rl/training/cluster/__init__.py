"""Simulation and evaluation in the processes of a Ray cluster."""
