"""A user's options as they arrive: flags or keywords, over a settings file."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.choice import AlgorithmChoice, choose_algorithm
from safe_po.settings.common import LearningSettings, RunSettings
from safe_po.settings.constraints import CONSTRAINT_KEYS, as_list
from safe_po.settings.fields import checked, field_names, flag, textbook_values
from safe_po.system import paths
from safe_po.system.errors import InputError, SafePOWarning, suggest
from safe_po.system.references import is_reference, reference_to

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1_000_000
# A run whose config.json lacks one of these settings ran with this value, whatever the default is.
WHEN_UNSTATED = {"final_log_std": None, "early_margins": 1.0}

# In config.json, but no settings.
_RECORDS = {"format_version", "algo_name", "algo_settings", "env_name", "provider", "files", "versions"}
_OF_COMMANDS = {"help", "command", "config", "callback", "seeds", "dry_run", "name"}

_PLAIN_OPTIONS = (
    "algo",
    "env",
    "env_arg",
    "metric",
    "network",
    "scaling",
    "init",
    "out",
    "overwrite",
    "resume",
    "ray",
    "quiet",
    "debug",
)

Options = dict[str, Any]


class Layers(NamedTuple):
    algo: AlgorithmChoice
    options: list[Options]  # checked for that algorithm, weakest first
    file_hashes: dict[str, str]  # of a run that is being replayed


def option_layers(given: Options, beneath: Options | None = None) -> Layers:
    """`beneath` is the config.json of a run that is being continued."""
    given = {key: value for key, value in given.items() if value is not None}
    in_file = settings_file(given)
    given.pop("config", None)
    algo = choose_algorithm({**(beneath or {}), **in_file, **given}.get("algo"))
    require_free_names(algo)
    known, layers = option_names(algo.settings), []
    for layer in (beneath or {}, in_file, given):
        if "format_version" in layer and layer is not given:
            of_algorithms = {key for cls in ALGORITHMS.values() for key in field_names(cls)}
            left_out = _RECORDS | (of_algorithms | set(layer.get("algo_settings", ()))) - set(known)
            layer = {key: value for key, value in (WHEN_UNSTATED | layer).items() if key not in left_out}
        for key in layer:
            if key not in known:
                raise unknown_option(key, algo)
        textbook = checked("--textbook", bool, layer.get("textbook", False))
        published = textbook_values(LearningSettings) | textbook_values(algo.settings)
        layers.append(published | layer if textbook and not beneath else layer)
    return Layers(algo, layers, in_file.get("files", {}))


def settings_file(given: Options) -> Options:
    """What the file that `given` names as its `config` holds."""
    named = given.get("config")
    return {} if named is None else read_settings(paths.here(checked("--config", Path, named)))


def option_names(*algorithm_settings: type[Any]) -> list[str]:
    classes = RunSettings, LearningSettings, *algorithm_settings
    return [*_PLAIN_OPTIONS, *CONSTRAINT_KEYS, *(name for cls in classes for name in field_names(cls))]


def require_free_names(algo: AlgorithmChoice) -> None:
    for name in set(field_names(algo.settings)) & {*option_names(), *_RECORDS, *_OF_COMMANDS}:
        raise InputError(f"{algo.name} has a setting {name!r}, a name that safe_po uses itself. Rename it.")


def unknown_option(key: str, algo: AlgorithmChoice) -> InputError:
    owners = [name for name, settings in ALGORITHMS.items() if key in field_names(settings)]
    if owners:
        return InputError(
            f"{flag(key)} is a setting of {', '.join(owners)}, not of {algo.name}. Leave it out."
        )
    hint = suggest(key, option_names(algo.settings)) or " `safe-po train --help` lists them."
    return InputError(f"There is no setting {key!r}.{hint}")


def read_settings(path: Path) -> Options:
    """A TOML file, or a run's config.json."""
    is_json = path.suffix.lower() == ".json"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the {MAX_FILE_BYTES:,} bytes that a settings file may have.")
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text) if is_json else tomllib.loads(text)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Name a TOML file or a config.json."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold settings by name.")
    settings = {key.lower().replace("-", "_"): value for key, value in content.items()}
    if len(settings) < len(content):
        raise InputError(f"{path} gives one setting twice, in different spellings. Keep one.")
    require_format(path, settings.get("format_version", FORMAT_VERSION))
    return settings


def require_format(path: Path, version: Any) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version!r}, and this safe_po reads version {FORMAT_VERSION}. "
            "Upgrade safe_po, or restore the file if it was edited."
        )


def env_arguments(layers: list[Options]) -> dict[str, Any]:
    """Merge each layer's `env_arg`, a mapping or KEY=VALUE texts. Another `env` drops those before it."""
    arguments: dict[str, Any] = {}
    env = None
    for layer in layers:
        if arguments and env is not None and not same_environment(layer.get("env", env), env):
            message = f"The arguments {arguments} were for another environment, and are left out."
            warnings.warn(message, SafePOWarning, stacklevel=1)
            arguments = {}
        env = layer.get("env", env)
        given = layer.get("env_arg")
        arguments.update(given if isinstance(given, Mapping) else map(env_argument, as_list(given)))
    try:
        # Through JSON now, so that training sees exactly what a later evaluation will.
        return json.loads(json.dumps(arguments))
    except TypeError as error:
        raise InputError(
            f"A run cannot store these environment arguments: {error}. Use plain values, or a factory."
        ) from error


def same_environment(first: Any, second: Any) -> bool:
    """True of a factory however it is reached, and of a task with or without its namespace."""
    (first_module, first_name), (second_module, second_name) = map(_module_and_name, (first, second))
    return first_name == second_name and (
        first_module == second_module or not (first_module and second_module)
    )


def _module_and_name(env: Any) -> tuple[str, str]:
    reference = env if isinstance(env, str) else reference_to(env)
    if reference is None:
        return "", getattr(env, "__name__", type(getattr(env, "unwrapped", env)).__name__)
    if not is_reference(reference):
        return "", re.split("[:/]", reference)[-1]
    source, _, name = reference.rpartition(":")
    return re.split(r"[./\\]", source.removesuffix(".py"))[-1], name


def env_argument(item: Any) -> tuple[str, Any]:
    key, equals, text = str(item).partition("=")
    if not (key and equals):
        raise InputError(f"--env-arg takes KEY=VALUE, not {item!r}.")
    for parse in (json.loads, ast.literal_eval):  # true and True, null and None
        with suppress(ValueError, SyntaxError):
            return key, parse(text)
    return key, text
