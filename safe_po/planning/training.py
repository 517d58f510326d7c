"""The plan for `train`, and for each run of a sweep."""

import re
import secrets
import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_po.environments.plants import require_plants
from safe_po.environments.probe import EnvFacts, probe
from safe_po.environments.problem import Problem
from safe_po.environments.spec import EnvSpec
from safe_po.planning.plan import Plan
from safe_po.planning.policy_state import choose_memory, critic_sizes
from safe_po.planning.resolver import Resolver
from safe_po.planning.sizes import (
    needs_fixed_length,
    off_policy_defaults,
    require_memory,
    require_num_envs,
    require_replay_memory,
    sized_defaults,
    smallest_batch,
    suits_off_policy,
    warn_of_few_episodes,
)
from safe_po.planning.start import choose_start, data_path, inherited_settings, open_init, with_logs
from safe_po.policies.memory import NO_MEMORY, Memory
from safe_po.rollout.logs import log_path
from safe_po.rollout.workers import worker_count
from safe_po.runs import files
from safe_po.settings.algorithms import OF_EVERY_EPISODE
from safe_po.settings.choice import AlgorithmChoice
from safe_po.settings.common import LearningSettings, RunSettings, StateSettings
from safe_po.settings.constraints import CostSpec, Sizes
from safe_po.settings.fields import Options
from safe_po.settings.presets import FROM_A_CONTROLLER, PRESETS
from safe_po.settings.ranges import read_ranges
from safe_po.settings.rules import OVERRULED_BY, RuleSettings
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOWarning


def make_plan(
    options: Options,
    facts: EnvFacts | None = None,
    continued: Options | None = None,
    file: Options | None = None,
) -> Plan:
    """`facts` are given for an environment that cannot be opened from here."""
    resolver = Resolver(options, continued=continued, file=file)
    values, file_hashes = resolver.values, resolver.file.get("files", {})
    algo = resolver.settle_algorithm()
    if values.get("env") is None:
        raise InputError("No environment was named. Give one, as in --env SafetyHalfCheetahVelocity-v1.")
    run = resolver.build(RunSettings)
    env = EnvSpec.of(values["env"], resolver.env_arguments(), run.max_episode_steps, resolver.provider)

    init, controller = open_init((continued or values).get("init"))
    imitated, data = log_path((continued or values).get("init")), data_path((continued or values).get("data"))
    # Beside --config, a flag's --init brings its own noise and widths, not those that the file started from.
    resolver.add_defaults(inherited_settings(init), over_the_file="init" in resolver.flags and not continued)
    preset = PRESETS.get(env.task_name or "", {}) if run.presets else {}
    resolver.add_defaults(
        preset := preset | (FROM_A_CONTROLLER if controller or imitated or (data and not init) else {})
    )
    if is_external := facts is not None:  # it may be hardware
        resolver.add_defaults({"hurry": True})
    state = resolver.build(StateSettings)
    if algo.name in OF_EVERY_EPISODE and not algo.own:
        state = replace(state, observe=tuple(sorted({*state.observe, "spent"})))
    env = replace(env, shield=resolver.shield(), obeys_masks=state.action_masks)
    rules = _rules(resolver, preset)
    batch_size = resolver.build(LearningSettings).batch_size if "batch_size" in values else None

    def costs_for(found: EnvFacts, sizes: Sizes | None = None) -> list[CostSpec]:
        require_memory(batch_size or smallest_batch(found), found)
        return _costs(resolver, algo, found, sizes)

    if facts:
        costs = costs_for(facts := replace(facts, horizon=run.max_episode_steps))
    else:
        facts, costs = probe(
            env, resolver.build(LearningSettings).num_envs, costs_for, in_workers=run.workers != 1
        )
    if facts.device:
        resolver.add_defaults({"device": facts.device})
        run = resolver.build(RunSettings)
    algo = resolver.settle_kind(algo, suits_off_policy(run.steps, facts) and not run.textbook)
    if algo.is_off_policy and run.presets and env.task_name in PRESETS:  # they suit on-policy learners alone
        return make_plan(options | {"presets": False}, None, continued, file)
    if algo.is_off_policy:
        is_varied = bool(read_ranges(values.get("vary")))
        resolver.add_defaults(off_policy_defaults(run.steps, batch_size, facts, is_varied))
    resolver.add_defaults(
        sized_defaults(run.steps, batch_size, facts, state.action_repeat, bool(env.task_name))
    )

    learning, algorithm = resolver.build(LearningSettings), resolver.algorithm_settings(algo)
    require_num_envs(learning.num_envs, facts)
    if is_fixed := needs_fixed_length(learning.batch_size, facts):
        warn_of_few_episodes(run.steps, facts)
    require_memory(learning.batch_size, facts)
    earlier = init._stored_policy.actor.memory if init else _stored_memory(continued, values)
    start = choose_start(
        values, learning, facts, choose_memory(state, facts, costs, earlier), init, controller
    )
    if ranges := read_ranges(values.get("vary")):
        if is_external or imitated or data:
            raise InputError(
                "--vary needs a simulator, and cannot be used with a log or an Agent. Leave it out."
            )
        if all(cost.limit is None for cost in costs):
            raise InputError("--vary keeps limits across a range, and no cost has one. Give a --limit.")
        require_plants(ranges, env, facts)
    shown = critic_sizes(state.critic_info, facts)
    in_use = [algo.stored, env.source, env.shield, start.network, controller, *(cost.cost for cost in costs)]
    references.warn_of_changes(file_hashes, in_use)
    problem = Problem(
        env=env,
        facts=facts,
        costs=costs,
        metrics=resolver.metrics(),
        critic_info=shown,
        has_fixed_length_rollouts=is_fixed,
        has_plants=bool(ranges),
    )
    start = with_logs(start, problem, imitated, data)
    if algo.is_off_policy:
        inputs = start.memory.input_size(facts.observations.size, start.head) + sum(shown.values())
        logged = start.data or start.imitated
        require_replay_memory(
            run.steps + (logged.episodes.steps if logged else 0), inputs + start.head.layout.size + len(costs)
        )
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"  # jobs often start in the same second
    name = re.sub(r"[^\w.-]", "", f"{algo.name}-{env.name}-seed{run.seed}-{stamp}")
    return Plan(
        algo=algo,
        problem=problem,
        start=start,
        ranges=ranges,
        run=run,
        learning=learning,
        state=state,
        rules=rules,
        algorithm=algorithm,
        workers=worker_count(run.workers, learning.num_envs, facts),
        out=resolver.checked("out", Path, Path("runs", name)).expanduser(),
        existing="replace" if resolver.checked("overwrite", bool, False) else "refuse",
        ray=_ray_address(resolver, facts),
        quiet=resolver.checked("quiet", bool, False),
        is_external=is_external,
    )


def _rules(resolver: Resolver, preset: Options) -> RuleSettings:
    """A setting that is given holds, unless --adapt names its rule beside it or over it."""
    settings = resolver.build(RuleSettings)
    stated = resolver.stated_over("adapt") | (set() if "adapt" in resolver.values else set(preset))
    return replace(settings, adapt=tuple(rule for rule in settings.adapt if not OVERRULED_BY[rule] & stated))


def _stored_memory(continued: Options | None, values: Mapping[str, Any]) -> Memory:
    """That of the policy in a run that is being continued."""
    if not (continued and continued["observe"] and (path := Path(values["out"], files.POLICY)).exists()):
        return NO_MEMORY
    return files.read_policy(path).actor.memory


def _ray_address(resolver: Resolver, facts: EnvFacts) -> str | None:
    if (address := resolver.checked("ray", str | None)) and facts.num_envs:
        raise InputError(f"{facts.name} is one simulator, which --ray cannot share out. Leave --ray out.")
    return address


def _costs(resolver: Resolver, algo: AlgorithmChoice, facts: EnvFacts, sizes: Sizes | None) -> list[CostSpec]:
    if algo.constrained and not (facts.own_constraints or resolver.adds_a_cost()):
        raise InputError(
            f"{algo.name} needs a cost, and the info of {facts.name} has no key 'cost'. It holds: "
            f"{', '.join(map(str, facts.info_keys)) or 'nothing'}. Add one with --cost file.py:function or "
            "--cost info:KEY, or train without limits by --algo trpo or ppo."
        )
    costs = resolver.costs(facts.own_constraints, sizes, need_limits=algo.constrained)
    for cost in costs:
        if isinstance(cost.cost, str) and references.is_reference(cost.cost):
            references.load(cost.cost)
    if algo.constrained and all(cost.limit is None for cost in costs):
        message = f"No cost has a limit, so {algo.name} enforces nothing. Give one with --limit NAME=X."
        warnings.warn(message, SafePOWarning, stacklevel=1)
    return costs
