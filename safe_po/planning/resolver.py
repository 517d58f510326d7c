"""The one owner of what a setting is, for `train`, `resume`, `eval` and `sweep`.

A flag beats the file, which beats the run that is being continued, which beats each kind of default.
"""

import warnings
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from safe_po.planning.axes import axes_of
from safe_po.settings.algorithms import ALGORITHMS, CPOSettings, SACLagSettings
from safe_po.settings.choice import AlgorithmChoice, choose_algorithm, is_own_algorithm
from safe_po.settings.common import LearningSettings
from safe_po.settings.constraints import (
    CONSTRAINT_KEYS,
    PER_COST_OPTIONS,
    Constraint,
    CostSpec,
    Sizes,
    as_list,
    as_table,
    from_cost,
    resolve_constraints,
)
from safe_po.settings.environment import (
    env_argument,
    resolve_metrics,
    restored_argument,
    same_environment,
    stored_arguments,
)
from safe_po.settings.fields import Options, build, checked, field_names, flag, none_if_named, textbook_values
from safe_po.settings.functions import choose_shield
from safe_po.settings.names import RECORDS, option_names, require_free_names, unknown_option
from safe_po.settings.rules import RuleSettings
from safe_po.settings.settings_file import read_settings
from safe_po.settings.upgrade import UPGRADED
from safe_po.system import paths
from safe_po.system.errors import InputError, SafePOWarning

T = TypeVar("T")
_OF_CPO = set(field_names(CPOSettings)) - set(field_names(SACLagSettings))
_OF_ON_POLICY = {"gae_lambda", "cost_gae_lambda", "critic", "critic_epochs", "critic_minibatch"}


class Resolver:
    def __init__(
        self, flags: Options, *, file: Options | None = None, continued: Options | None = None
    ) -> None:
        """A flag that is None was not given. `file` is by default the one that --config names."""
        self.flags = {key: value for key, value in flags.items() if value is not None}
        self._path = self.flags.pop("config", None)
        if self._path is not None:
            file = read_settings(paths.here(checked("--config", Path, self._path)))
        self.file, self.continued = dict(file or {}), dict(continued or {})
        self.values = ChainMap(self.flags, self.file, self.continued)
        self._layers = [self.continued, self.file, self.flags]  # what was stated, weakest first
        self._configs = [
            layer for layer in (self.continued, self.file) if "format_version" in layer
        ]  # of runs
        # Of a stored run whose environment is the one named, since one name can mean several.
        stored = (
            layer for layer in (self.file, self.continued) if layer.get("env") == self.values.get("env")
        )
        self.provider = next((layer["provider"] for layer in stored if "provider" in layer), None)

    def checked(self, key: str, kind: Any, default: Any = None) -> Any:
        return checked(flag(key), kind, self.values.get(key, default))

    def build(self, settings: type[T]) -> T:
        return build(settings, self.values)

    def add_defaults(self, defaults: Options, *, over_the_file: bool = False) -> None:
        """They yield to those that were added earlier."""
        self.values.maps.insert(1 if over_the_file else len(self.values.maps), defaults)

    def own_algorithms(self) -> list[AlgorithmChoice]:
        """Those of a user's that are named. This imports their files."""
        return [choose_algorithm(algo) for algo in as_list(self.values.get("algo")) if is_own_algorithm(algo)]

    def settle_algorithm(self) -> AlgorithmChoice:
        """Choose it, refuse the options that it does not take, and give --textbook its meaning."""
        algo = choose_algorithm(self.values.get("algo"))
        require_free_names(algo)
        known = option_names(*algo.possible_settings)
        published = (
            textbook_values(LearningSettings) | textbook_values(algo.settings) | textbook_values(RuleSettings)
        )
        for layer in self._layers:
            self._require_known(layer, known, algo)
            if checked("--textbook", bool, layer.get("textbook", False)) and not self.continued:
                layer.update(published | layer)
        return algo

    def settle_kind(self, algo: AlgorithmChoice, has_few_steps: bool) -> AlgorithmChoice:
        """Decide whether `auto` learns off-policy. A setting of one kind decides, or else the steps do."""
        stated = {
            key for key, value in ChainMap(*self._layers[::-1]).items() if none_if_named(value) is not None
        }
        of_on_policy = _OF_ON_POLICY.intersection(chain(*filter(self._is_users, self._layers)))
        if algo.possible_settings[1:]:
            is_free = not (of_on_policy or stated & _OF_CPO)
            if stated & {"data", "n_step", "updates_per_step"} or (is_free and has_few_steps):
                algo = replace(algo, settings=SACLagSettings)
            for layer in self._layers:
                self._require_known(layer, option_names(algo.settings), algo)
        if algo.is_off_policy:
            if self.checked("textbook", bool, False):
                raise InputError(
                    f"{algo.name} combines several papers, so it has no --textbook. Leave it out."
                )
            for key in sorted(of_on_policy):
                raise InputError(f"{flag(key)} is a setting of the on-policy algorithms only. Leave it out.")
        elif "data" in stated:
            raise InputError(
                f"{algo.name} learns only from its own steps, so it takes no --data. Use --algo sac-lag, or "
                "imitate the log with --init."
            )
        return algo

    def _is_users(self, layer: Options) -> bool:
        """And not a run's config.json, which states every setting."""
        return all(layer is not config for config in self._configs)

    def _require_known(self, layer: Options, known: list[str], algo: AlgorithmChoice) -> None:
        if not self._is_users(layer):
            _keep_what_applies(layer, known)
        for key in layer:
            if key not in known:
                raise unknown_option(key, algo)

    def algorithm_settings(self, algo: AlgorithmChoice) -> Any:
        return algo.build_settings(ChainMap(*self._layers[::-1]), defaults=self.values)

    def env_arguments(self) -> dict[str, Any]:
        """Each layer's `env_arg` is a mapping or KEY=VALUE texts. Another `env` drops those before it."""
        arguments: dict[str, Any] = {}
        env = None
        for layer in self._layers:
            if arguments and env is not None and not same_environment(layer.get("env", env), env):
                message = f"The arguments {arguments} were for another environment, and are left out."
                warnings.warn(message, SafePOWarning, stacklevel=1)
                arguments = {}
            env, given = layer.get("env", env), layer.get("env_arg")
            pairs = list(given.items() if isinstance(given, Mapping) else map(env_argument, as_list(given)))
            for key in (key for key, count in Counter(key for key, _ in pairs).items() if count > 1):
                raise InputError(f"--env-arg gives {key} more than once. Keep one value.")
            arguments.update(pairs)
        # Through storage now, so that training sees exactly what a later evaluation will.
        return {key: restored_argument(key, value) for key, value in stored_arguments(arguments).items()}

    def costs(
        self, own: Sequence[Constraint], sizes: Sizes | None = None, *, need_limits: bool = False
    ) -> list[CostSpec]:
        """The environment's `own` constraints, under each layer's."""
        learning = self.build(LearningSettings)
        keys = [key for key in CONSTRAINT_KEYS if key in self.values]
        return resolve_constraints(
            [{key: layer[key] for key in keys if key in layer} for layer in (self.file, self.flags)],
            own,
            gamma=learning.gamma,
            gae_lambda=learning.gae_lambda,
            need_limits=need_limits,
            kept=self.continued.get("constraints", ()),
            shielded=self.shield() is not None,
            sizes=sizes,
        )

    def adds_a_cost(self) -> bool:
        """Costs add up over the layers, so one layer's empty list hides no other's."""
        stated = (layer.get(key) for layer in self._layers for key in ("cost", "constraints"))
        return any(stated) or self.shield() is not None

    def shield(self) -> Any:
        return choose_shield(self.values.get("shield"))

    def stated_over(self, key: str) -> set[str]:
        """The settings that are stated where they beat what is stated of `key`."""
        stated: set[str] = set()
        for layer in self._layers:
            stated |= set(layer)
            stated |= {
                f"cost_{name}"
                for each in as_list(layer.get("constraints"))
                for name in (each if isinstance(each, Mapping) else as_table(each))
            }
            if key in layer:
                stated.clear()
        return stated

    def metrics(self) -> tuple[str, ...]:
        return resolve_metrics(self._layers)

    def alternatives(self) -> Options:
        """A sweep's options as one layer. A run's config.json has no alternatives, so each run replays it."""
        file, flags = self.file, self.flags
        if "format_version" in file:
            file = {key: file[key] for key in ("algo", "env", "seed") if file.get(key) is not None}
            flags["config"] = self._path
        for layer in (file, flags):
            if "seeds" in layer and layer.setdefault("seed", layer["seeds"]) is not layer.pop("seeds"):
                raise InputError("Both seed and seeds are given. Keep seeds.")
        return file | flags | {key: _over(key, file[key], flags[key]) for key in flags if key in file}


def _keep_what_applies(config: Options, known: list[str]) -> None:
    """Of a run's config.json, which also holds records, and perhaps another algorithm's settings."""
    for note in config.get(UPGRADED, ()):
        warnings.warn(note, SafePOWarning, stacklevel=1)
    of_algorithms = {key for settings in ALGORITHMS.values() for key in field_names(settings)}
    for key in RECORDS | (of_algorithms | set(config.get("algo_settings", ()))) - set(known):
        config.pop(key, None)


def _over(key: str, in_file: Any, given: Any) -> Any:
    """For a sweep as for one run, a flag replaces only what the file has under the same name."""
    both = [*as_list(in_file), *as_list(given)]
    if key == "metric":
        return both
    if key == "cost":
        return list({from_cost(cost).name: cost for cost in both}.values())
    if key == "constraints":
        tables: dict[str, Options] = {}
        for table in map(as_table, both):
            tables.setdefault(table["name"], {}).update(table)
        return list(tables.values())
    if key != "env_arg" and key not in PER_COST_OPTIONS:
        return given
    by_name = {axis.name: axis.values for value in (in_file, given) for axis in axes_of({key: value})}
    if None in by_name and len(by_name) > 1:
        raise InputError(
            f"The file and the flags both give {flag(key)}, once with no name. Name the constraint in both."
        )
    return by_name
