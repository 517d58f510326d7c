"""Playing episodes: (actor, seed) -> Rollout, and Rollout -> Batch. Only `batch` imports torch."""
