"""From a user's options to a plan with every setting resolved and checked."""

import platform
import re
import secrets
import time
import warnings
from collections import ChainMap
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safe_po.environments.probe import EnvFacts, probe
from safe_po.environments.spec import EnvSpec
from safe_po.planning.start import Start, choose_start, inherited_settings, open_init
from safe_po.rollout.pool import worker_count
from safe_po.runs.run import Run
from safe_po.runs.writer import Existing
from safe_po.settings.choice import AlgorithmChoice
from safe_po.settings.common import LearningSettings, RunSettings, sized_defaults
from safe_po.settings.constraints import NOT_STORED, CostSpec, resolve_constraints
from safe_po.settings.fields import build, checked, field_names
from safe_po.settings.metrics import resolve_metrics
from safe_po.settings.options import FORMAT_VERSION, Options, env_arguments, option_layers
from safe_po.settings.presets import PRESETS
from safe_po.system import references
from safe_po.system.errors import InputError, SafePOWarning
from safe_po.system.version import __version__
from safe_po_envs.bridge import catalogue, install

_LIBRARIES = ("torch", "numpy", "scipy", "gymnasium", "mujoco")


@dataclass(frozen=True, kw_only=True)
class Plan:
    algo: AlgorithmChoice
    env: EnvSpec
    facts: EnvFacts
    costs: list[CostSpec]
    metrics: tuple[str, ...]
    start: Start
    run: RunSettings
    learning: LearningSettings
    algorithm: Any  # the algorithm's settings
    workers: int
    out: Path
    existing: Existing
    ray: str | None  # the address of the cluster that collects
    quiet: bool
    kept_config: Options | None = None  # of a run that is being continued

    @property
    def enforced(self) -> list[CostSpec]:
        return [cost for cost in self.costs if self.algo.constrained and cost.limit is not None]

    def open_run(self, with_env: bool = True) -> Run:
        """The run in `out`, with the objects that it could not store."""
        costs = {cost.name: cost.cost for cost in self.costs}
        env = self.env.source if with_env else None
        return Run(self.out, env=env, costs=costs, network=self.start.network, algo=self.algo.own)

    def config(self) -> dict[str, Any]:
        """The content of config.json."""
        if self.kept_config:
            return self.kept_config
        env, start = self.env.reference, self.start.config()
        constraints = [
            vars(cost) | {"cost": references.reference_to(cost.cost) or NOT_STORED} for cost in self.costs
        ]
        own = {"algo_name": self.algo.name, "algo_settings": field_names(self.algorithm)}
        named = [self.algo.stored, env, start["network"], *(constraint["cost"] for constraint in constraints)]
        versions: dict[str, Any] = {library: version(library) for library in _LIBRARIES}
        if self.env.provider == catalogue.PROVIDER:
            versions[catalogue.PROVIDER] = install.versions()
        return {
            "format_version": FORMAT_VERSION,
            "algo": self.algo.stored,
            **(own if self.algo.own else {}),
            "env": env,
            "env_name": self.env.name,
            "env_arg": self.env.arguments,
            "provider": self.env.provider,
            "constraints": constraints,
            "metric": list(self.metrics),
            **start,
            **asdict(replace(self.run, workers=self.workers)),
            **asdict(self.learning),
            **asdict(self.algorithm),
            "files": {text: digest for text in named if text and (digest := references.file_hash(text))},
            "versions": {"safe_po": __version__, "python": platform.python_version()} | versions,
        }


def make_plan(options: Options, facts: EnvFacts | None = None, beneath: Options | None = None) -> Plan:
    """`facts` are given for an environment that cannot be opened from here. `options` lie over `beneath`."""
    algo, layers, file_hashes = option_layers(options, beneath)
    given = ChainMap(*reversed(layers))
    if given.get("env") is None:
        raise InputError("No environment was named. Give one, as in --env SafetyHalfCheetahVelocity-v1.")
    run = build(RunSettings, given)
    env = EnvSpec(given["env"], env_arguments(layers), run.max_episode_steps)
    init = open_init((beneath or given).get("init"))
    # Beside --config, a flag's --init brings its own noise and widths, not those that the file started from.
    given.maps.insert(1 if "init" in layers[-1] and not beneath else len(layers), inherited_settings(init))
    given.maps.append(PRESETS.get(env.task_name or "", {}) if run.presets else {})
    batch_size = build(LearningSettings, given).batch_size if "batch_size" in given else None
    facts = replace(facts, horizon=run.max_episode_steps) if facts else probe(env)
    given.maps.append(sized_defaults(run.steps, batch_size, facts.horizon, facts.head.dimensions))
    learning = build(LearningSettings, given)
    algorithm = algo.build_settings(ChainMap(*reversed(layers)), defaults=given)
    start = choose_start(given, learning, facts, init)

    constrained = algo.constrained
    if constrained and not (facts.own_constraints or given.get("cost") or given.get("constraints")):
        raise InputError(
            f"{algo.name} needs a cost, and the info of {env.name} has no key 'cost'. It holds: "
            f"{', '.join(map(str, facts.info_keys)) or 'nothing'}. Add one with --cost file.py:function or "
            "--cost info:KEY, or train without limits by --algo trpo or ppo."
        )
    costs = resolve_constraints(
        layers[1:],
        [own if run.presets else replace(own, gamma=None) for own in facts.own_constraints],
        gamma=learning.gamma,
        gae_lambda=learning.gae_lambda,
        need_limits=constrained,
        kept=layers[0].get("constraints", ()),
    )
    for cost in costs:
        if isinstance(cost.cost, str) and references.is_reference(cost.cost):
            references.load(cost.cost)
    in_use = [algo.stored, env.source, start.network, *(cost.cost for cost in costs)]
    references.warn_of_changes(file_hashes, in_use)
    if constrained and all(cost.limit is None for cost in costs):
        message = f"No cost has a limit, so {algo.name} enforces nothing. Give one with --limit NAME=X."
        warnings.warn(message, SafePOWarning, stacklevel=1)
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"  # jobs often start in the same second
    name = re.sub(r"[^\w.-]", "", f"{algo.name}-{env.name}-seed{run.seed}-{stamp}")
    return Plan(
        algo=algo,
        env=env,
        facts=facts,
        costs=costs,
        metrics=resolve_metrics(layers),
        start=start,
        run=run,
        learning=learning,
        algorithm=algorithm,
        workers=worker_count(run.workers, learning.copies),
        out=checked("--out", Path, given.get("out", Path("runs", name))).expanduser(),
        existing="replace" if checked("--overwrite", bool, given.get("overwrite", False)) else "refuse",
        ray=checked("--ray", str | None, given.get("ray")),
        quiet=checked("--quiet", bool, given.get("quiet", False)),
    )
