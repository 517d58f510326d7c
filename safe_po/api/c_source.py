"""The deterministic policy as C99: the source, its header, and a program that tests them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from safe_po.api.file_player import Situations, rounded_inwards
from safe_po.ops import Array
from safe_po.policies.actor import Actor, Layers
from safe_po.policies.heads import Continuous
from safe_po.policies.layout import Choices, leaves
from safe_po.system.errors import InputError

_TEST_STEPS = 64
_SIZES = {"float32": 4, "float64": 8}


@dataclass(frozen=True)
class CSource:
    actor: Actor
    name: str
    dtype: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", self.name):
            raise InputError(
                f"{self.name!r} cannot name a C function. Name the file with up to 40 letters, digits and "
                "underscores, and begin with a letter."
            )
        if not isinstance(self.actor.network, Layers):
            raise InputError("Only the built-in network can be written as C. Export your own as .onnx.")

    def source(self) -> str:
        return self._render("policy.c")

    def header(self, about: dict[str, Any]) -> str:
        return self._render("policy.h", about=_comment(json.dumps(about, indent=1)))

    def test(self, given: Situations, actions: Array, starts: Array, tolerance: Array) -> str:
        """Of the first steps that were played. `starts` marks each episode's first."""
        steps = slice(_TEST_STEPS)
        columns = {"obs": self.raw(given.obs), "costs": given.costs, "masks": given.masks, "starts": starts}
        columns |= {"actions": actions.reshape(len(actions), -1)}
        kept = {key: None if rows is None else rows[steps] for key, rows in columns.items()}
        return self._render("policy_test.c", **kept, tolerance=tolerance)

    def raw(self, flat: Array) -> Array:
        """Observations as the function takes them: a choice is its number, and not one-hot."""
        parts = []
        for _, leaf in leaves(self.actor.observations):
            own, flat = np.split(flat, [leaf.size], axis=1)
            parts.append(
                leaf.values(leaf.largest(own)).reshape(len(own), -1) if isinstance(leaf, Choices) else own
            )
        return np.hstack(parts).astype(self.dtype)

    @property
    def footprint(self) -> dict[str, int]:
        """Bytes of constants, bytes of state and of arrays on the stack, and the work of one step."""
        sizes, size = self._sizes(), _SIZES[self.dtype]
        weights, units = (
            sum(weight.size for weight, _ in self._layers),
            sum(len(bias) for _, bias in self._layers),
        )
        others = sizes["inputs"] + sizes["actions"] * isinstance(self.actor.head, Continuous)
        return {
            "flash": size * (weights + units + 3 * sizes["inputs"] + 4 * sizes["actions"]),
            "ram": size * (sizes["state"] + sizes["inputs"] + 2 * sizes["widest"] + sizes["actions"]),
            "multiplications": weights + others,
            "tanh": units - self.actor.head.layout.size * (self.actor.head.kind != "squashed"),
        }

    @property
    def _layers(self) -> list[tuple[Array, Array]]:
        assert isinstance(self.actor.network, Layers)
        return list(self.actor.network.layers)

    def _sizes(self) -> dict[str, int]:
        actor, inputs = self.actor, len(self._layers[0][0])
        return {
            "features": actor.observations.size,
            "obs": sum(int(np.prod(leaf.shape)) for _, leaf in leaves(actor.observations)),
            "inputs": inputs,
            "actions": actor.head.dimensions,
            "outputs": actor.head.layout.size,
            "widest": max(inputs, *(len(bias) for _, bias in self._layers)),
            "state": actor.blank_state(1).size if actor.memory.is_needed else 1,
        }

    def _render(self, template: str, **values: Any) -> str:
        actor, head, scaling = self.actor, self.actor.head, self.actor.network.scaling
        templates = Environment(
            loader=PackageLoader("safe_po.api"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters.update(reals=self._reals, wholes=_wholes, comment=_comment)
        # A mean that is large beside its spread needs more digits than one float has.
        mean, parts, first = scaling.mean.astype(self.dtype), [], 0
        for label, leaf in leaves(actor.observations, "obs"):
            parts.append(
                {"label": json.dumps(label), "leaf": leaf, "first": first, "count": int(np.prod(leaf.shape))}
            )
            first += int(np.prod(leaf.shape))
        return templates.get_template(template).render(
            name=self.name,
            real="double" if self.dtype == "float64" else "float",
            f="" if self.dtype == "float64" else "f",
            n=self._sizes(),
            layers=self._layers,
            mean=mean,
            mean_rest=scaling.mean - mean,
            std=scaling.std,
            parts=parts,
            head=head,
            is_continuous=isinstance(head, Continuous),
            bounds=rounded_inwards(head, np.dtype(self.dtype)) if isinstance(head, Continuous) else None,
            memory=actor.memory,
            cost_names=[json.dumps(name) for name in actor.memory.cost_names],
            masked=actor.masked,
            footprint=self.footprint,
            **values,
        )

    def _reals(self, values: Any) -> str:
        """Each with all its digits. The largest finite number stands for no bound."""
        most, suffix = np.finfo(self.dtype).max, "f" * (self.dtype == "float32")
        numbers = np.clip(np.ravel(values).astype(np.float64), -most, most).astype(self.dtype)
        return _lines(np.format_float_scientific(each, trim="0") + suffix for each in numbers)


def _wholes(values: Any) -> str:
    return _lines(map(str, np.ravel(values).astype(int).tolist()))


def _lines(texts: Iterable[str]) -> str:
    items = list(texts)
    return ",\n    ".join(", ".join(items[start : start + 6]) for start in range(0, len(items), 6))


def _comment(text: str) -> str:
    """JSON in ASCII that can neither end a comment nor hold a trigraph. It still reads as the same JSON."""
    return text.replace("*", r"\u002a").replace("?", r"\u003f")
