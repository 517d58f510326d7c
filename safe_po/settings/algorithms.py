"""Each algorithm's settings, apart from its code so that `--help` and their checks need no torch."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from safe_po.errors import InputError, suggest
from safe_po.settings.fields import Count, Finite, Fraction, NonNegative, Positive, Share, setting

Margin = Annotated[Finite, Field(ge=0, lt=1)]
_MARGIN_HELP = "aim at (1 − margin) × the limit (default: 0.25, and 0.4 for trpo-lag)"


@dataclass(frozen=True)
class StepSettings:
    max_kl: Positive = setting(
        0.01, "bound δ on an update's mean KL (default: 0.015 per action dimension)", textbook=0.01
    )
    decay_to: Share = setting(
        0.002, "δ, and PPO's step size, fall along a cosine to this share of themselves", textbook=1.0
    )

    def decay(self, progress: float) -> float:
        return 1 - (1 - self.decay_to) * math.sin(math.pi / 2 * progress) ** 2


@dataclass(frozen=True)
class ConstrainedSettings:
    margin: Margin = setting(0.25, _MARGIN_HELP, textbook=0.0)
    skip_silent: bool = setting(
        True,
        "leave out of an update any constraint that is kept and had no cost in the batch",
        textbook=False,
    )


@dataclass(frozen=True)
class TRPOSettings(StepSettings):
    cg_iterations: Count = setting(15, "conjugate gradient iterations")
    damping: Positive = setting(0.1, "added to the Fisher matrix's diagonal")
    fisher_share: Share = setting(0.0625, "share of the batch in the Fisher matrix; at least 1,000 states")
    backtrack: Annotated[Finite, Field(gt=0, lt=1)] = setting(0.8, "the line search's shrink factor")
    backtrack_trials: Count = setting(15, "steps that the line search tries")


@dataclass(frozen=True)
class CPOSettings(TRPOSettings, ConstrainedSettings):
    slack_share: Share = setting(0.2, "share of the room below the aim that one step may spend", textbook=1.0)
    integral_gain: Fraction = setting(0.3, "how fast a lasting excess tightens the constraint", textbook=0.0)


@dataclass(frozen=True)
class PPOSettings(StepSettings):
    lr: Positive = setting(1e-3, "the policy's Adam step size")
    clip: Positive = setting(0.2, "the probability ratio is clipped to 1 ± clip")
    epochs: Count = setting(10, "most passes over each batch; they stop once the KL passes δ")
    minibatch: Count = setting(512, "samples per policy step")


@dataclass(frozen=True)
class LagrangianSettings(ConstrainedSettings):
    kp: NonNegative = setting(1.0, "the multiplier's proportional gain, per limit of excess")
    ki: NonNegative = setting(0.2, "the multiplier's integral gain")
    kd: NonNegative = setting(0.0, "the multiplier's derivative gain")
    max_multiplier: Positive = setting(100.0, "cap on each multiplier")
    max_error: Positive = setting(2.0, "largest excess, in limits, that the controller sees", textbook=1e9)


@dataclass(frozen=True)
class TRPOLagSettings(TRPOSettings, LagrangianSettings):
    # Each step fills the trust region with no check on the cost, so the cost wanders furthest here.
    margin: Margin = setting(0.4, _MARGIN_HELP, textbook=0.0)


@dataclass(frozen=True)
class PPOLagSettings(PPOSettings, LagrangianSettings):
    pass


ALGORITHMS: dict[str, type[StepSettings]] = {
    "cpo": CPOSettings,
    "trpo-lag": TRPOLagSettings,
    "ppo-lag": PPOLagSettings,
    "trpo": TRPOSettings,
    "ppo": PPOSettings,
}

SUMMARIES = {
    "cpo": "the best step in a trust region that is predicted to keep every limit",
    "trpo-lag": "TRPO on the reward minus costs, whose weights a PID controller sets",
    "ppo-lag": "PPO on the same",
    "trpo": "an unconstrained baseline, which judges every cost and enforces none",
    "ppo": "the same, by PPO",
}


def algorithm_name(given: Any) -> str:
    choices = f"Choose --algo from: {', '.join(ALGORITHMS)}."
    if given is None:
        raise InputError(f"No algorithm was named. {choices}")
    name = str(given).lower().replace("_", "-")
    if name not in ALGORITHMS:
        raise InputError(f"There is no algorithm {given!r}.{suggest(name, ALGORITHMS)} {choices}")
    return name
