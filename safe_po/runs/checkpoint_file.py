"""The checkpoint's format: nested state as JSON, with its arrays beside it in one safetensors file."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from safe_po.ops import Array
from safe_po.runs import files
from safe_po.runs.replay_file import Appended, ReplayFile
from safe_po.settings.settings_file import FORMAT_VERSION
from safe_po.settings.upgrade import upgraded
from safe_po.system.errors import InputError

_BEST_POLICY, _APPENDED = "best_policy", "appended"


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    steps: int
    rows: dict[str, int]  # that each log had, below its header
    best_policy: bytes  # the file as it was, or nothing
    tree: Any
    arrays: dict[str, Array]
    version: int = FORMAT_VERSION
    appended: Sequence[dict[str, Array]] = ()  # what belongs in the replay file

    @classmethod
    def of(
        cls, state: Mapping[str, Any], steps: int, rows: Mapping[str, int], best_policy: bytes
    ) -> "Checkpoint":
        arrays: dict[str, Any] = {}
        tree, appended = _pack(state, arrays), arrays.pop(_APPENDED, ())
        return cls(
            steps=steps, rows=dict(rows), best_policy=best_policy, tree=tree, arrays=arrays, appended=appended
        )

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with files.reading_arrays(path) as (about, arrays):
            rows = {name: int(about["rows"][name]) for name in files.LOGS}
            best_policy = arrays.pop(_BEST_POLICY).tobytes()
            return cls(
                steps=int(about["steps"]),
                rows=rows,
                best_policy=best_policy,
                tree=about["state"],
                arrays=arrays,
                version=about["format_version"],
            )

    def state(self, as_tensor: Callable[[Array], Any], replay: ReplayFile | None = None) -> Any:
        def unpack(node: Any) -> Any:
            if not isinstance(node, dict):
                return node
            ((kind, content),) = node.items()
            if kind == _APPENDED:
                return replay.read(content) if replay else None
            if kind == "dict":
                return {unpack(key): unpack(value) for key, value in content}
            if kind in ("list", "tuple"):
                return (list if kind == "list" else tuple)(map(unpack, content))
            array = self.arrays[content].copy()
            return as_tensor(array) if kind == "tensor" else array[()] if kind == "scalar" else array

        return upgraded("checkpoint", unpack(self.tree), self.version)

    def __bytes__(self) -> bytes:
        about = {"format_version": FORMAT_VERSION, "steps": self.steps, "rows": self.rows, "state": self.tree}
        arrays = self.arrays | {_BEST_POLICY: np.frombuffer(self.best_policy, np.uint8)}
        content = save(arrays, metadata={"safe_po": json.dumps(about)})
        if len(content) > files.MAX_ARRAY_BYTES:
            raise InputError(
                f"The checkpoint is over the {files.MAX_ARRAY_BYTES:,} bytes that it may have. "
                "Keep less in the algorithm's state_dict."
            )
        return content


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """Each container is tagged, since JSON has no tuples and only text for keys."""
    if isinstance(value, Appended):
        arrays[_APPENDED] = value
        return {_APPENDED: len(value)}
    if isinstance(value, Mapping):
        return {"dict": [[_pack(key, arrays), _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_pack(item, arrays) for item in value]}
    if hasattr(value, "detach"):
        kind, value = "tensor", value.detach().cpu().numpy()
    elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
    elif value is None or isinstance(value, int | float | str):
        return value
    else:
        raise InputError(
            f"A checkpoint cannot hold the {type(value).__name__} in the algorithm's state_dict. "
            "Return tensors, arrays, numbers and text, in dicts and lists."
        )
    arrays[name := str(len(arrays))] = np.array(value, order="C")
    return {kind: name}
