"""torch's Adam on one flat vector. Its Optimizer class would add over a second of imports to every run."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_DEFAULTS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False}


class Adam:
    """`step([parameters], [gradient], lr=…)` moves the parameters down the gradient, in place."""

    def __init__(self, parameters: Tensor) -> None:
        self._momentum, self._power = torch.zeros_like(parameters), torch.zeros_like(parameters)
        self._steps = torch.zeros((), dtype=torch.float32, device=parameters.device)
        state: dict[str, Any] = {
            "exp_avgs": [self._momentum],
            "exp_avg_sqs": [self._power],
            "state_steps": [self._steps],
        }
        self.step: Callable[..., None] = partial(
            adam, **state, max_exp_avg_sqs=[], maximize=False, fused=True, **_DEFAULTS
        )

    def state_dict(self) -> dict[str, Any]:
        return {"momentum": self._momentum, "power": self._power, "adam_steps": int(self._steps)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._momentum.copy_(state["momentum"])
        self._power.copy_(state["power"])
        self._steps.fill_(state["adam_steps"])
