"""From the option `scaling` to a fixed scaling of the policy's observations, or to none for a running one."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from safe_po.environments.probe import EnvFacts
from safe_po.ops import Array
from safe_po.policies.heads import is_bound
from safe_po.policies.layout import Group, Layout, Numbers, as_array
from safe_po.policies.scaling import Moments, Scaling
from safe_po.system import paths
from safe_po.system.errors import InputError, suggest

MAX_FILE_BYTES = 1_000_000_000
_MODES = ("running", "ranges", "none")


class ScalingChoice(NamedTuple):
    fixed: Scaling | None
    stored: str | dict[str, list[float]]  # the option as config.json replays it


def choose_scaling(given: Any, facts: EnvFacts) -> ScalingChoice:
    layout = facts.observations
    if isinstance(given, str) and (mode := given.lower()) in _MODES:
        if mode == "running":
            return ScalingChoice(None, mode)
        return ScalingChoice(
            _by_ranges(*facts.ranges) if mode == "ranges" else Scaling.identity(layout.size), mode
        )
    if isinstance(given, Mapping) and set(given) == {"low", "high"}:
        fixed = _by_ranges(*(_features(given, key, layout.size) for key in ("low", "high")))
    elif isinstance(given, Mapping) and set(given) == {"mean", "std"}:
        fixed = Scaling(*(_features(given, key, layout.size) for key in ("mean", "std")))
        if not (np.isfinite((fixed.mean, fixed.std)).all() and (fixed.std > 0).all()):
            raise InputError("--scaling needs a finite mean and a positive std for each feature.")
    else:
        fixed = _by_sample(_read(given) if isinstance(given, str | PathLike) else given, layout)
    return ScalingChoice(fixed, {"mean": fixed.mean.tolist(), "std": fixed.std.tolist()})


def _by_ranges(low: Array, high: Array) -> Scaling:
    unknown = np.flatnonzero(~(is_bound(low) & is_bound(high) & (low <= high)))
    if len(unknown):
        raise InputError(
            f"--scaling by ranges needs finite bounds, low before high, and these features lack them: "
            f"{np.array2string(unknown, threshold=12)}. Bound the observation_space, or give "
            "scaling = {low = […], high = […]} in a settings file or as a dict in Python."
        )
    return Scaling((high + low) / 2, np.where(high > low, (high - low) / 2, 1.0))


def _features(given: Mapping[str, Any], key: str, size: int) -> Array:
    values = as_array(given[key], f"option --scaling's {key}").astype(np.float64).ravel()
    if values.size not in (1, size):
        raise InputError(
            f"--scaling has {values.size} values of {key}. Give one, or one per feature: {size}."
        )
    return np.resize(values, size)


def _by_sample(sample: Any, layout: Layout) -> Scaling:
    remedy = "Give --scaling two or more finite observations, or low and high, or mean and std."
    if isinstance(sample, tuple) and not isinstance(layout, Group):
        raise InputError("--scaling is a tuple, which could mean several things. Give a dict, or an array.")
    if isinstance(sample, np.ndarray) and sample.shape[1:] == (layout.size,):  # flattened already
        layout = Numbers(shape=(layout.size,), dtype="float64")
    try:
        batch = layout.batch_shape(sample)
        rows = layout.encode(sample, batch)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    if not batch or len(rows) < 2 or not np.isfinite(rows).all():
        raise InputError(remedy)
    return Scaling.of(Moments.of(rows))


def _read(name: str | PathLike[str]) -> Array:
    path = paths.here(Path(name))
    if path.suffix.lower() != ".npy":
        raise InputError(
            f"--scaling cannot be {str(name)!r}.{suggest(str(name), _MODES)} "
            f"Choose from {', '.join(_MODES)}, "
            "or name a .npy file of observations, as numpy.save writes it."
        )
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            # Mapped, so that a header cannot claim more memory than the file has.
            return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Write an array of numbers with numpy.save."
        ) from error
    raise InputError(
        f"{path} is over the {MAX_FILE_BYTES:,} bytes that it may have. Keep fewer observations."
    )
