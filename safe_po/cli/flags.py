"""Flags that several commands take. With `many`, a flag takes a sweep's list of values."""

import argparse
import dataclasses
import json
from typing import Any, Literal, get_args, get_origin

from safe_po.settings.constraints import PER_COST_OPTIONS, as_list
from safe_po.settings.fields import flag


def add_best(parser: argparse.ArgumentParser) -> None:
    text = "the best policy whose batch was inside every limit"
    parser.add_argument("--best", action="store_true", help=text)


def add_debug(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")


def add_quiet_and_debug(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_debug(parser)


def add_ray(group: Any, work: str) -> None:
    text = f"{work} on a Ray cluster: HOST:PORT, ray://HOST:PORT or auto"
    group.add_argument("--ray", metavar="ADDRESS", help=text)


def add_metric(group: Any, many: bool = False) -> None:
    text = "report each episode's last info[KEY]; also sum:KEY and max:KEY"
    group.add_argument("--metric", metavar="KEY", help=text, **_repeated(many))


def add_vary(group: Any, text: str) -> None:
    text += ". NAME is an argument of the factory, or obs_noise, action_delay, mass, friction or motor"
    group.add_argument("--vary", metavar="NAME=LOW:HIGH|A,B,C", help=text, **_repeated(many=True))


def add_network(group: Any, many: bool = False) -> None:
    text = "your own torch module for the policy"
    group.add_argument("--network", metavar="FILE.py:NAME", help=text, **one_or_many(many))


def add_shield(group: Any, many: bool = False) -> None:
    text = "a function of (obs, action) that gives the action to apply, or none"
    group.add_argument("--shield", metavar="FILE.py:NAME", help=text, **one_or_many(many))


def add_problem(parser: argparse.ArgumentParser, per_cost: list[str], many: bool = False) -> Any:
    add_quiet_and_debug(parser)
    group = parser.add_argument_group("environment and constraints")
    text = "a task (see `safe-po list`), a Gymnasium id, or a factory as file.py:make_env"
    group.add_argument("--env", help=text, **one_or_many(many))
    group.add_argument("--env-arg", metavar="KEY=VALUE", help="passed to the environment", **_repeated(many))
    text = "file.py:function, package.module:function or info:KEY; repeat for more"
    group.add_argument("--cost", help=text, **_repeated(many))
    add_per_cost(group, per_cost, many)
    add_shield(group, many)
    return group


def add_per_cost(group: Any, names: list[str], many: bool = False) -> None:
    for name in names:
        option = PER_COST_OPTIONS[name]
        group.add_argument(
            flag(name), metavar=f"[NAME=]{option.metavar}", help=option.help, **_repeated(many)
        )


def add_setting(group: Any, field: dataclasses.Field[Any], many: bool = False) -> None:
    default, text = field.default, field.metadata.get("help", "")
    options: dict[str, Any] = {"metavar": "X" if isinstance(default, float) else "N"}
    if isinstance(default, bool) and many:
        group.add_argument(
            flag(f"no_{field.name}"), dest=field.name, action="store_false", help=argparse.SUPPRESS
        )
        options = {"metavar": "true|false", "nargs": "*", "action": _Switches}
    elif isinstance(default, bool):
        options = {"action": argparse.BooleanOptionalAction}
    elif get_origin(field.type) is Literal:
        options = {"metavar": "|".join(map(str, get_args(field.type)))}
    elif isinstance(default, str) and default != "auto":
        options = {"metavar": "TEXT"}
    elif isinstance(default, tuple):
        options |= {"nargs": "+", "action": "append" if many else "store"}
        default = " ".join(map(str, default))
    if default is not False and default != "" and "(default" not in text:
        text += f" (default: {default})"
    options |= {"dest": field.name, "help": text.replace("%", "%%").strip()}
    group.add_argument(flag(field.name), **one_or_many(many) | options)


def add_list(group: Any, field: dataclasses.Field[Any], metavar: str) -> None:
    """Its values hold together, in a sweep too."""
    group.add_argument(flag(field.name), metavar=metavar, help=field.metadata["help"], **_repeated(many=True))


class _Switches(argparse.Action):
    """On if it stands alone, as for `train`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, [*as_list(getattr(namespace, self.dest, None)), *(values or [True])])


def one_or_many(many: bool) -> dict[str, Any]:
    return _repeated(many) if many else {}


def _repeated(many: bool) -> dict[str, Any]:
    return {"action": "extend", "nargs": "+"} if many else {"action": "append"}


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it is not valid JSON: {error}") from None
