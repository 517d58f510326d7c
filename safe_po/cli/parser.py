"""Flags, made from the settings dataclasses. Only those given come out, as text for `settings` to check."""

import argparse
import dataclasses
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NoReturn

from safe_po.cli import flags
from safe_po.planning.resolver import Resolver
from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.choice import own_settings
from safe_po.settings.common import LearningSettings, RunSettings, StateSettings
from safe_po.settings.constraints import PER_COST_OPTIONS
from safe_po.settings.fields import field_names, fields_of
from safe_po.settings.names import require_free_names
from safe_po.settings.rules import RuleSettings
from safe_po.system.errors import InputError, suggest
from safe_po.system.version import __version__

_RUN_FIELDS = fields_of(RunSettings)
_RUN_OR_CONTROLLER = "a run's folder, or a controller as file.py:NAME"

Algorithms = dict[str, type[Any]]  # each one's settings, by its name


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # No abbreviations, since a flag added later would change what they mean.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def own_algorithms(argv: Sequence[str]) -> Algorithms:
    """The settings of each user's class that `argv` names, which is imported so that its flags are known."""
    if not argv or argv[0] not in ("train", "sweep"):
        return {}
    parser = _Parser(prog=f"safe-po {argv[0]}", add_help=False)
    parser.add_argument("--algo", **flags.one_or_many(argv[0] == "sweep"))
    parser.add_argument("--config")
    given = vars(parser.parse_known_args(argv[1:])[0])
    choices = Resolver(given).own_algorithms()
    for choice in choices:
        require_free_names(choice)
    return {choice.name: choice.settings for choice in choices}


def parse(argv: Sequence[str], own: Algorithms) -> dict[str, Any]:
    parser = _Parser(
        prog="safe-po", description="Safe reinforcement learning by constrained policy optimisation."
    )
    parser.add_argument("--version", action="version", version=f"safe-po {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    training = partial(commands.add_parser, add_help=False)
    _add_train(training("train", help="train a policy, and say whether it meets its limits"), own)
    _add_check(commands.add_parser("check", help="try an environment and its costs, without training"))
    _add_resume(commands.add_parser("resume", help="continue a run from its checkpoint, or extend it"))
    _add_sweep(training("sweep", help="train many runs on all cores, and compare them"), own)
    _add_eval(commands.add_parser("eval", help="judge a policy or a controller on fresh episodes"))
    _add_stress(commands.add_parser("stress", help="judge a policy or a controller across a range of plants"))
    _add_report(
        commands.add_parser("report", help="compare runs: which kept their limits, and at what return")
    )
    _add_video(commands.add_parser("video", help="film a run's policy, with its costly steps marked"))
    _add_export(commands.add_parser("export", help="write a run's policy as ONNX or C, with its verdict"))
    _add_solve(commands.add_parser("solve", help="a tabular task's exact optimum, and a run's share of it"))
    commands.add_parser("list", help="show the tasks, their limits, and the algorithms")
    _add_setup(commands.add_parser("setup", help="install Safety-Gymnasium, in a Python of its own"))
    options, unknown = parser.parse_known_args(argv)
    if unknown:
        command, word = commands.choices[options.command], unknown[0].partition("=")[0]
        hint = suggest(word, command._option_string_actions)
        raise InputError(f"{command.prog} does not take {word}.{hint} See `{command.prog} --help`.")
    return vars(options)


def _add_train(parser: argparse.ArgumentParser, own: Algorithms) -> None:
    parser.usage = "%(prog)s --env ENV [--algo ALGO] [options]"
    parser.epilog = "A flag beats --config, which beats the task's preset, which beats the default."
    run = _add_training(parser, own or ALGORITHMS, own, many=False)
    run.add_argument("--out", metavar="RUN", help="the run's folder (default: a new one under runs/)")
    run.add_argument(
        "--resume", action="store_true", help="continue a run that --out holds, or else start it"
    )
    run.add_argument("--overwrite", action="store_true", help="replace a run that --out holds")
    flags.add_ray(run, "collect")


def _add_check(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --env ENV [options]"
    parser.epilog = "The exit status is 2 if `train` would refuse the environment."
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags.add_setting(parser, _RUN_FIELDS["max_episode_steps"])
    flags.add_problem(parser, [])


def _add_resume(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [options]"
    parser.add_argument("run", metavar="RUN", help="a folder that training made")
    parser.add_argument("--steps", metavar="N", help="the new total (default: the run's)")
    parser.add_argument(
        "--workers", metavar="N", help="rollout processes (default: the run's, up to the cores)"
    )
    parser.add_argument("--device", metavar="TEXT", help="the learner's torch device (default: the run's)")
    flags.add_ray(parser, "collect")
    flags.add_quiet_and_debug(parser)


def _add_sweep(parser: argparse.ArgumentParser, own: Algorithms) -> None:
    parser.usage = "%(prog)s --algo A... --env E... --seeds S... --out DIR [options]"
    parser.description = (
        "Train every combination, then report. Give any setting several values, as in --limit 10 25 50, "
        "--hidden 64,64 256,256 or --textbook false true. If you run it again, it skips finished runs and "
        "resumes the others."
    )
    run = _add_training(parser, ALGORITHMS | own, own, many=True)
    run.add_argument("--out", metavar="DIR", help="the folder for the runs and the report")
    run.add_argument("--dry-run", action="store_true", help="print a command for each run, and train nothing")
    flags.add_ray(run, "train")


def _add_export(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [options]"
    parser.add_argument("run", metavar="RUN", help="a folder that training made")
    parser.add_argument(
        "--out", metavar="FILE.onnx|FILE.c", help="the model (default: an ONNX file in the run's folder)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a file that --out names")
    parser.add_argument("--float64", action="store_true", help="take and give double precision")
    flags.add_best(parser)
    flags.add_network(parser)
    flags.add_shield(parser)
    flags.add_quiet_and_debug(parser)


def _add_training(
    parser: argparse.ArgumentParser, algorithms: Algorithms, own: Algorithms, many: bool
) -> Any:
    """What `train` and `sweep` share. Returns the group for the run's own flags."""
    of_own = [name for settings in own.values() for name in own_settings(settings)]
    add_help(parser, also=of_own if many else [*of_own, "vary"])
    values = flags.one_or_many(many)
    text = "cpo or another of `safe-po list`, or file.py:Class"
    parser.add_argument("--algo", help=text, **values)
    problem = flags.add_problem(parser, list(PER_COST_OPTIONS), many)
    problem.add_argument(
        "--constraints", metavar="JSON", type=flags.from_json, help="a list of tables, as in a settings file"
    )
    flags.add_metric(problem, many)
    flags.add_vary(problem, "keep the limits on every plant in this range")
    run = parser.add_argument_group("run")
    run.add_argument("--config", metavar="FILE", help="settings in TOML, or a run's config.json")
    for field in _RUN_FIELDS.values():
        if many and field.name == "seed":
            run.add_argument("--seeds", "--seed", metavar="N", help="a run for each (default: 0)", **values)
        elif field.name == "track":
            flags.add_list(run, field, "mlflow|tensorboard|wandb")
        elif many and field.name == "workers":
            run.add_argument("--workers", metavar="N", help="cores for each run (default: 1)")
        else:
            flags.add_setting(run, field, many)
    learning = parser.add_argument_group("learning")
    learning.add_argument(
        "--init",
        metavar="RUN|FILE.py:NAME|LOG",
        help="start from this run's policy, or by imitating this controller or these logged episodes",
        **values,
    )
    text = "logged episodes to learn from beside the live ones: a CSV table or a Minari dataset"
    learning.add_argument("--data", metavar="LOG", help=text, **values)
    flags.add_network(learning, many)
    learning.add_argument(
        "--scaling",
        metavar="MODE",
        type=lambda text: flags.from_json(text) if text.startswith("{") else text,
        help="of observations: running (default), ranges, none, a .npy file of observations, or a JSON table",
        **values,
    )
    for field in dataclasses.fields(LearningSettings):
        flags.add_setting(learning, field, many)
    state = parser.add_argument_group("state")
    for field in dataclasses.fields(StateSettings):
        if metavar := {"observe": "time|spent", "critic_info": "KEY"}.get(field.name):
            flags.add_list(state, field, metavar)
        else:
            flags.add_setting(state, field, many)
    rules = parser.add_argument_group("adapting to the task")
    adapt, hurry = dataclasses.fields(RuleSettings)
    flags.add_list(rules, adapt, "RULE")
    flags.add_setting(rules, hurry, many)
    fields: dict[str, dataclasses.Field[Any]] = {}
    for settings in reversed(algorithms.values()):  # where defaults differ, the first algorithm's is shown
        fields = fields_of(settings) | {
            name: field for name, field in fields.items() if name not in field_names(settings)
        }
    groups: dict[str, Any] = {}
    for field in fields.values():
        owners = ", ".join(name for name, cls in algorithms.items() if field.name in field_names(cls))
        if owners not in groups:
            groups[owners] = parser.add_argument_group(f"for {owners}")
        flags.add_setting(groups[owners], field, many)
    return run


def _add_eval(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any setting that you leave out is taken from the run. Nothing is written without --save."
    parser.add_argument(
        "--episodes", metavar="N", help="how many to play, or auto (default: 100, and auto for a controller)"
    )
    parser.add_argument(
        "--save", action="store_true", help="keep the result in the run, for report and export"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--members", action="store_true", help="show each member of an array, not only the worst"
    )
    parser.add_argument(
        "--trace", metavar="FILE.csv", help="write every step, as the table that --data reads"
    )
    parser.add_argument("--out", metavar="RUN", help="keep a controller's verdict in this folder, as a run")
    parser.add_argument(
        "--config", metavar="RUN", help="judge a controller on this run's problem and episodes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace what --trace or --out names")
    flags.add_setting(parser, _RUN_FIELDS["workers"])
    flags.add_metric(_add_replay(parser, ["limit", "chance", "tail", "discount", "worst"]))


def _add_stress(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN|FILE.py:CONTROLLER --vary NAME=LOW:HIGH [options]"
    parser.epilog = (
        "Any setting that you leave out is taken from the run. After a stop, the same command goes on."
    )
    parser.add_argument("run", metavar="RUN", help=_RUN_OR_CONTROLLER)
    flags.add_vary(parser, "what may differ between plants (default: the range that the run was trained for)")
    parser.add_argument("--plants", metavar="N", help="how many to spread evenly over it (default: 256)")
    parser.add_argument(
        "--seed", metavar="N", help="decides the plants and the episodes (default: the run's)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--out", metavar="RUN", help="keep a controller's results in this folder")
    parser.add_argument("--overwrite", action="store_true", help="replace a run that --out holds")
    for name in ("workers", "max_episode_steps"):
        flags.add_setting(parser, _RUN_FIELDS[name])
    flags.add_ray(parser, "play")
    flags.add_network(parser)
    flags.add_problem(parser, ["limit", "chance", "tail", "discount", "worst"])


def _add_video(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Any setting that you leave out is taken from the run. With no display, MuJoCo needs EGL or OSMesa."
    )
    parser.add_argument("--episodes", metavar="N", help="how many to film (default: 1)")
    parser.add_argument("--out", metavar="FILE.mp4", help="the video (default: one in the run's folder)")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that --out names")
    _add_replay(parser, ["limit", "discount"])


def _add_solve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TASK_OR_RUN", help="a tabular task, or a run on one")
    parser.add_argument("--deterministic", action="store_true", help="value the run's likeliest actions")
    flags.add_best(parser)
    flags.add_network(parser)
    flags.add_per_cost(parser, ["limit", "chance", "tail", "discount"])
    flags.add_debug(parser)


def _add_replay(parser: argparse.ArgumentParser, per_cost: list[str]) -> Any:
    parser.usage = "%(prog)s RUN|FILE.py:CONTROLLER [options]"
    parser.add_argument("run", metavar="RUN", help=_RUN_OR_CONTROLLER)
    parser.add_argument(
        "--episode", metavar="SEED|worst", help="play only this episode of an evaluation again"
    )
    text = "set a parameter that `stress` can vary; repeat for more"
    parser.add_argument("--plant", metavar="NAME=VALUE", action="append", help=text)
    parser.add_argument("--deterministic", action="store_true", help="take the mean action, not a sample")
    flags.add_best(parser)
    parser.add_argument("--seed", metavar="N", help="decides the episodes (default: the run's)")
    flags.add_setting(parser, _RUN_FIELDS["max_episode_steps"])
    flags.add_network(parser)
    return flags.add_problem(parser, per_cost)


def _add_report(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "OmniSafe's and SafePO's run folders are read too. Nothing that a run names is imported, "
    parser.epilog += "unless a controller is given as file.py:NAME. It is then judged on the runs' problems."
    parser.add_argument(
        "runs", nargs="+", metavar="RUN_OR_PARENT", help="runs, folders with runs under them, or controllers"
    )
    parser.add_argument(
        "--out", metavar="DIR", default="report", help="the report's folder (default: report)"
    )
    flags.add_debug(parser)


def _add_setup(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It goes into your user data folder, or into $SAFE_PO_HOME if that is set."
    parser.add_argument(
        "package", choices=["safety-gymnasium"], type=lambda name: name.lower().replace("_", "-")
    )
    parser.add_argument("--python", metavar="PATH", help="a Python 3.10 (default: uv finds or downloads one)")
    flags.add_debug(parser)


_COMMON = (
    *("algo", "env", "env_arg", "cost", "limit", "margin", "steps", "seed", "seeds", "workers"),
    *("config", "out", "resume", "dry_run", "help", "help_all"),
)


def add_help(parser: argparse.ArgumentParser, also: Collection[str]) -> None:
    """`also` names more settings for the short help."""
    shown = partial(_ShortHelp, names=(*_COMMON, *also))
    parser.add_argument("-h", "--help", action=shown, help="show the flags that most runs need")  # type: ignore[arg-type]
    parser.add_argument("--help-all", action="help", help="show every flag")


class _ShortHelp(argparse.Action):
    def __init__(self, names: Collection[str], **options: Any) -> None:
        super().__init__(nargs=0, **options)
        self._names = names

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        by_name = {action.dest: action for action in parser._actions if action.help != argparse.SUPPRESS}
        formatter = parser.formatter_class(prog=parser.prog)
        formatter.add_usage(parser.usage, [], [])
        formatter.add_text(parser.description)
        formatter.start_section("options")
        formatter.add_arguments([by_name[name] for name in self._names if name in by_name])
        formatter.end_section()
        formatter.add_text(parser.epilog)
        print(formatter.format_help(), end="")
        parser.exit()
