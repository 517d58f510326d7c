"""Which runs pool, and what each pool is called."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from safe_po.report.records import OURS, Record, printable
from safe_po.report.summary import Skipped
from safe_po.report.text import shortened
from safe_po.settings.algorithms import DEFAULTS
from safe_po.settings.common import SIZED
from safe_po.settings.ranges import read_ranges
from safe_po.settings.rules import OVERRULED_BY

T = TypeVar("T")

_MOST_IN_A_LABEL = 3
_LONGEST_VALUE = 28
_SAID_FIRST = ("out of date", "label", "vary", "textbook", "presets")


def identity(*parts: Any) -> str:
    """Equal for equal settings, 1 and 1.0 included."""
    return json.dumps(json.loads(json.dumps(parts), parse_int=float), sort_keys=True)


def split(items: Iterable[T], key: Callable[[T], str]) -> list[list[T]]:
    parts: dict[str, list[T]] = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())


def pool(records: Sequence[Record]) -> tuple[list[list[Record]], list[Skipped]]:
    """Each pool in order of seed. A seed counts once, since a repeat of it is no new evidence."""
    pools, repeats = [], []
    for alike in split(records, lambda r: identity(r.env, r.library, r.algo, r.task, r.limits, r.settings)):
        by_seed: dict[int, Record] = {}
        for record in alike:
            if (first := by_seed.setdefault(record.seed, record)) is not record:
                reason = f"It repeats the settings and the seed of {printable(first.path)}."
                repeats.append(Skipped(path=printable(record.path), reason=reason))
        pools.append([by_seed[seed] for seed in sorted(by_seed)])
    return sorted(pools, key=lambda runs: (runs[0].env, runs[0].library != OURS, runs[0].algo)), repeats


def differences(firsts: Sequence[Record]) -> list[dict[str, Any]]:
    """For one record of each pool on an environment, what tells it from the others of its library."""
    found: dict[int, dict[str, Any]] = {}
    for library in split(firsts, lambda record: record.library):
        problems = _varying([record.task | record.limits for record in library])
        if "provider" in problems:  # which says the rest
            problems = [key for key in problems if key not in ("env", "mujoco version", "gymnasium version")]
        settings = [
            key
            for key in _varying([record.settings for record in library])
            if not all(_is_default(record, key) for record in library if key in record.settings)
        ]
        # Rules mostly differ because a setting was given, which then says so itself.
        others = (identity(r.algo, r.task, r.limits, r.settings | {"adapt": None}) for r in library)
        if len(set(others)) == len(library):
            settings = [key for key in settings if key != "adapt"]
        keys = [*problems, *settings, "out of date", *["label"] * any(map(_label, library))]
        keys.sort(key=lambda key: key not in _SAID_FIRST)
        for record in library:
            values = record.task | record.limits | record.settings
            found[id(record)] = {key: values[key] for key in keys if key in values}
    return [found[id(record)] for record in firsts]


def labels(firsts: Sequence[Record], differing: Sequence[dict[str, Any]]) -> list[str]:
    names, seen = [], Counter[str]()
    tallies = Counter(identity(key, value) for differs in differing for key, value in differs.items())
    for record, differs in zip(firsts, differing, strict=True):
        if _label(record) and tallies[identity("label", _label(record))] == 1:  # then it says enough
            differs = {key: value for key, value in differs.items() if key in ("out of date", "label")}
        if len(differs) > _MOST_IN_A_LABEL:  # then its rarest values say most
            rarity = {
                key: (key not in _SAID_FIRST, tallies[identity(key, value)]) for key, value in differs.items()
            }
            differs = {key: differs[key] for key in sorted(differs, key=rarity.__getitem__)}
        parts = [text for key, value in differs.items() if (text := _setting(key, value))]
        parts = parts[:_MOST_IN_A_LABEL] + ["…"] * (len(parts) > _MOST_IN_A_LABEL)
        name = record.algo if record.library == OURS else f"{record.library} {record.algo}"
        name += f" ({', '.join(parts)})" if parts else ""
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def methods(firsts: Sequence[Record]) -> list[str]:
    """For one record of each pool, a name that holds across tasks and limits.

    It has the algorithm, and the fewest settings that tell its runs apart wherever they share an environment.
    """
    names: dict[int, str] = {}
    for of_algo in split(firsts, lambda record: identity(record.library, record.algo)):
        by_env = split(of_algo, lambda record: record.env)
        keys = list(dict.fromkeys(key for on_env in by_env for key in _varying([r.settings for r in on_env])))
        keys += ["out of date"] * any("out of date" in record.settings for record in of_algo)
        for key in sorted(
            keys, key=lambda key: (key not in (*SIZED, "adapt"), key in _SAID_FIRST, "." not in key)
        ):
            fewer = [other for other in keys if other != key]
            if all(len(_by_settings(on_env, fewer)) == len(_by_settings(on_env, keys)) for on_env in by_env):
                keys = fewer
        keys = ["label", *keys] if any(map(_label, of_algo)) else keys
        kinds = _by_settings(of_algo, keys)
        told = [{key: alike[0].settings[key] for key in keys if key in alike[0].settings} for alike in kinds]
        for alike, name in zip(kinds, labels([alike[0] for alike in kinds], told), strict=True):
            names |= dict.fromkeys(map(id, alike), name)
    return [names[id(record)] for record in firsts]


def _label(record: Record) -> str:
    """It names a run even where nothing else would be confused with it."""
    return str(record.settings.get("label") or "")


def _by_settings(records: Sequence[Record], keys: Sequence[str]) -> list[list[Record]]:
    return split(records, lambda record: identity([record.settings.get(key) for key in keys]))


def describe(values: dict[str, Any]) -> str:
    return ", ".join(text for key, value in values.items() if (text := _setting(key, value, None)))


def _is_default(record: Record, key: str) -> bool:
    """Where algorithms differ by their own defaults alone, their names say so already."""
    # A user's algorithm mostly inherits its settings from those that CPO has.
    defaults = DEFAULTS.get(record.algo, DEFAULTS["cpo"]) if record.library == OURS else {}
    return key in defaults and record.settings[key] in (defaults[key], "auto")


def _varying(tables: Sequence[dict[str, Any]]) -> list[str]:
    """The keys whose values differ. A constraint that some lack shows by its limit alone."""
    keys = dict.fromkeys(key for table in tables for key in table)
    varying = []
    for key in keys:
        by_absence = key.startswith(("limit.", "env_arg."))
        values = {identity(key in table, table.get(key)) for table in tables if by_absence or key in table}
        if len(values) > 1:
            varying.append(key)
    return varying


def _setting(key: str, value: Any, longest: int | None = _LONGEST_VALUE) -> str:
    name = key.removesuffix(".cost") if key.startswith(("limit.", "chance.", "tail.")) else key
    name = name.removeprefix("env_arg.")
    if (
        (
            key in ("textbook", "stopped at", "shield", "init", "data", "vary", "label")
            or key.startswith(("chance.", "tail."))
        )
        and not value
    ) or (key == "presets" and value):
        return ""
    if key == "vary":
        return printable(shortened(f"vary {'; '.join(map(str, read_ranges(value)))}", 2 * (longest or 1000)))
    if key == "adapt" and isinstance(value, list) and len(value) > len(OVERRULED_BY) / 2:
        left_out = [rule for rule in OVERRULED_BY if rule not in value]
        return f"without {'+'.join(left_out)}" if left_out else ""
    if key in ("observe", "critic_info", "adapt") and isinstance(value, list):
        value = "+".join(map(str, value)) or None
    if isinstance(value, bool):
        return printable(name if value else f"no {name}")
    text = f"{value:.12g}" if isinstance(value, float) else "none" if value is None else str(value)
    text = shortened(text, longest or len(text))
    return printable(text if key == "label" else f"{name}={text}")
