"""Reading a run's folder."""

import shlex
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from safe_po.policies.policy import Policy
from safe_po.runs import closing, files
from safe_po.runs.advice import advice
from safe_po.runs.checkpoint_file import Checkpoint
from safe_po.runs.findings import OWN_SETTINGS, Attempt, read_findings
from safe_po.runs.results import ControllerResult, Evaluation
from safe_po.runs.stress_results import Stress, stored_stress_tests
from safe_po.runs.verdicts import MODES, Verdicts, settling_commands
from safe_po.settings.algorithms import CONTROLLER
from safe_po.settings.constraints import NOT_STORED, Cost
from safe_po.settings.fields import Options
from safe_po.settings.functions import choose_shield, mark_of, name_of
from safe_po.settings.names import CONTROLLER_RESULT
from safe_po.settings.settings_file import read_settings
from safe_po.settings.upgrade import upgraded
from safe_po.system.array_names import split_member
from safe_po.system.errors import InputError, SafePOWarning

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CONFIG_KINDS: dict[str, Any] = {
    **dict.fromkeys(("format_version", "steps"), int),
    "eval_episodes": int | str,
    **dict.fromkeys(("files", "versions"), dict),
    **dict.fromkeys(("algo", "env_name"), str),
    "env": str | None,
    "constraints": list,
}


class Run:
    """A training run. Get one from `train` or `load_run`; printing it gives the verdicts."""

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        env: Any = None,
        costs: Mapping[str, Cost] | None = None,
        network: Any = None,
        algo: type[Any] | None = None,
        shield: Any = None,
    ) -> None:
        """The keywords are the objects trained with, which may have no reference."""
        self.path = Path(path).expanduser().absolute()
        self.config = read_config(self.path)
        self._env, self._costs, self._network, self._algo = env, costs or {}, network, algo
        self._shield = shield
        self._stored_policy = files.read_policy(self.path / files.POLICY)
        self._best: files.StoredPolicy | None = None
        with suppress(InputError):  # a run need not have one
            self._best = files.read_policy(self.path / files.BEST_POLICY)
        # Read now and parsed on demand, so that a later --overwrite cannot mix two runs in one object.
        self._verdicts, log = Verdicts(self.path, self.config), self.path / files.PROGRESS
        self._log = log.read_bytes() if log.is_file() else b""
        self._findings, stress = read_findings(self.path), self.path / files.STRESS
        self._stress = stress.read_bytes() if stress.is_file() else None

    @cached_property
    def policy(self) -> Policy:
        """The last policy."""
        self._require_policy()
        return Policy(self._stored_policy.actor.with_network(self._network), self._shield)

    @property
    def controller(self) -> ControllerResult | None:
        """The figures of the controller that the run started from, if it did."""
        return controller_result(self.config)

    @property
    def attempts(self) -> list[Attempt]:
        """What each attempt tried, and why it was kept or dropped. A named algorithm makes one."""
        return self._findings.attempts

    @property
    def evaluation(self) -> dict[str, Evaluation] | None:
        """Those that count, under "stochastic" and "deterministic", or None if this policy lacks one."""
        counted = self._verdicts.counted(self._stored_policy.steps)
        return {mode: result for mode, (result, _) in counted.items()} if len(counted) == len(MODES) else None

    @property
    def saved_evaluations(self) -> list[Evaluation]:
        """All that `evaluate(save=True)` has kept, in order."""
        return self._verdicts.saved()

    @property
    def stress_tests(self) -> list[Stress]:
        """All that `stress` has kept, in order. One whose policy or code has changed says so."""
        return stored_stress_tests(self._stress, self.path, self.config, self._verdicts.policies[False])

    @cached_property
    def progress(self) -> "DataFrame":
        """progress.csv, a row per iteration."""
        self._require_policy()
        from safe_po.runs.table import column, parse_table, with_episodes

        path = self.path / files.PROGRESS
        table = parse_table(self._log, path)
        table.columns = upgraded("columns", list(table), 1)  # a resumed run keeps its first header
        column(table, "steps", path)
        ended = with_episodes(table, path)
        for name in ("return", *(name for name in table if name.startswith(("cost.", "chance.", "tail.")))):
            column(ended, name, path)
        return table

    def plot(self) -> "Figure":
        """The training curves: the return, and each cost against its limit."""
        from safe_po.runs.curves import plot_curves

        return plot_curves(self.progress, self.config["constraints"])

    def __str__(self) -> str:
        counted = self._verdicts.counted(self._stored_policy.steps)
        # A controller's two modes are one.
        judged = {mode: result for mode, (result, _) in list(counted.items())[self._is_controller :]}
        lines = [*map(str, self.attempts), ""] if self.attempts[1:] else self._start()
        lines += [str(self.controller)] if self.controller else []
        lines += map(str, [*judged.values(), *self.stress_tests])
        if saved := len(self.saved_evaluations):
            lines.append(
                f"Saved evaluations: {saved}. Only the first for each kind of action can decide an undecided "
                "verdict."
            )
        answers = closing.closing(
            closing.limits_answer(judged, self.stress_tests),
            closing.return_answer(judged, self._first_return(), self.controller),
            self._next_steps(judged),
        )
        return "\n".join([*lines, *[""] * bool(lines), *answers, f"Run: {self.path}"])

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def _is_controller(self) -> bool:
        return bool(self.config["algo"] == CONTROLLER)

    def _require_policy(self) -> None:
        if self._is_controller:
            raise InputError(
                f"{self.path} is a controller's run, with no policy and no training. Name a trained run."
            )

    def _start(self) -> list[str]:
        tried = [each.tried for each in self.attempts if each.tried != OWN_SETTINGS]
        return [f"After a few trial episodes, the run chose {text}." for text in tried]

    def _first_return(self) -> float | None:
        with suppress(InputError, IndexError):
            return float(self.progress["return"].dropna().iloc[0])
        return None

    def _next_steps(self, judged: Mapping[str, Evaluation]) -> list[str]:
        run, done, steps = shlex.quote(str(self.path)), self._stored_policy.steps, list[str]()
        if self._verdicts.final_steps == done and self._verdicts.was_interrupted:
            steps.append(f"To finish its evaluation, run: safe-po resume {run}")
        elif judged:
            commands = settling_commands(self.path, self.config, judged.values(), self.saved_evaluations)
            steps += (" ".join(filter(None, each)) for each in closing.open_verdicts(judged, commands))
        elif done < self.config["steps"]:
            steps.append(f"It stopped at step {done:,}. To go on, run: safe-po resume {run}")
        else:
            steps.append(f"To judge it, run: safe-po eval {run} --deterministic")
        if self._is_controller:
            return steps
        with suppress(InputError):  # the verdicts stand without the log
            steps += advice(self.progress, self.config, self._findings, self.evaluation)
        steps += closing.earlier_policy(self.evaluation or {}, self._best.steps if self._best else None, run)
        verdicts = {cost.verdict for each in judged.values() for cost in each.constraints.values()}
        if verdicts - {None} == {"met"} and self.config["env"] and not self.stress_tests:
            steps.append("Before you deploy it, test it on other plants: see `safe-po stress --help`.")
        elif any(test.outcome == "broken" for test in self.stress_tests):
            steps.append(
                "Narrow the range, or train for longer."
                if self.config.get("vary")
                else "To keep the limits on every plant, train with the same --vary."
            )
        return steps

    def _warn_of_another_shield(self, shield: Any) -> None:
        if (given := choose_shield(shield)) is None:
            return
        trained = self.config["shield"]
        names = {None if trained is None else name_of(trained)} - {NOT_STORED}
        judged = [result for result, _ in self._verdicts.counted(self._stored_policy.steps).values()]
        marks = {result.shield_mark for result in judged} - {None}
        names = {result.shield for result in judged} or names
        if (names and name_of(given) not in names) or (marks and mark_of(given) not in marks):
            was = f"another shield, {name}" if (name := next(iter(names))) else "the policy with no shield"
            warnings.warn(
                f"This run's verdict was for {was}, and does not hold behind this {name_of(given)}. "
                "Judge it behind this one: safe_po.evaluate(run, shield=…).",
                SafePOWarning,
                stacklevel=3,
            )

    def _stored(self, best: bool) -> files.StoredPolicy:
        if not best:
            return self._stored_policy
        if self._best is None:
            raise InputError(
                f"{self.path} has no readable best policy. One is saved only when a training batch is inside "
                "every limit. "
                "Leave out --best."
            )
        # All of training bears on the worst that a step can cost.
        seen = self._stored_policy.largest_step_costs
        return self._best._replace(largest_step_costs=seen)

    def _reopened(self) -> "Run":
        code = {"env": self._env, "network": self._network, "algo": self._algo, "shield": self._shield}
        return Run(self.path, costs=self._costs, **code)

    def _options(self) -> Options:
        """The run's settings, with the objects that it keeps in place of their references."""
        constraints = [
            stored
            | {
                "cost": self._costs.get(stored["name"])
                or self._costs.get(
                    split_member(stored["name"])[0] if "member" in stored else "", stored["cost"]
                )
            }
            for stored in self.config["constraints"]
        ]
        kept = {"env": self._env, "network": self._network, "algo": self._algo, "constraints": constraints}
        kept["shield"] = self._shield
        return self.config | {key: value for key, value in kept.items() if value is not None}


def load_run(run: str | PathLike[str], *, network: Any = None, shield: Any = None) -> Run:
    """Open a run's folder. Nothing that it names is imported, so its policy needs those two again."""
    opened = Run(run, network=network, shield=shield)
    opened._warn_of_another_shield(shield)
    return opened


def load_policy(
    run: Run | str | PathLike[str], *, best: bool = False, network: Any = None, shield: Any = None
) -> Policy:
    """A run's last policy or its `best`, or the one in a .safetensors file. Nothing in them is executed.

    So an own `network` and a `shield` are passed again. With the shield "none", the policy acts without one.
    """
    if not isinstance(run, Run):
        path = Path(run).expanduser()
        if path.is_file() and not best:
            return Policy(files.read_policy(path).actor.with_network(network), shield)
        run = Run(path)
    run._require_policy()
    run._warn_of_another_shield(shield)
    actor = run._stored(best).actor.with_network(run._network if network is None else network)
    return Policy(actor, run._shield if shield is None else shield)


def controller_result(config: Options) -> ControllerResult | None:
    try:
        return TypeAdapter(ControllerResult | None).validate_python(config.get(CONTROLLER_RESULT))
    except ValueError as error:
        raise InputError(f"{files.CONFIG} is damaged at {CONTROLLER_RESULT!r}. Restore it.") from error


def finished_run(folder: Path) -> Run | None:
    """The run in `folder`, if it is readable and has nothing left to train or to judge."""
    with suppress(InputError):
        run = Run(folder)
        trained = run._stored_policy.steps
        # Without an evaluation, only the checkpoint shows that all of the last iteration was written.
        is_stressed = not (run.config.get("vary") and run.config["eval_episodes"]) or any(
            each.vary == run.config["vary"] for each in run.stress_tests
        )
        if (
            trained >= run.config["steps"]
            and is_stressed
            and (
                (run._verdicts.final_steps == trained and not run._verdicts.was_interrupted)
                or (not run.config["eval_episodes"] and checkpointed_steps(folder) == trained)
            )
        ):
            return run
    return None


def checkpointed_steps(folder: Path) -> int:
    path = folder / files.CHECKPOINT
    return Checkpoint.read(path).steps if path.exists() else 0


def read_config(folder: Path) -> Options:
    path = folder / files.CONFIG
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no {files.CONFIG}. Name the folder that training made."
        )
    config = read_settings(path)
    if not all(isinstance(config.get(key, ...), kind) for key, kind in _CONFIG_KINDS.items()):
        raise InputError(
            f"{path} is damaged, or was not written by safe_po. Name a folder that training made."
        )
    return config
