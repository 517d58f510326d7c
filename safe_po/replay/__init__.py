"""A stored policy judged again: `evaluate` and `solve`."""
