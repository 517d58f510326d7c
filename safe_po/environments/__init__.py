"""Whatever a user calls an environment, behind one batch interface, with its costs and metrics."""
