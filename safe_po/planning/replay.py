"""The plan for playing a stored policy again: in its own environment and limits, or in others."""

import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.environments.doubts import Doubt
from safe_po.environments.plants import require_plants
from safe_po.environments.probe import EnvFacts, probe
from safe_po.environments.problem import Problem
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.planning.policy_state import require_costs
from safe_po.planning.resolver import Resolver
from safe_po.policies.actor import Actor
from safe_po.policies.scaling import Moments, Scaling
from safe_po.policies.stored_weights import network_needed
from safe_po.rollout.request import Collect, Plants, Request, Stream
from safe_po.rollout.varied import sensor_spread
from safe_po.rollout.workers import open_collector
from safe_po.runs.run import Run
from safe_po.runs.verdicts import stored_doubt
from safe_po.settings.common import MAX_SEPARATE_ENVS, LearningSettings, RunSettings
from safe_po.settings.constraints import NOT_STORED, OWN_COST, CostSpec, Sizes
from safe_po.settings.environment import same_environment, stored_arguments
from safe_po.settings.fields import Options
from safe_po.settings.functions import stored_code
from safe_po.settings.ranges import NOISE, Plant, Range, read_plant
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOWarning
from safe_po_envs.tasks import TASKS

_SPREAD_EPISODES = 8


@dataclass(frozen=True, kw_only=True)
class ReplayPlan:
    run: Run
    actor: Actor
    problem: Problem
    network: Any  # what makes a user's
    as_trained: list[CostSpec]  # the costs of which training has something to say
    settings: RunSettings
    num_envs: int
    plant: Plant  # what is to differ from the run's environment


def plan_replay(run: Run | str | PathLike[str], best: bool, given: Options, most_envs: int = 1) -> ReplayPlan:
    """What is not None in `given` overrides the run's own. This imports the code that the run names."""
    run = run if isinstance(run, Run) else Run(run)
    stored, resolver = run._stored(best), Resolver(given, file=run._options() | {"workers": None, "steps": 1})
    settings, network = resolver.build(RunSettings), resolver.values.get("network")
    if resolver.values.get("env") is None:
        raise environment_needed(run.path, "evaluate(run, env=…) from Python, or --env file.py:make_env")
    if network == NOT_STORED:
        raise controller_needed() if run._is_controller else network_needed()
    env = EnvSpec.of(
        resolver.values["env"], resolver.env_arguments(), settings.max_episode_steps, resolver.provider
    )
    env = replace(env, shield=resolver.shield(), obeys_masks=run.config["action_masks"])
    num_envs = min(resolver.build(LearningSettings).num_envs, MAX_SEPARATE_ENVS, most_envs)
    trained_in = resolver.file.get("env") or run.config.get("env_name")
    is_elsewhere = not same_environment(env.source, trained_in)

    def costs_for(found: EnvFacts, sizes: Sizes) -> list[CostSpec]:
        found.require_fit(stored.actor)
        if is_elsewhere or ("env" in resolver.flags and not found.own_constraints):
            resolver.file["constraints"] = _carried_over(resolver.file["constraints"], trained_in, env, found)
        return resolver.costs(found.own_constraints, sizes)

    facts, costs = probe(env, num_envs, costs_for, in_workers=min(settings.workers or 2, num_envs) > 1)
    plant = read_plant(resolver.flags.get("plant"))
    if plant:
        require_plants([Range(name, values=(value,)) for name, value in plant.items()], env, facts, "--plant")
    if facts.has_masks and stored.actor.memory.action_repeat > 1:
        raise InputError(f"{facts.name} has action masks, which a policy that holds its actions cannot obey.")
    require_costs(stored.actor.memory, [cost.name for cost in costs])
    in_use = [env.source, env.shield, network, *(cost.cost for cost in costs)]
    if (
        not references.warn_of_changes(run.config["files"], in_use)
        and not (final := run._verdicts.final_standing()).stands
    ):
        warnings.warn(f"Of the run's own verdict: {final.note}", SafePOWarning, stacklevel=1)
    # What training saw of a cost says nothing of another function, another plant, shield or time limit.
    is_changed = is_elsewhere or (stored_arguments(env.arguments), env.max_episode_steps) != (
        run.config.get("env_arg"),
        run.config.get("max_episode_steps"),
    )
    is_changed |= run.config["shield"] not in (
        NOT_STORED if env.shield else None,
        stored_code(env.shield),
    )
    is_changed |= bool(plant) or (env.shield is None and stored.actor.shielded)
    trained_on = {each["name"]: each["cost"] for each in run.config["constraints"] if not is_changed}
    problem = Problem(env=env, facts=facts, costs=costs, metrics=resolver.metrics(), has_plants=bool(plant))
    if not is_changed and (doubt := stored_doubt(run.path, problem.sources(network))):
        facts.doubts["history"] = Doubt(doubt)
    as_trained = [
        cost
        for cost in costs
        if trained_on.get(cost.name) in (NOT_STORED, references.reference_to(cost.cost) or NOT_STORED)
    ]
    return ReplayPlan(
        run=run,
        actor=stored.actor.with_network(network),
        problem=problem,
        network=network,
        as_trained=as_trained,
        settings=settings,
        num_envs=facts.num_envs or num_envs,
        plant=plant,
    )


def on_plant(plan: ReplayPlan, collect: Collect) -> Collect:
    """Play every request on the plan's plant."""
    if not plan.plant:
        return collect
    spread = sensor_spread_of(plan) if plan.plant.get(NOISE) else np.zeros(0)
    return lambda request: collect(replace(request, plants=Plants([plan.plant] * request.num_envs, spread)))


def sensor_spread_of(plan: ReplayPlan) -> Array:
    """The observations' spread in training. If the run has not kept it, a few nominal episodes show it."""
    run, layout = plan.run, plan.problem.facts.observations
    scaling = run._stored_policy.actor.network.scaling
    if run._is_controller or run.config["scaling"] != "running":
        with closing(
            open_collector(replace(plan.problem, has_plants=False), range(_SPREAD_EPISODES))
        ) as nominal:
            played = nominal.collect(
                Request(plan.actor, (0, Stream.STRESS), _SPREAD_EPISODES, deterministic=True)
            )
        scaling = Scaling.of(Moments.of(played.obs[:, : layout.size]))
    return sensor_spread(scaling, layout)


def is_own_problem(plan: ReplayPlan) -> bool:
    """Whether it plays the run's own environment, costs and limits, behind its own shield."""
    config, env = plan.run.config, plan.problem.env
    limits = [(cost.name, Limit.of(cost), cost.discount) for cost in plan.as_trained]
    return (
        len(limits) == len(plan.problem.costs)
        and limits == [(each["name"], Limit.of(each), each["discount"]) for each in config["constraints"]]
        and (env.reference == config["env"] or (config["env"] is None and env.name == config["env_name"]))
        and (stored_arguments(env.arguments), env.max_episode_steps)
        == (config["env_arg"], config["max_episode_steps"])
        and config.get("network") in (NOT_STORED, plan.network and references.reference_to(plan.network))
        and config["shield"] == stored_code(env.shield)
        and (stored_code(env.shield) != NOT_STORED or env.shield is plan.run._shield)
        and not plan.plant
    )


def has_own_objects(plan: ReplayPlan) -> bool:
    """Whether the code that the run could not name is the very objects that it was made with."""
    run, config, problem = plan.run, plan.run.config, plan.problem
    kept = {each["name"]: each["cost"] for each in run._options()["constraints"]}
    unnamed = {each["name"] for each in config["constraints"] if each["cost"] == NOT_STORED}
    return (
        (config["env"] is not None or problem.env.source is run._env)
        and (config.get("network") != NOT_STORED or plan.network is run._network)
        and all(cost.cost is kept[cost.name] for cost in problem.costs if cost.name in unnamed)
    )


def controller_needed() -> InputError:
    return InputError(
        "That run's controller was a lambda, an instance or in __main__, which a run cannot store. Pass it "
        "again, as network=… in Python or --network file.py:NAME."
    )


def environment_needed(folder: Path, how: str) -> InputError:
    return InputError(
        f"{folder} was trained on an instance, a lambda or something in __main__, which a run cannot store. "
        f"Pass it again: {how}."
    )


def _carried_over(
    constraints: list[dict[str, Any]], trained_in: Any, env: EnvSpec, facts: EnvFacts
) -> list[dict[str, Any]]:
    """The run's constraints on another environment, whose own costs may be other ones, or none."""
    task = EnvSpec(trained_in).task_name
    own_names = TASKS[task].limits if task else [OWN_COST]
    kept = []
    for each in constraints:
        name = each["name"]
        is_own = name in own_names and each["cost"] == references.INFO_PREFIX + name
        if is_own and name not in facts.info_keys:
            message = f"{env.name} has no info[{name!r}], so the run's constraint {name!r} is left out."
            warnings.warn(message, SafePOWarning, stacklevel=1)
        elif not is_own or env.provider in ("user", "gymnasium"):
            kept.append(each)
    return kept
