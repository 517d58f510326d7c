"""A run's plan: every setting, resolved and checked."""

import platform
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safe_po.environments.problem import Problem
from safe_po.planning.start import Start
from safe_po.runs.run import Run
from safe_po.runs.writer import Existing
from safe_po.settings.algorithms import AUTO
from safe_po.settings.choice import AlgorithmChoice
from safe_po.settings.common import LearningSettings, RunSettings, StateSettings
from safe_po.settings.constraints import CostSpec
from safe_po.settings.environment import stored_arguments
from safe_po.settings.fields import Options, field_names, values_of
from safe_po.settings.functions import stored_code
from safe_po.settings.ranges import Range
from safe_po.settings.rules import RuleSettings
from safe_po.settings.settings_file import FORMAT_VERSION
from safe_po.system import references
from safe_po.system.version import __version__
from safe_po_envs.bridge import catalogue, install

_LIBRARIES = ("torch", "numpy", "scipy", "gymnasium", "mujoco")


@dataclass(frozen=True, kw_only=True)
class Plan:
    algo: AlgorithmChoice
    problem: Problem
    start: Start
    ranges: tuple[Range, ...]  # of the plants to train for
    run: RunSettings
    learning: LearningSettings
    state: StateSettings
    rules: RuleSettings
    algorithm: Any  # the algorithm's settings
    workers: int
    out: Path
    existing: Existing
    ray: str | None  # the address of the cluster that collects
    quiet: bool
    is_external: bool = False  # the user's own loop plays the episodes
    kept_config: Options | None = None  # of a run that is being continued

    @property
    def enforced(self) -> list[CostSpec]:
        return [cost for cost in self.problem.costs if self.algo.constrained and cost.limit is not None]

    @property
    def is_auto(self) -> bool:
        return self.algo.name == AUTO and not self.algo.own

    @property
    def is_off_policy(self) -> bool:
        return self.algo.is_off_policy

    @property
    def may_play_trials(self) -> bool:
        """Whether the run may play episodes that it does not learn from. They would cut off open ones."""
        is_ours = self.algo.constrained and not self.algo.own and not self.is_external
        is_wanted = self.is_auto or bool({"start", "check"} & set(self.rules.adapt))
        return is_ours and is_wanted and not self.problem.has_fixed_length_rollouts

    def open_run(self, with_env: bool = True) -> Run:
        """The run in `out`, with the objects that it could not store."""
        costs = {cost.name: cost.cost for cost in self.problem.costs}
        env = self.problem.env.source if with_env else None
        code = {"network": self.start.network, "algo": self.algo.own, "shield": self.problem.env.shield}
        return Run(self.out, env=env, costs=costs, **code)

    def config(self) -> dict[str, Any]:
        """The content of config.json."""
        if self.kept_config:
            return self.kept_config
        env, start = self.problem.env.reference, self.start.config()
        constraints = [
            {
                key: value
                for key, value in vars(cost).items()
                if value or key not in ("chance", "tail", "member")
            }
            | {"cost": stored_code(cost.cost)}
            for cost in self.problem.costs
        ]
        own = {"algo_name": self.algo.name, "algo_settings": field_names(self.algorithm)}
        named = [self.algo.stored, env, start["network"], *(constraint["cost"] for constraint in constraints)]
        named += [shield := stored_code(self.problem.env.shield), stored_code(self.start.controller)]
        versions: dict[str, Any] = {library: version(library) for library in _LIBRARIES}
        if self.problem.env.provider == catalogue.PROVIDER:
            versions[catalogue.PROVIDER] = install.versions()
        return {
            "format_version": FORMAT_VERSION,
            "algo": self.algo.stored,
            **(own if self.algo.own else {}),
            "env": env,
            "env_name": self.problem.env.name,
            "env_arg": stored_arguments(self.problem.env.arguments),
            "provider": self.problem.env.provider,
            "constraints": constraints,
            "metric": list(self.problem.metrics),
            "shield": shield,
            "vary": {each.name: each.stored for each in self.ranges} or None,
            **start,
            **asdict(replace(self.run, workers=self.workers)),
            **asdict(self.learning),
            **asdict(self.state),
            **asdict(self.rules),
            **values_of(self.algorithm),
            "files": {text: digest for text in named if text and (digest := references.file_hash(text))},
            "sources": self.problem.sources(self.start.network),
            "versions": {"safe_po": __version__, "python": platform.python_version()} | versions,
        }
