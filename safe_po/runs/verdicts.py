"""A run's stored evaluations, each as it stands now, and which of them counts."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.ops.limits import Limit
from safe_po.ops.verdict import Draws, judge_limit
from safe_po.runs import files
from safe_po.runs.results import Evaluation, doubted, evaluation_from_dict, withheld
from safe_po.runs.standing import OUT_OF_DATE, Standing, basis_of, code_digest, file_hash, standing
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.relocation import relocated, with_relative_places
from safe_po.system.errors import InputError, SafePOError
from safe_po.system.sources import Sources

MODES = ("stochastic", "deterministic")
ACTIONS = dict(zip(MODES, ("sampled", "deterministic"), strict=True))  # each mode, in words


class Verdicts:
    """Read at once, so that a later --overwrite cannot mix two runs. The code is checked at each use."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        self._folder, self._config = folder, config
        self.policies = {False: file_hash(folder / files.POLICY), True: file_hash(folder / files.BEST_POLICY)}
        stored = (folder / name for name in (files.EVALUATION, files.SAVED_EVALUATIONS))
        self._contents = {path.name: path.read_bytes() for path in stored if path.is_file()}

    @property
    def final_steps(self) -> int | None:
        """Of the policy that training's own evaluation is of, if there is one."""
        return self._final[0] if self._final else None

    @property
    def was_interrupted(self) -> bool:
        """Whether training's own evaluation was stopped before it had ended, or found a limit broken."""
        results = self._final[2] if self._final else []
        is_whole = len(results) == len(MODES) and not any(each.interrupted for each in results)
        return not is_whole and (
            len(results) < len(MODES) or not any(_says(each, "not met") for each in results)
        )

    def costliest(self, steps: int, best: bool = False) -> dict[str, float]:
        """The costliest episode, by cost, in all the evaluations of a policy that still stand."""
        results = [
            result for result, status in self._checked_saved() if result.best == best and status.stands
        ]
        if self._final and self.final_steps == steps and not best and self.final_standing().stands:
            results += self._final[2]
        worst: dict[str, float] = {}
        for name, cost in (item for result in results for item in result.constraints.items()):
            worst[name] = max(cost.values) if name not in worst else max(worst[name], *cost.values)
        return worst

    def final_standing(self) -> Standing:
        basis = self._final[1] if self._final else None
        return standing(basis, self.policies[False], self._config, self._config.get("sources", {}))

    def saved(self) -> list[Evaluation]:
        return [_as_it_stands(result, status) for result, status in self._checked_saved()]

    def counted(self, steps: int, best: bool = False) -> dict[str, tuple[Evaluation, Standing]]:
        """By mode. No rule here lets a user try again until the answer is `met`.

        A `not met` that stands always counts. Otherwise the final evaluation does, unless it is undecided
        or out of date: then the first that was saved does.
        """
        saved = [each for each in self._checked_saved() if each[0].best == best and each[1].stands]
        finals = self._final[2] if self._final and self.final_steps == steps and not best else []
        counted, worst = {}, self.costliest(steps, best)
        for mode in MODES:
            final = [(result, self.final_standing()) for result in finals if result.mode == mode]
            later = [each for each in saved if each[0].mode == mode]
            broken = [each for each in final + later if each[1].stands and _says(each[0], "not met")]
            decided = [each for each in final if each[1].stands and not _says(each[0], "undecided")]
            for result, status in (broken + decided + later + final)[:1]:
                counted[mode] = _as_it_stands(_against(result, worst), status), status
        return counted

    def _checked_saved(self) -> list[tuple[Evaluation, Standing]]:
        return [
            (result, standing(basis, self.policies[result.best], self._config, sources))
            for result, basis, sources in self._saved
        ]

    @cached_property
    def _final(self) -> tuple[int, Any, list[Evaluation]] | None:
        if files.EVALUATION not in self._contents:
            return None
        try:
            stored = json.loads(self._contents[files.EVALUATION])
            basis = stored.get("basis") and {
                key: stored["basis"][key] for key in ("policy", "env", "costs", "code")
            }
            modes = [mode for mode in MODES if mode in stored or not stored[MODES[0]].get("interrupted")]
            return int(stored["steps"]), basis, [evaluation_from_dict(stored[mode]) for mode in modes]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            path = self._folder / files.EVALUATION
            raise InputError(f"{path} is damaged. `safe-po eval` judges the policy afresh.") from error

    @cached_property
    def _saved(self) -> list[tuple[Evaluation, Any, dict[str, Sources]]]:
        try:
            entries = (
                relocated(each, self._folder)
                for each in json.loads(self._contents.get(files.SAVED_EVALUATIONS, "[]"))
            )
            return [
                (evaluation_from_dict(each["evaluation"]), each["basis"], each["sources"]) for each in entries
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._folder / files.SAVED_EVALUATIONS} is damaged. Restore it, or remove it."
            ) from error


def settling_commands(
    folder: Path, config: Mapping[str, Any], counted: Iterable[Evaluation], saved: Sequence[Evaluation]
) -> dict[str, str]:
    """By mode, for each whose verdict is open and has not had its one second try."""
    commands: dict[str, str] = {}
    code = [config.get("network"), config.get("shield"), *(each["cost"] for each in config["constraints"])]
    needs_python = config["env"] is None or NOT_STORED in code
    for result in counted:
        costs = result.constraints.values()
        needed: int | str = max((cost.episodes_needed or 0 for cost in costs), default=0)
        if is_out_of_date(result):
            needed = "auto"
        elif not 0 < int(needed) <= MAX_EVAL_EPISODES or any(
            each.mode == result.mode and not (each.best or is_out_of_date(each)) for each in saved
        ):
            continue
        flags = ["--episodes", str(needed), *["--deterministic"] * (result.mode == "deterministic"), "--save"]
        in_python = f"episodes={needed!r}, deterministic={result.mode == 'deterministic'}, save=True"
        in_shell = shlex.join(["safe-po", "eval", str(folder.absolute()), *flags])
        commands[result.mode] = f"safe_po.evaluate(run, {in_python})" if needs_python else in_shell
    return commands


def is_out_of_date(result: Evaluation) -> bool:
    return any(cost.note.startswith(OUT_OF_DATE) for cost in result.constraints.values())


def final_content(
    folder: Path, config: Mapping[str, Any], results: Sequence[Evaluation], steps: int
) -> bytes:
    basis = basis_of(file_hash(folder / files.POLICY), config, config["sources"])
    return json.dumps(
        {"steps": steps, "basis": basis} | {each.mode: each.to_dict() for each in results}
    ).encode()


def save(folder: Path, result: Evaluation, basis: dict[str, Any], sources: dict[str, Sources]) -> None:
    """The caller holds the folder's lock."""
    path = folder / files.SAVED_EVALUATIONS
    entry = with_relative_places({"basis": basis, "sources": sources, "evaluation": result.to_dict()}, folder)
    try:
        entries = json.loads(path.read_bytes()) if path.exists() else []
        files.write_whole(path, json.dumps([*entries, entry]).encode())
    except OSError as error:
        raise SafePOError(f"Cannot write {path}: {error.strerror}. Free some space.") from error


def stored_doubt(folder: Path, sources: Mapping[str, Sources]) -> str | None:
    """What training found against the environment, if that still has the same code."""
    if not (path := folder / files.DOUBT).exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        return str(stored["doubt"]) if stored["code"] == code_digest(sources) else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or train again.") from error


def _against(result: Evaluation, worst: Mapping[str, float]) -> Evaluation:
    """Judge a `met` again, where another evaluation saw an episode that cost more than it assumed."""
    constraints = dict(result.constraints)
    draws = Draws(np.array(result.draws), result.draws_are_whole) if result.draws else None
    for name, cost in result.constraints.items():
        if cost.verdict == "met" and (seen := worst.get(name, cost.worst)) > cost.worst:
            again = judge_limit(np.array(cost.values), Limit.of(cost), seen, result.risk, draws)
            doubt = (
                f"Another evaluation of this policy saw an episode cost {seen:.4g}, and this one assumed at "
                f"most {cost.worst:.4g}. `safe-po eval --episodes auto` judges with the larger figure."
            )
            constraints[name] = cost if again.verdict == "met" else doubted(cost, doubt)
    return replace(result, constraints=constraints)


def _says(result: Evaluation, verdict: str) -> bool:
    return any(cost.verdict == verdict for cost in result.constraints.values())


def _as_it_stands(result: Evaluation, status: Standing) -> Evaluation:
    constraints = {
        name: replace(cost, note="\n".join(filter(None, (cost.note, status.note))))
        if status.stands
        else withheld(cost, status.note)
        for name, cost in result.constraints.items()
    }
    return replace(result, constraints=constraints)
