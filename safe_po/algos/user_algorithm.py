"""A user's algorithm, with its errors placed in its file and its diagnostics made fit for the log."""

import math
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.protocol import State
from safe_po.system.errors import InputError, SafePOError, SafePOWarning, user_code_error

_OUR_COLUMNS = re.compile(
    r"(iteration|steps|seconds|return|length|episodes|diverged|kl|entropy|explained_variance)$"
    r"|(cost(_std|_undiscounted)?|limit|violation_rate|metric|(realised|predicted)_change|explained_variance)\.",
    re.IGNORECASE,
)


class UserAlgorithm:
    def __init__(self, kind: type[Any], policy: nn.Module, settings: Any) -> None:
        self._name = kind.__name__
        self._policy = policy
        self._columns: list[str] | None = None
        self._inner = self._call("__init__(policy, settings)", 0, kind, policy, settings)

    def update(self, batch: Batch) -> dict[str, float]:
        seed = int(batch.rng.spawn(1)[0].integers(2**63))
        given = self._call("update(batch)", seed, self._inner.update, batch)
        metrics = self._checked({} if given is None else given)
        if self._columns is None:
            self._columns = list(metrics)
        for late in metrics.keys() - self._columns:
            message = f"{self._name}'s first update gave no {late!r}, so the log has no column for it."
            warnings.warn(f"{message} Return it each time, as NaN if need be.", SafePOWarning, stacklevel=1)
        return {column: metrics.get(column, math.nan) for column in self._columns}

    def state_dict(self) -> State:
        state = self._call("state_dict()", 0, getattr(self._inner, "state_dict", dict))
        return {"columns": self._columns, "own": state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._columns = state["columns"]
        if hasattr(self._inner, "load_state_dict"):
            self._call("load_state_dict(state)", 0, self._inner.load_state_dict, state["own"])

    def _call(self, signature: str, seed: int, method: Callable[..., Any], *arguments: Any) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                return method(*arguments)
            except SafePOError:
                raise
            except (Exception, SystemExit) as error:
                failure = user_code_error(
                    f"The algorithm {self._name}", error, f"It is called as {signature}"
                )
                if getattr(self._policy, "masked", False):
                    failure.add_note(
                        "Here batch.obs ends with the action masks. --no-action-masks leaves them out."
                    )
                raise failure from error

    def _checked(self, given: Any) -> dict[str, float]:
        try:
            metrics = {
                key: torch.as_tensor(value, dtype=torch.float64).item() for key, value in given.items()
            }
        except (AttributeError, TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{self._name}.update gave {given!r:.200}. Return a dict of single numbers, or nothing."
            ) from None
        for key in metrics:
            if not (isinstance(key, str) and key[:1].isalpha() and key.isprintable()) or _OUR_COLUMNS.match(
                key
            ):
                raise InputError(
                    f"{self._name}.update cannot log {key!r}. Use a name that starts with a letter and is "
                    "none of progress.csv's own columns."
                )
        return metrics
