"""Settings files: TOML, or a run's config.json."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safe_po.settings.fields import Options
from safe_po.settings.relocation import relocated
from safe_po.system.errors import InputError

FORMAT_VERSION = 3  # a file of an earlier version lacks some keys, and reads as it is
MAX_FILE_BYTES = 1_000_000
# A run whose config.json lacks one of these settings ran with this value, whatever the default is.
WHEN_UNSTATED: Options = {"final_log_std": None, "early_margins": 1.0}
WHEN_UNSTATED |= {
    "action_repeat": 1,
    "history": 1,
    "observe": [],
    "critic_info": [],
    "adapt": [],
    "hurry": False,
    "action_masks": False,
    "shield": None,
    "track": [],
}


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
    return relocated(settings, path.parent) if "format_version" in settings else settings


def stored_setting(config: Mapping[str, Any], key: str) -> Any:
    """One of `WHEN_UNSTATED`, from a config.json in which the key may be a user's algorithm's."""
    return (
        WHEN_UNSTATED[key] if key in config.get("algo_settings", ()) else config.get(key, WHEN_UNSTATED[key])
    )


def require_format(path: Path, version: Any) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version!r}, and this safe_po reads up to {FORMAT_VERSION}. "
            "Upgrade safe_po, or restore the file if it was edited."
        )
