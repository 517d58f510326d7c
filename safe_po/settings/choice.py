"""What `--algo` names: one of our algorithms, or a user's class."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from typing import Any

from safe_po.settings.algorithms import ALGORITHMS, AUTO, CONSTRAINED, CONTROLLER, SACLagSettings
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.fields import build, fields_of, flag, values_of
from safe_po.settings.groups import SACSettings
from safe_po.system import references
from safe_po.system.errors import InputError, suggest, user_code_error

_OUR_FIELDS = {field for settings in ALGORITHMS.values() for field in fields_of(settings).values()}


@dataclass(frozen=True)
class _NoSettings:
    pass


@dataclass(frozen=True, kw_only=True)
class AlgorithmChoice:
    name: str
    stored: str  # what a run keeps, to find it again
    settings: type[Any]
    constrained: bool
    own: type[Any] | None = None

    @property
    def is_off_policy(self) -> bool:
        return self.own is None and self.settings in (SACLagSettings, SACSettings)

    @property
    def possible_settings(self) -> list[type[Any]]:
        """Until the task is known, `auto` may take those of either kind of learner."""
        return [self.settings, *[SACLagSettings] * (self.stored == AUTO)]

    def build_settings(self, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Any:
        """`defaults` come from presets, which know nothing of a field that a user has declared."""
        ours = set(fields_of(self.settings)).difference(own_settings(self.settings))
        try:
            settings = build(self.settings, {**{key: defaults[key] for key in ours & set(defaults)}, **given})
        except InputError:
            raise
        except Exception as error:
            remedy = "Give each field a plain type, such as float"
            raise user_code_error(f"Making the settings of {self.name}", error, remedy) from error
        for name, value in values_of(settings).items():
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                raise InputError(
                    f"A run cannot store {value!r} as {flag(name)}. Use finite numbers, text or lists."
                ) from None
        return settings


def own_settings(settings: type[Any]) -> list[str]:
    """Those that a user has declared, and has not inherited from ours."""
    return [name for name, field in fields_of(settings).items() if field not in _OUR_FIELDS]


def is_own_algorithm(given: Any) -> bool:
    return isinstance(given, type) or (isinstance(given, str) and references.is_reference(given))


def choose_algorithm(given: Any) -> AlgorithmChoice:
    """This imports a user's file."""
    if is_own_algorithm(given):
        return _own(given)
    if given == NOT_STORED:
        raise InputError(
            "That run's algorithm was a class in __main__ or in a function, which a run cannot store. "
            "Pass it again: algo=… in Python, or --algo file.py:Class."
        )
    if given == CONTROLLER:
        raise InputError(
            "That run is a controller's, with no training to go on with or to repeat. Name an --algo."
        )
    choices = f"Choose --algo from: {', '.join(ALGORITHMS)}. Your own is given as file.py:Class."
    name = AUTO if given is None else str(given).lower().replace("_", "-")
    if name not in ALGORITHMS:
        raise InputError(f"There is no algorithm {given!r}.{suggest(name, ALGORITHMS)} {choices}")
    return AlgorithmChoice(name=name, stored=name, settings=ALGORITHMS[name], constrained=name in CONSTRAINED)


def _own(given: Any) -> AlgorithmChoice:
    own = references.load(given, "class") if isinstance(given, str) else given
    if not (isinstance(own, type) and callable(getattr(own, "update", None))):
        raise InputError(
            f"{given} is not an algorithm. Give a class with __init__(policy, settings) and update(batch)."
        )
    name, settings = own.__name__, getattr(own, "Settings", _NoSettings)
    if not (isinstance(settings, type) and "__dataclass_fields__" in vars(settings)):
        raise InputError(f"{name}.Settings must be a dataclass. Put @dataclass(frozen=True) above it.")
    for field in dataclasses.fields(settings):
        if field.default is MISSING:
            raise InputError(f"The setting {field.name!r} of {name} has no plain default. Give it one.")
        if field.name != field.name.lower():
            raise InputError(f"The setting {field.name!r} of {name} has capitals. Write it in lower case.")
    if hasattr(own, "state_dict") != hasattr(own, "load_state_dict"):
        raise InputError(f"{name} has only one of state_dict and load_state_dict. Give it both, or neither.")
    return AlgorithmChoice(
        name=name,
        stored=references.reference_to(given) or NOT_STORED,
        settings=settings,
        constrained=bool(getattr(own, "constrained", True)),
        own=own,
    )
