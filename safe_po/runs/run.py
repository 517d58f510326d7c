"""Reading a run's folder."""

import io
import json
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safe_po.errors import InputError
from safe_po.nets.policy import Policy
from safe_po.runs import files
from safe_po.runs.results import Evaluation, evaluation_from_dict
from safe_po.settings.constraints import Cost
from safe_po.settings.options import Options, read_settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Run:
    """A training run. Get one from `train` or `load_run`; printing it gives the verdicts."""

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        env: Any = None,
        costs: Mapping[str, Cost] | None = None,
        network: Any = None,
    ) -> None:
        """`env`, `costs` and `network` are the objects trained with, which may have no reference."""
        self.path = Path(path).expanduser().absolute()
        self.config = read_config(self.path)
        self._env, self._costs, self._network = env, costs or {}, network
        self._stored_policy = files.read_policy(self.path / files.POLICY)
        # Read now and parsed on demand, so that a later --overwrite cannot mix two runs in one object.
        paths = (self.path / name for name in (files.EVALUATION, files.PROGRESS))
        self._contents = {path.name: path.read_bytes() for path in paths if path.is_file()}

    @cached_property
    def policy(self) -> Policy:
        """The last policy."""
        return Policy(self._stored_policy.actor.with_network(self._network))

    @cached_property
    def evaluation(self) -> dict[str, Evaluation] | None:
        """The final evaluation under "stochastic" and "deterministic", or None if there was none."""
        path = self.path / files.EVALUATION
        if path.name not in self._contents:
            return None
        try:
            content = json.loads(self._contents[path.name])
            return {mode: evaluation_from_dict(content[mode]) for mode in ("stochastic", "deterministic")}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. `safe-po eval` judges the policy afresh.") from error

    @cached_property
    def progress(self) -> "DataFrame":
        """progress.csv, a row per iteration."""
        import pandas

        path = self.path / files.PROGRESS
        try:
            table = pandas.read_csv(io.BytesIO(self._contents.get(path.name, b"")))
        except ValueError as error:
            raise InputError(f"{path} is missing or damaged ({error}). Restore it.") from error
        if "steps" not in table or not all(map(pandas.api.types.is_numeric_dtype, table.dtypes)):
            raise InputError(f"{path} is no longer comma-separated numbers under one header. Restore it.")
        return table

    def plot(self) -> "Figure":
        """The training curves: the return, and each cost against its limit."""
        from safe_po.runs.curves import plot_curves

        return plot_curves(self.progress, self.config["constraints"])

    def __str__(self) -> str:
        if self.evaluation is None:
            return (
                f"No verdict, since the policy was not evaluated: `safe-po eval` gives one.\nRun: {self.path}"
            )
        return "\n".join([*map(str, self.evaluation.values()), f"Run: {self.path}"])

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _options(self) -> Options:
        """The run's settings, with the objects that it keeps in place of their references."""
        constraints = [
            stored | {"cost": self._costs.get(stored["name"], stored["cost"])}
            for stored in self.config["constraints"]
        ]
        kept = {"env": self._env, "network": self._network, "constraints": constraints}
        return self.config | {key: value for key, value in kept.items() if value is not None}


def load_run(run: str | PathLike[str], *, network: Any = None) -> Run:
    """Open a run's folder. Nothing that it names is imported, so its policy needs an own `network` again."""
    return Run(run, network=network)


def load_policy(run: Run | str | PathLike[str], *, network: Any = None) -> Policy:
    """The last policy of a run, from its folder or its policy.safetensors. Nothing in it is executed."""
    if not isinstance(run, Run):
        path = Path(run).expanduser()
        if path.is_file():
            return Policy(files.read_policy(path).actor.with_network(network))
        run = Run(path)
    return run.policy if network is None else Policy(run._stored_policy.actor.with_network(network))


def read_config(folder: Path) -> Options:
    path = folder / files.CONFIG
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no {files.CONFIG}. Name the folder that training made."
        )
    config = read_settings(path)
    if "format_version" not in config or not isinstance(config.get("constraints"), list):
        raise InputError(
            f"{path} is damaged, or was not written by safe_po. Name a folder that training made."
        )
    return config
