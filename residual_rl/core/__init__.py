"""The control path and its vocabulary. NumPy only, so that it also runs beside a robot."""
