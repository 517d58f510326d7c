"""An evaluation's episode is known by one number, from which it can be played again alone."""

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.rollout.request import Request, Stream
from safe_po.settings.common import MAX_SEPARATE_ENVS
from safe_po.system.errors import InputError

# Its digits are the evaluation's seed, then six for the episode's round, and three for its environment.
_SEED, _ROUND = 10**9, 1000


def episode_seeds(request: Request, owners: Array) -> list[int]:
    seed, _, first = request.stream
    return [seed * _SEED + first * _ROUND + number for number in owners.tolist()]


def episode_request(actor: Actor, episode: int, deterministic: bool) -> Request:
    """Its last environment plays that episode."""
    (seed, rest), number = divmod(episode, _SEED), episode % _ROUND
    if number >= MAX_SEPARATE_ENVS:
        raise InputError(
            f"No episode has the seed {episode}. Take one from `seeds` in `safe-po eval --json`."
        )
    return Request(actor, (seed, Stream.EVALUATION, rest // _ROUND), number + 1, deterministic=deterministic)
