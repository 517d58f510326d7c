"""What is drawn over each picture: the mark of a costly step, and the episode's totals."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from safe_po.api.cameras import SIZE
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.settings.constraints import CostSpec

COSTLY = (213, 94, 0)
_LINE, _BORDER = 22, 10  # pixels


class Overlay:
    def __init__(self, costs: Sequence[CostSpec], title: str) -> None:
        self._costs, self._title = costs, title
        self._font = ImageFont.load_default(15)
        self._discounts = np.array([1.0, *(cost.discount for cost in costs)])
        self._totals = np.zeros(len(self._discounts))
        self._unshown = np.zeros(len(costs), dtype=bool)
        self.steps = 0

    @staticmethod
    def size(costs: Sequence[CostSpec]) -> tuple[int, int]:
        return SIZE[0], SIZE[1] + _LINE * (1 + len(costs)) + 8

    def count(self, signals: Array) -> None:
        self._totals += self._discounts**self.steps * signals
        self._unshown |= signals[1:] > 0
        self.steps += 1

    def frame(self, picture: Image.Image) -> Image.Image:
        """It is marked if any step since the last frame had a cost."""
        frame = Image.new("RGB", self.size(self._costs))
        frame.paste(ImageOps.pad(picture, SIZE))
        pen = ImageDraw.Draw(frame)
        if self._unshown.any():
            pen.rectangle((0, 0, SIZE[0] - 1, SIZE[1] - 1), outline=COSTLY, width=_BORDER)
        lines = [(f"{self._title}   step {self.steps}   return {self._totals[0]:.1f}", False)]
        for cost, total, is_costly in zip(self._costs, self._totals[1:], self._unshown, strict=True):
            text = f"{cost.name} {total:.4g}" + (
                f" discounted at {cost.discount:g}" if cost.discount < 1 else ""
            )
            if cost.limit is not None:
                text += f"   {'OVER ' if total > cost.limit else ''}{Limit.of(cost)}"
            lines.append((text + "   COSTLY STEP" * bool(is_costly), is_costly))
        for index, (text, is_costly) in enumerate(lines):
            pen.text(
                (8, SIZE[1] + 5 + _LINE * index), text, (255, 160, 80) if is_costly else "white", self._font
            )
        self._unshown[:] = False
        return frame
