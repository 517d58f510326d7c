"""Which options there are, by name."""

from typing import Any

from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.choice import AlgorithmChoice
from safe_po.settings.common import LearningSettings, RunSettings, StateSettings
from safe_po.settings.constraints import CONSTRAINT_KEYS
from safe_po.settings.fields import field_names, flag
from safe_po.settings.rules import RuleSettings
from safe_po.settings.upgrade import UPGRADED
from safe_po.system.errors import InputError, suggest

CONTROLLER_RESULT = "init.result"  # with a dot, which no user's setting can have
# In config.json, but no settings.
RECORDS = {
    "format_version",
    "algo_name",
    "algo_settings",
    "env_name",
    "provider",
    "files",
    "versions",
    "sources",
    "earlier_code",
    UPGRADED,
    CONTROLLER_RESULT,
}
_OF_COMMANDS = {"help", "command", "config", "callback", "seeds", "dry_run", "name"}

_PLAIN_OPTIONS = (
    "algo",
    "env",
    "env_arg",
    "metric",
    "network",
    "shield",
    "scaling",
    "init",
    "data",
    "vary",
    "out",
    "overwrite",
    "resume",
    "ray",
    "quiet",
    "debug",
)


def option_names(*algorithm_settings: type[Any]) -> list[str]:
    classes = RunSettings, LearningSettings, StateSettings, RuleSettings, *algorithm_settings
    return [*_PLAIN_OPTIONS, *CONSTRAINT_KEYS, *(name for cls in classes for name in field_names(cls))]


def require_free_names(algo: AlgorithmChoice) -> None:
    taken = {*option_names(), *RECORDS, *_OF_COMMANDS}
    for name in set(field_names(algo.settings)) & taken:
        raise InputError(f"{algo.name} has a setting {name!r}, a name that safe_po uses itself. Rename it.")


def unknown_option(key: str, algo: AlgorithmChoice) -> InputError:
    owners = [name for name, settings in ALGORITHMS.items() if key in field_names(settings)]
    if owners:
        return InputError(
            f"{flag(key)} is a setting of {', '.join(owners)}, not of {algo.name}. Leave it out."
        )
    hint = suggest(key, option_names(algo.settings)) or " `safe-po train --help-all` lists them."
    return InputError(f"There is no setting {key!r}.{hint} CHANGELOG.md has those that were removed.")
