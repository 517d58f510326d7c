"""From the settings of state to what the policy keeps, and to what the critics alone are shown."""

from collections.abc import Sequence

from safe_po.environments.probe import EnvFacts
from safe_po.policies.memory import NO_MEMORY, Memory, Spent
from safe_po.settings.common import StateSettings
from safe_po.settings.constraints import SHIELD_SOURCE, CostSpec
from safe_po.system.errors import InputError, suggest

MAX_ADDED_INPUTS = 4096


def choose_memory(
    settings: StateSettings, facts: EnvFacts, costs: Sequence[CostSpec], earlier: Memory = NO_MEMORY
) -> Memory:
    """`earlier` is the memory of a policy to start from, whose run may have measured the time limit."""
    known = (None if facts.is_horizon_a_guess else facts.horizon) or earlier.horizon
    if (sees_time := "time" in settings.observe) and not known:
        raise InputError(
            f"--observe time needs the length of an episode, and {facts.name} declares no time limit. "
            "Give it with --max-episode-steps."
        )
    if facts.has_masks and settings.action_repeat > 1:
        raise InputError(
            f"{facts.name} has action masks, and an action that is held may become forbidden. Leave out "
            "--action-repeat, or ignore the masks with --no-action-masks."
        )
    limited = [
        Spent(each.name, each.discount, abs(each.limit) or 1.0)
        for each in costs
        if each.limit is not None and each.cost != SHIELD_SOURCE
    ]
    if (sees_costs := "spent" in settings.observe) and not limited:
        raise InputError(
            "--observe spent, which Sauté implies, shows the costs that have a limit, and none has. Give a "
            "--limit on another cost than the shield's."
        )
    horizon, spent = known if sees_time else None, tuple(limited) if sees_costs else ()
    memory, features = (
        Memory(settings.action_repeat, settings.history, horizon, spent),
        facts.observations.size,
    )
    if (added := memory.input_size(features, facts.head) - features) > MAX_ADDED_INPUTS:
        raise InputError(
            f"--history {settings.history} adds {added:,} inputs, and {MAX_ADDED_INPUTS:,} is the most. "
            "Lower it."
        )
    return memory


def require_costs(memory: Memory, names: Sequence[str]) -> None:
    for name in memory.cost_names:
        if name not in names:
            raise InputError(
                f"This policy observes what it has spent of {name!r}, and the costs here are: "
                f"{', '.join(names) or 'none'}. Give a cost of that name."
            )


def critic_sizes(keys: Sequence[str], facts: EnvFacts) -> dict[str, int]:
    """How many numbers each key of info holds. Where no step can be tried, each is taken to hold one."""
    if facts.info_sizes is None:
        return dict.fromkeys(keys, 1)
    for key in keys:
        if key not in facts.info_keys:
            known = [str(each) for each in facts.info_keys]
            raise InputError(
                f"--critic-info {key} is not in the info of {facts.name}, which holds: "
                f"{', '.join(known) or 'nothing'}.{suggest(key, known)} Put it there at every step."
            )
        if not 0 < facts.info_sizes[key] <= MAX_ADDED_INPUTS:
            raise InputError(
                f"--critic-info {key} is neither a number nor an array of up to {MAX_ADDED_INPUTS:,}. "
                "Make it one of those."
            )
    return {key: facts.info_sizes[key] for key in keys}
