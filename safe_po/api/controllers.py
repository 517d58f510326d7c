"""A controller as a run, so that everything that takes a run takes a controller too."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safe_po.api.judging import judge
from safe_po.evaluation.scorecard import Scorecard
from safe_po.planning.controller import plan_controller
from safe_po.planning.replay import plan_replay
from safe_po.runs import files
from safe_po.runs.results import Evaluation
from safe_po.runs.run import Run
from safe_po.runs.writer import RunWriter
from safe_po.settings.common import MAX_EVAL_EPISODES
from safe_po.settings.fields import Options
from safe_po.settings.functions import is_controller, name_of
from safe_po.system.errors import InputError

_DISTINCT = ("env", "env_arg", "max_episode_steps", "constraints", "seed")

Place = str | PathLike[str] | None


@contextmanager
def as_run(
    target: Any, given: Options, out: Place = None, overwrite: bool = False, quiet: bool = False
) -> Iterator[tuple[Run, Options, bool]]:
    """The run, the options that are still to be applied to it, and whether its folder lasts.

    A controller's run is made from the options. With `out`, it is judged and kept there.
    """
    if not is_controller(target):
        if out is not None or given.get("config"):
            raise InputError(
                "--out and --config are only for judging a controller, and you named a run. Leave them out."
            )
        yield target if isinstance(target, Run) else Run(target), given, True
        return
    left = {key: given.get(key) for key in ("workers", "plant")}
    if out is not None:
        yield judge_controller(target, given, "auto", out, overwrite, quiet)[0], left, True
        return
    with TemporaryDirectory() as folder:
        yield _unjudged(target, given, folder), left, False


def judge_controller(
    controller: Any,
    given: Options,
    episodes: int | str,
    out: Place,
    overwrite: bool,
    quiet: bool,
    trace: Path | None = None,
) -> tuple[Run, Evaluation]:
    """`out` changes only once the controller has been judged."""
    plan = plan_controller(
        controller, given | {"out": out, "overwrite": overwrite, "eval_episodes": episodes}
    )
    with closing(RunWriter(plan.out, plan.config(), plan.existing)) as writer, TemporaryDirectory() as folder:
        writer.claim()
        with closing(RunWriter(Path(folder), plan.config(), "refuse")) as draft:
            draft.record_controller(plan.policy_bytes())
        most = episodes if isinstance(episodes, int) else MAX_EVAL_EPISODES
        replay = plan_replay(
            replace(plan, out=Path(folder)).open_run(), False, {"workers": given.get("workers")}, most
        )
        scorecard = Scorecard.of(replay.problem, {}, plan.run.seed, True, episodes, replay.num_envs)
        result = judge(replay, scorecard, False, quiet, trace)
        writer.record_controller(plan.policy_bytes())
        writer.record_evaluations([replace(result, mode="stochastic"), result], 0)  # it has only one mode
    return plan.open_run(), result


def beside(places: Sequence[str], controllers: Sequence[str], report: Path) -> list[Path]:
    """For a report, judge controllers on the episodes of each problem and seed that `places` hold."""
    runs = [Run(found.parent) for place in places for found in sorted(Path(place).rglob(files.POLICY))]
    distinct = {
        json.dumps([run.config.get(key) for key in _DISTINCT]): run for run in runs if not run._is_controller
    }
    if not distinct:
        raise InputError(
            "A controller is judged on the problem of a run, and no run was found. Name one too."
        )
    folders = []
    for place, (controller, run) in enumerate(product(controllers, distinct.values()), start=1):
        folders.append(report / "controllers" / f"{place}-{name_of(controller)}")
        judge_controller(controller, {"config": run.path}, "auto", folders[-1], overwrite=True, quiet=False)
    return folders


def _unjudged(controller: Any, given: Options, folder: str) -> Run:
    plan = plan_controller(controller, given | {"out": folder})
    with closing(RunWriter(plan.out, plan.config(), "refuse")) as writer:
        writer.record_controller(plan.policy_bytes())
    return plan.open_run()
