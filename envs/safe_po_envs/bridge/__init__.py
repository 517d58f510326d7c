"""Safety-Gymnasium, unmodified, in a Python of its own, since its pins cannot share ours."""
