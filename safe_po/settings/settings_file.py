"""Settings files: TOML, or a run's config.json."""

import json
import tomllib
from pathlib import Path
from typing import Any

from safe_po.settings.fields import Options
from safe_po.settings.relocation import relocated
from safe_po.settings.upgrade import upgraded
from safe_po.system.errors import InputError

FORMAT_VERSION = 3  # settings/upgrade.py brings the files of earlier versions up to it
MAX_FILE_BYTES = 1_000_000


def read_settings(path: Path) -> Options:
    """A TOML file, or a run's config.json in today's terms."""
    settings = read_as_written(path)
    return (
        upgraded("config", settings, settings["format_version"]) if "format_version" in settings else settings
    )


def read_as_written(path: Path) -> Options:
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


def require_format(path: Path, version: Any) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version!r}, and this safe_po reads up to {FORMAT_VERSION}. "
            "Upgrade safe_po, or restore the file if it was edited."
        )
