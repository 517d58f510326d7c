"""A compiled C file as an actor, so that the file itself can be judged."""

import ctypes
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from safe_po.api.c_source import CSource
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous, Unchanged
from safe_po.system.errors import SafePOError

_COMPILERS = ("cc", "gcc", "clang")
_FLAGS = ("-std=c99", "-Wall", "-pedantic", "-O2", "-shared", "-fPIC")


def compiled_actor(source: CSource) -> Actor | None:
    """None if there is no C compiler. It plays deterministically alone."""
    if (compiler := next(filter(None, map(shutil.which, _COMPILERS)), None)) is None:
        return None
    with TemporaryDirectory() as folder:
        code, library = Path(folder, f"{source.name}.c"), Path(folder, "policy.so")
        code.write_text(source.source(), encoding="ascii")
        code.with_suffix(".h").write_text(source.header({}), encoding="ascii")
        done = subprocess.run(
            [compiler, *_FLAGS, code, "-o", library, "-lm"], capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise SafePOError(
                f"{compiler} cannot compile the file: {done.stderr.strip():.500} Check that it works."
            )
        policy = source.actor
        own: dict[str, Any] = vars(policy) | {"head": Unchanged(policy.head.layout, policy.head.dimensions)}
        return _Compiled(**own, source=source, library=library.read_bytes())


@dataclass(frozen=True)
class _Compiled(Actor):
    source: CSource = field(kw_only=True)
    library: bytes = field(kw_only=True)

    def step(
        self,
        obs: Array,
        state: Array,
        costs: Array,
        noise: Array | None,
        places: Any,
        count: int,
        masks: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        dtype = self.source.dtype
        kind = dtype if isinstance(self.source.actor.head, Continuous) else np.intc
        after, actions = state.astype(dtype), np.zeros((len(obs), *self.head.layout.shape), kind)
        allowed = np.ones((len(obs), self.head.layout.size)) if masks is None else masks
        given = [after, self.source.raw(obs), *[costs.astype(dtype)] * bool(self.memory.spent)]
        given += [allowed.astype(np.uint8)] * self.masked
        arrays = [*map(np.ascontiguousarray, given), actions]
        starts = [(each.ctypes.data, each.nbytes // len(obs)) for each in arrays]
        for row in range(len(obs)):
            self._act(*(ctypes.c_void_p(start + row * size) for start, size in starts))
        return obs, actions, arrays[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))

    @cached_property
    def _act(self) -> Any:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            (path := Path(folder, "policy.so")).write_bytes(self.library)
            return ctypes.CDLL(str(path))[f"{self.source.name}_act"]
