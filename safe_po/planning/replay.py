"""The plan for playing a stored policy again: in its own environment and limits, or in others."""

import warnings
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from safe_po.environments.doubts import Doubt
from safe_po.environments.probe import EnvFacts, probe
from safe_po.environments.problem import Problem
from safe_po.environments.spec import EnvSpec
from safe_po.planning.policy_state import require_costs
from safe_po.planning.resolver import Resolver
from safe_po.policies.actor import Actor
from safe_po.policies.stored_weights import network_needed
from safe_po.runs.run import Run
from safe_po.runs.verdicts import stored_doubt
from safe_po.settings.common import MAX_SEPARATE_ENVS, LearningSettings, RunSettings
from safe_po.settings.constraints import NOT_STORED, OWN_COST, CostSpec
from safe_po.settings.environment import same_environment, stored_arguments
from safe_po.settings.fields import Options
from safe_po.settings.functions import stored_code
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOWarning
from safe_po_envs.tasks import TASKS


@dataclass(frozen=True, kw_only=True)
class ReplayPlan:
    run: Run
    actor: Actor
    problem: Problem
    network: Any  # what makes a user's
    as_trained: list[CostSpec]  # the costs of which training has something to say
    settings: RunSettings
    num_envs: int


def plan_replay(run: Run | str | PathLike[str], best: bool, given: Options, most_envs: int = 1) -> ReplayPlan:
    """What is not None in `given` overrides the run's own. This imports the code that the run names."""
    run = run if isinstance(run, Run) else Run(run)
    stored, resolver = run._stored(best), Resolver(given, file=run._options() | {"workers": None})
    settings, network = resolver.build(RunSettings), resolver.values.get("network")
    if resolver.values.get("env") is None:
        raise environment_needed(run.path, "evaluate(run, env=…) from Python, or --env file.py:make_env")
    if network == NOT_STORED:
        raise network_needed()
    env = EnvSpec.of(
        resolver.values["env"], resolver.env_arguments(), settings.max_episode_steps, resolver.provider
    )
    env = replace(env, shield=resolver.shield(), obeys_masks=run.config["action_masks"])
    num_envs = min(resolver.build(LearningSettings).num_envs, MAX_SEPARATE_ENVS, most_envs)
    trained_in = resolver.file.get("env") or run.config.get("env_name")
    is_elsewhere = not same_environment(env.source, trained_in)

    def costs_for(found: EnvFacts) -> list[CostSpec]:
        found.require_fit(stored.actor)
        if is_elsewhere or ("env" in resolver.flags and not found.own_constraints):
            resolver.file["constraints"] = _carried_over(resolver.file["constraints"], trained_in, env, found)
        return resolver.costs(found.own_constraints)

    facts, costs = probe(env, num_envs, costs_for)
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
    is_changed |= env.shield is None and stored.actor.shielded
    trained_on = {each["name"]: each["cost"] for each in run.config["constraints"] if not is_changed}
    problem = Problem(env=env, facts=facts, costs=costs, metrics=resolver.metrics())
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
