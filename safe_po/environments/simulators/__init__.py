"""Batched simulators, which step all their environments at once and mostly reset them themselves."""
