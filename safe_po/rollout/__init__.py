"""Playing episodes: (actor, seed) -> Rollout."""
