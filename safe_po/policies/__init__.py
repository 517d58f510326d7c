"""Policies: acting in NumPy, as collectors and users do, and the torch networks that are trained."""
