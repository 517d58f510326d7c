"""`check`: what training would find out about an environment, without the training."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from safe_po.environments.costs import info_key
from safe_po.environments.probe import EnvFacts, probe
from safe_po.environments.spec import EnvSpec
from safe_po.planning.resolver import Resolver
from safe_po.planning.sizes import require_memory, smallest_batch
from safe_po.settings.common import RunSettings
from safe_po.settings.constraints import Constraint, Sizes
from safe_po.settings.functions import name_of
from safe_po.system.array_names import arrays_in
from safe_po.system.errors import InputError

_SEEDING = {
    "followed": "Each episode follows from its seed.",
    "doubted": "It keeps state across resets, so one environment plays the evaluation's episodes in turn.",
    "ignored": "Its episodes do not follow from their seeds, so a run cannot be repeated.",
    "fixed": "Each environment has one episode of its own, whatever the seed.",
    "repeated": "All its environments play the same episodes.",
}
_DRIFT = "Whether the environment changes after long use. Training replays its first policy to find out."
_SHARING = "Whether the whole batch shares a random draw. The evaluation plays several rounds in case."


@dataclass(frozen=True, kw_only=True)
class Check:
    """What a trial of an environment found. Printing it gives the same in words."""

    env: str
    kind: str
    num_envs: int | None  # of a batch
    resets: str
    time_limit: int | None  # None if it declares none
    costs: dict[str, str]  # where each comes from, by name
    independent: bool  # whether new seeds give new episodes, and nothing carries over between them
    seeding: str
    doubts: list[str]  # why no verdict could be `met`, each with its remedy
    unchecked: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `safe-po check --json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        costs = "; ".join(
            f"{name}{f' ({len(members)} members)' * (len(members) > 1)}, from {self.costs[members[0]]}"
            for name, members in arrays_in(self.costs).items()
        )
        lines = [
            f"{self.env} is {self.kind}.",
            f"Resets: {self.resets}",
            f"Time limit: {f'{self.time_limit:,} steps' if self.time_limit else 'none is declared'}.",
            f"Costs: {costs or 'none. Add one with --cost'}.",
            f"Independent episodes: {'yes' if self.independent else 'no'}. {self.seeding}",
        ]
        for title, items in (
            ("Could not be checked", self.unchecked),
            ("No verdict can be `met`", self.doubts),
        ):
            lines += [f"{title}:", *(f"  {item}" for item in items)] if items else []
        return "\n".join(lines)


def check(
    env: Any = None,
    *,
    cost: Any = None,
    constraints: Sequence[Constraint] | None = None,
    env_arg: Any = None,
    max_episode_steps: int | None = None,
    shield: Any = None,
) -> Check:
    """Try an environment and its costs as `train` does first. It raises InputError if `train` would."""
    given = {"cost": cost, "constraints": constraints, "max_episode_steps": max_episode_steps}
    resolver = Resolver(given | {"env": env, "env_arg": env_arg, "shield": shield})
    if env is None:
        raise InputError("No environment was named. Give one, as in --env my_env.py:make_env.")
    spec = EnvSpec.of(env, resolver.env_arguments(), resolver.build(RunSettings).max_episode_steps)
    spec = replace(spec, shield=resolver.shield(), obeys_masks=True)

    def costs_for(facts: EnvFacts, sizes: Sizes) -> Any:
        require_memory(smallest_batch(facts), facts)
        return resolver.costs(facts.own_constraints, sizes)

    facts, costs = probe(spec, 2, costs_for, in_full=True)
    for envs in spec.kept:
        envs.close()
    has_general_doubts = any(doubt.cost is None for doubt in facts.doubts.values())
    return Check(
        env=facts.name,
        kind=facts.kind,
        num_envs=facts.num_envs,
        resets=facts.resets,
        time_limit=None if facts.is_horizon_a_guess else facts.horizon,
        costs={
            each.name: f"info[{key!r}]" if (key := info_key(each)) else name_of(each.cost) for each in costs
        },
        independent=facts.seeding not in ("fixed", "repeated") and not has_general_doubts,
        seeding=_SEEDING[facts.seeding],
        doubts=[doubt.text for doubt in facts.doubts.values()],
        unchecked=[*facts.unchecked, *[_DRIFT] * facts.may_drift, *[_SHARING] * bool(facts.num_envs)],
    )
