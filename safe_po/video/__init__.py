"""Filming a policy, with its costly steps marked."""
