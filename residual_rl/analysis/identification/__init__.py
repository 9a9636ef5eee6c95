"""Fits a simulator to recordings of a robot. `procedure.py` has the order of the work."""
