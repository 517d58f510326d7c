"""Observation in, action out. With the built-in network that takes NumPy alone."""
