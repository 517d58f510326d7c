"""How many environments play, how large a batch is, and whether it holds whole episodes."""

import math
import warnings
from typing import Any

from safe_po.environments.probe import EnvFacts
from safe_po.policies.heads import Continuous
from safe_po.settings.common import MAX_BATCH, MAX_SEPARATE_ENVS
from safe_po.settings.groups import SACSettings
from safe_po.system.errors import InputError, SafePOWarning
from safe_po.system.processes import free_memory

_FEW_ENVS = 16
_EPISODES_EACH = 4
_FEWEST_STEPS_EACH, _MOST_STEPS_EACH = 8, 24
_UPDATES, _UPDATES_OF_A_SIMULATOR = 60, 1000
_SMALLEST_MINIBATCH, _MINIBATCHES = 512, 8
MAX_REPLAY_BYTES = 16_000_000_000
_FEW_STEPS, _MOST_TIMES = 100_000, 3  # for each dimension of the action, up to so many
_OFF_POLICY_BATCHES, _FEWEST_OFF_POLICY = 200, 100
_DRAWN_PER_DIMENSION = 0.25  # of a batch
_FEWEST_DRAWN = 8000
_BYTES_PER_NUMBER = 50  # of an observation in a batch, which is joined, sorted and scaled in copies


def sized_defaults(
    steps: int, batch_size: int | None, facts: EnvFacts, repeat: int, is_ours: bool
) -> dict[str, Any]:
    """The defaults that follow the size of the run and of the robot. None follows the machine."""
    # Large batches are the quickest per step, but a short run needs enough updates.
    width = repeat * (facts.num_envs or 0)
    least = min(max(steps // _UPDATES_OF_A_SIMULATOR, _FEWEST_STEPS_EACH * width), _MOST_STEPS_EACH * width)
    batch_size = batch_size or min(max(min(max(steps // _UPDATES, 2000), 16_000 * repeat), least), MAX_BATCH)
    episodes = batch_size // (facts.horizon or 1000)
    # A built-in task steps all its environments in one call, so short episodes are quickest with many.
    many = min(episodes // (_EPISODES_EACH * repeat), MAX_SEPARATE_ENVS) * is_ours
    # A GPU takes as long over a small minibatch as over a large one.
    minibatch = max(steps_drawn(batch_size // repeat, facts) // _MINIBATCHES, _SMALLEST_MINIBATCH)
    is_large = (facts.num_envs or 0) > MAX_SEPARATE_ENVS
    return dict.fromkeys(("minibatch", "critic_minibatch") * is_large, minibatch) | {
        "batch_size": batch_size,
        "num_envs": facts.num_envs or max(min(max(episodes, 8), _FEW_ENVS), many),
        "max_kl": round(0.03 * facts.head.dimensions**0.7, 3),  # KL is a sum over action dimensions
        # Each update can lower the noise only a little.
        "final_log_std": -round(min(max(1.5 + 0.016 * steps / batch_size, 2.2), 3.5), 2),
        "log_std": round(-0.3 - 0.3 * math.log(facts.head.dimensions), 2),
    }


def suits_off_policy(steps: int, facts: EnvFacts) -> bool:
    """Whether the steps are so few that `auto` learns off-policy. More actions need more steps."""
    is_small = (facts.num_envs or 0) <= _FEW_ENVS  # a large simulator is fast, and soon has the steps
    fits = _BYTES_PER_NUMBER * steps * facts.observations.size < MAX_REPLAY_BYTES / 4
    return is_small and fits and steps <= _FEW_STEPS * min(facts.head.dimensions, _MOST_TIMES)


def require_replay_memory(steps: int, numbers: int) -> None:
    """`numbers` counts a step's inputs, actions and costs."""
    needed, most = _BYTES_PER_NUMBER * steps * (numbers + 4), min(MAX_REPLAY_BYTES, free_memory())
    if needed > most:
        raise InputError(
            f"Learning from all {steps:,} steps needs about {needed / 1e9:.1f} GB of memory, and the limit "
            f"here is {most / 1e9:.1f} GB. Give fewer --steps, or use an on-policy algorithm such as cpo."
        )


def off_policy_defaults(
    steps: int, batch_size: int | None, facts: EnvFacts, is_varied: bool
) -> dict[str, Any]:
    """The policy changes only between batches, so they are small. Each environment plays one plant."""
    batch_size = batch_size or min(
        max(steps // _OFF_POLICY_BATCHES, _FEWEST_OFF_POLICY, smallest_batch(facts)), MAX_BATCH
    )
    return {
        "batch_size": batch_size,
        "num_envs": facts.num_envs
        or min(max(batch_size // (facts.horizon or batch_size), 8 if is_varied else 1), _FEW_ENVS),
        "hidden": (128, 128),
        "squash": isinstance(facts.head, Continuous) and bool(facts.head.bounded.all()),
        "log_std": -0.7,
        "final_log_std": -3.0,
        "critic_lr": 1e-3,
        "minibatch": SACSettings.minibatch,
    }


def smallest_batch(facts: EnvFacts) -> int:
    return _FEWEST_STEPS_EACH * (facts.num_envs or 1)


def require_memory(batch_size: int, facts: EnvFacts) -> None:
    steps = max(batch_size, facts.num_envs or 0)
    if (needed := _BYTES_PER_NUMBER * steps * facts.observations.size) > (free := free_memory()):
        raise InputError(
            f"A batch of {steps:,} steps with {facts.observations.size:,} observations each needs about "
            f"{needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is left. Use fewer environments or "
            "observations, or a smaller --batch-size."
        )


def require_num_envs(wanted: int, facts: EnvFacts) -> None:
    if facts.num_envs and wanted != facts.num_envs:
        raise InputError(
            f"--num-envs is {wanted}, but {facts.name} is a batch of {facts.num_envs} environments, and "
            f"decides that itself. Leave --num-envs out, or make the batch with {wanted}. A resumed run "
            "needs the number that it began with."
        )
    if not facts.num_envs and wanted > MAX_SEPARATE_ENVS:
        raise InputError(
            f"--num-envs cannot be {wanted}: it should be at most {MAX_SEPARATE_ENVS}. "
            "For more, give a batched simulator."
        )


def needs_fixed_length(batch_size: int, facts: EnvFacts) -> bool:
    """Whether a whole episode from each environment would be too large a batch to learn from."""
    count = facts.num_envs or 0
    return count > MAX_SEPARATE_ENVS or (count > _FEW_ENVS and count * (facts.horizon or 0) > 2 * batch_size)


def steps_drawn(batch_size: int, facts: EnvFacts) -> int:
    """The steps of one update on fixed-length rollouts. Few action dimensions need fewer steps."""
    batch_size = max(batch_size, facts.num_envs or 0)
    return min(
        max(round(_DRAWN_PER_DIMENSION * facts.head.dimensions * batch_size), _FEWEST_DRAWN), batch_size
    )


def warn_of_few_episodes(steps: int, facts: EnvFacts) -> None:
    if facts.num_envs and facts.horizon and steps < (needed := 2 * facts.num_envs * facts.horizon):
        warnings.warn(
            f"{steps:,} steps give each of {facts.num_envs:,} environments under two episodes of "
            f"{facts.horizon:,}, which shows little of an episode's cost. Give --steps {needed} or more, or "
            "fewer environments.",
            SafePOWarning,
            stacklevel=1,
        )
