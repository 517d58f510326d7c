"""Options, a stored run and an environment's facts -> one checked plan. Nothing here imports torch."""
