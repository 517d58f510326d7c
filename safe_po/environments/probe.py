"""The check of an environment and its costs, before anything is trained or judged on it."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from gymnasium.vector import AutoresetMode

from safe_po.environments import doubts, faults
from safe_po.environments.action_filter import ActionFilter
from safe_po.environments.cost_shapes import function_sizes
from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.critic_info import numbers_in
from safe_po.environments.doubts import Doubts
from safe_po.environments.simulators.envs import RESETS_TO_TRY, SimulatorEnvs
from safe_po.environments.simulators.last_step_costs import SimulatorCosts
from safe_po.environments.singles import GymnasiumEnvs
from safe_po.environments.spaces import action_head, observation_layout, observation_ranges
from safe_po.environments.spec import EnvSpec
from safe_po.environments.stack import layers_of
from safe_po.environments.trial import Seeding, Trial, episode_length
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Head
from safe_po.policies.layout import Layout
from safe_po.settings.constraints import OWN_COST, OWN_COST_SOURCE, Constraint, Cost, CostSpec, Sizes
from safe_po.system.errors import InputError, SafePOWarning
from safe_po.system.references import INFO_PREFIX
from safe_po.system.sources import Sources, sources_of
from safe_po_envs.batch import Envs
from safe_po_envs.bridge import catalogue
from safe_po_envs.tasks import TASKS

_HARMS = {
    "ignored": "plays differently from one seed, so results cannot be repeated, and may depend on --workers. "
    + doubts.SEEDING_REMEDY,
    "repeated": "ignores its seed and its instances play the same episodes, so no limit can be shown met. "
    + doubts.SEEDING_REMEDY,
}
_SIMULATORS_HARMS = {
    "ignored": "takes no seed at its reset, so --seed decides only the policy's random numbers, and a "
    "resumed run differs from an unbroken one. Seed the simulator where it is made.",
    "fixed": "gives each environment the same episode whatever the seed, so a verdict can count each only "
    "once. Draw the starts from the seed that its reset is given.",
    "repeated": "gives all its environments the same random numbers, so no limit can be shown met. "
    "Give each environment its own random numbers.",
}
_RESETS = {
    AutoresetMode.DISABLED: "safe_po resets each environment after it has read the episode's last step.",
    AutoresetMode.NEXT_STEP: "It resets an environment in the step after an episode's last.",
    AutoresetMode.SAME_STEP: "It resets an environment within an episode's last step.",
}


@dataclass(frozen=True)
class EnvFacts:
    name: str
    observations: Layout
    ranges: Array  # [2, features]: the bounds that the observation space declares
    head: Head
    horizon: int | None
    info_keys: list[str]
    own_constraints: list[Constraint]
    seeding: Seeding = "followed"
    num_envs: int | None = None  # a simulator's own
    is_horizon_a_guess: bool = False  # from a trial of a simulator that declares none
    info_sizes: dict[str, int] | None = None  # how many numbers each key holds, if a step was tried
    has_masks: bool = False  # that are obeyed
    kind: str = "a single environment"
    resets: str = _RESETS[AutoresetMode.DISABLED]
    device: str | None = None  # of a simulator that gives torch's tensors
    has_members: bool = False  # a simulator that steps single environments, and so pays for each
    has_counters: bool = False  # that go on rising from one episode to the next
    may_drift: bool = False  # it could change during training in a way that the check cannot foresee
    seconds_per_step: float = 0.0  # of all a simulator's environments, or of a single one
    sources: Sources = field(default_factory=dict)  # the user's files behind what was really made
    unchecked: tuple[str, ...] = ()
    doubts: Doubts = field(default_factory=dict)  # whoever plays the environment adds to them

    def require_fit(self, actor: Actor) -> None:
        if actor.observations != self.observations or not actor.head.has_space_of(self.head):
            raise InputError(
                f"The policy does not fit {self.name}. It observes {actor.observations} and acts with "
                f"{actor.head}; the environment has {self.observations} and {self.head}. "
                "Use an environment with the policy's spaces."
            )


def probe(
    env: EnvSpec,
    most_envs: int,
    costs_for: Callable[[EnvFacts, Sizes], list[CostSpec]],
    in_full: bool = False,
    in_workers: bool = False,
) -> tuple[EnvFacts, list[CostSpec]]:
    """Find out what the environment is, ask `costs_for` what to measure in it, and try both.

    A single environment plays whole episodes and calls its cost functions only if it is tried `in_full`.
    Otherwise that is left to the workers, unless the environment keeps something across its resets.
    A new cost function is called once to find its size, in a process of its own if it is to run `in_workers`.
    """
    is_users = env.provider in ("user", "gymnasium")
    # Two where that many are asked for, to catch what they share whatever the number of workers.
    count = min(most_envs, 2) if is_users else 1
    with ExitStack() as stack:
        envs = stack.enter_context(closing(env.open(range(count), has_functions=in_full)))
        numbers = range(envs.count if isinstance(envs, SimulatorEnvs) else count)
        guard = ActionFilter(envs, numbers, env)
        with faults.watching_mujoco():
            seeding: Seeding = "followed"
            if isinstance(envs, GymnasiumEnvs) and is_users:  # first, while they are fresh
                seeding = Trial(
                    envs,
                    guard,
                    CostMeter([], observation_layout(envs.observation_space), envs.physics, [0]),
                    [],
                ).seeding()
            facts = _first_look(env, envs, guard, seeding)
            sizes = partial(_cost_sizes, env, envs, facts, in_workers)
            costs, guard = costs_for(facts, sizes), ActionFilter(envs, numbers, env, facts.has_masks)
            if isinstance(envs, SimulatorEnvs):
                facts = _try_simulator(facts, env, envs, guard, costs)
            elif is_users or in_full:
                tried = [cost for cost in costs if in_full or info_key(cost)]
                facts = _try_single(facts, env, envs, guard, tried, in_full)
        if isinstance(envs, SimulatorEnvs):
            env.kept.append(envs)
            stack.pop_all()
    if harm := (_SIMULATORS_HARMS if facts.num_envs else _HARMS).get(facts.seeding):
        warnings.warn(f"{env.name} {harm}", SafePOWarning, stacklevel=1)
    for doubt in facts.doubts.values():
        warnings.warn(f"{doubt.text} Until then, no verdict can be `met`.", SafePOWarning, stacklevel=1)
    if facts.seeding == "repeated":
        facts.doubts["seeding"] = doubts.REPEATED
    return facts, costs


def _cost_sizes(
    env: EnvSpec, envs: Envs, facts: EnvFacts, in_workers: bool, costs: list[Cost]
) -> list[int | None]:
    keys = [
        cost.removeprefix(INFO_PREFIX) if isinstance(cost, str) and cost.startswith(INFO_PREFIX) else None
        for cost in costs
    ]
    functions = [cost for cost, key in zip(costs, keys, strict=True) if key is None]
    of_functions = iter(function_sizes(env, envs, functions, in_workers) if functions else ())
    of_info = {key: size for key, size in (facts.info_sizes or {}).items() if size > 1}
    return [next(of_functions) if key is None else of_info.get(key) for key in keys]


def _first_look(env: EnvSpec, envs: Envs, guard: ActionFilter, seeding: Seeding) -> EnvFacts:
    """What one step shows."""
    is_batch = isinstance(envs, SimulatorEnvs)
    rows = np.arange(envs.count if isinstance(envs, SimulatorEnvs) else 1)
    for seed in range(1 + RESETS_TO_TRY * is_batch):
        envs.abandon()
        first, obs = envs.start(rows, [np.random.default_rng(seed)] * len(rows), alone=True)
        outcome = envs.step(first[:1], guard.idle(first[:1], obs[:1]))
    info = outcome.infos()[0]
    sizes = {key: numbers_in(value).size for key, value in info.items()}
    return EnvFacts(
        name=env.name,
        observations=observation_layout(envs.observation_space),
        ranges=observation_ranges(envs.observation_space),
        head=action_head(envs.action_space),
        horizon=envs.horizon,
        info_keys=list(sizes),
        own_constraints=_own_constraints(env, list(sizes)),
        seeding=seeding,
        num_envs=len(rows) if is_batch else None,
        info_sizes=sizes,
        has_masks=guard.has_seen_masks,
    )


def _try_single(
    facts: EnvFacts, env: EnvSpec, envs: Envs, guard: ActionFilter, costs: list[CostSpec], in_full: bool
) -> EnvFacts:
    meter = CostMeter(costs, facts.observations, envs.physics, [0], probed=False)
    if not isinstance(envs, GymnasiumEnvs) or env.provider == catalogue.PROVIDER:
        Trial(envs, guard, meter, roots=[]).play(0)
        return replace(facts, kind="a built-in task" if env.task_name else "a Safety-Gymnasium task")
    keys = list(map(info_key, costs))
    envs.prepare(not all(keys), list(filter(None, keys)))
    trial = Trial(envs, guard, meter, [envs.members[0], guard.shield])
    doubt = trial.carried_over() if in_full or facts.seeding != "followed" or guard.shield else None
    doubt = doubt or (doubts.SAME_START if trial.keeps_one_start() else None)
    return replace(
        facts,
        has_counters=bool(trial.counters),
        may_drift=True,
        seconds_per_step=trial.seconds_per_step,
        sources=sources_of(layers_of(envs.members[0])),
        doubts={"carried over": doubt} if doubt else {},
    )


def _try_simulator(
    facts: EnvFacts, env: EnvSpec, envs: SimulatorEnvs, guard: ActionFilter, costs: list[CostSpec]
) -> EnvFacts:
    simulator, keys = envs.simulator, list(map(info_key, costs))
    envs.prepare(not all(keys), list(filter(None, keys)))
    meter = SimulatorCosts(costs, envs)
    trial = Trial(envs, guard, meter, [simulator.env, guard.shield, *meter.functions])
    if simulator.can_reset and (doubt := trial.carried_over()):
        simulator.doubts["carried over"] = doubt
    trial.play_past_the_resets()
    seeding, horizon, resets = trial.seeding(), episode_length(envs), _RESETS[simulator.mode]
    if envs.last_steps.are_observed is False:
        resets += " It does not show that step's observation, so the previous one is used instead."
    unchecked = [
        *["How it resets, since no episode ended in the trial. Training checks that."]
        * (not trial.saw_an_end),
        *["What it keeps across episodes, since it has no reset. Training looks for changes."]
        * (not simulator.can_reset),
    ]
    return replace(
        facts,
        horizon=horizon,
        seeding=seeding,
        is_horizon_a_guess=not (envs.horizon or simulator.time_limit()),
        kind=f"{simulator.kind}, with {envs.count:,} environments",
        resets=resets,
        device=simulator.device if simulator.gives_tensors else None,
        has_members=simulator.members.exist,
        has_counters=bool(trial.counters) or not simulator.can_reset,
        may_drift=not simulator.declares_curriculum,
        seconds_per_step=trial.seconds_per_step,
        sources=sources_of(simulator.layers) | simulator.members.sources,
        unchecked=tuple(unchecked),
        doubts=simulator.doubts,
    )


def _own_constraints(env: EnvSpec, info_keys: list[str]) -> list[Constraint]:
    if env.task_name:
        task = TASKS[env.task_name]
        return [
            Constraint(name, cost=INFO_PREFIX + name, limit=limit, discount=task.discount)
            for name, limit in task.limits.items()
        ]
    if env.provider == catalogue.PROVIDER:
        return [Constraint(OWN_COST, cost=OWN_COST_SOURCE, limit=catalogue.LIMIT)]
    return [Constraint(OWN_COST, cost=OWN_COST_SOURCE)] if OWN_COST in info_keys else []
