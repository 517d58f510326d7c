"""The groups that algorithms' settings are made of. Each is what one shared part of `algos/` takes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from safe_po.ops import clock
from safe_po.settings.fields import Count, Finite, Fraction, NonNegative, Positive, Share, setting

Margin = Annotated[Finite, Field(ge=0, lt=1)]

_MAX_KL = setting(
    0.01, "bound δ on an update's mean KL (default: 0.03, more with more actions)", textbook=0.01
)
_DECAY_TO = setting(
    0.1, "δ, and Adam's step size, fall along a cosine to this share of themselves", textbook=1.0
)
_ENTROPY_BONUS = setting(
    0.0, "weight of the policy's entropy beside the reward's advantage (default: one that fades)"
)


@dataclass(frozen=True)
class TRPOSettings:
    max_kl: Positive = _MAX_KL
    decay_to: Share = _DECAY_TO
    entropy_bonus: NonNegative = _ENTROPY_BONUS
    cg_iterations: Count = setting(15, "conjugate gradient iterations")
    damping: Positive = setting(0.05, "added to the Fisher matrix's diagonal")
    fisher_share: Share = setting(0.0625, "share of the batch in the Fisher matrix; at least 1,000 states")
    backtrack: Annotated[Finite, Field(gt=0, lt=1)] = setting(0.8, "the line search's shrink factor")
    backtrack_trials: Count = setting(15, "steps that the line search tries")

    decay = clock.decay


@dataclass(frozen=True)
class DescentSettings:
    max_kl: Positive = _MAX_KL
    decay_to: Share = _DECAY_TO
    entropy_bonus: NonNegative = _ENTROPY_BONUS
    lr: Positive = setting(1e-3, "the policy's Adam step size")
    epochs: Count = setting(6, "most passes over each batch; they stop once the KL passes δ")
    minibatch: Count = setting(512, "samples per policy step")

    decay = clock.decay


@dataclass(frozen=True)
class ClipSettings(DescentSettings):
    clip: Positive = setting(0.2, "the probability ratio is clipped to 1 ± clip")


@dataclass(frozen=True)
class PPOSettings(ClipSettings):
    surrogate: Literal["clip", "kl"] = setting(
        "clip", "clip the ratio, or penalise the KL so that it nears δ"
    )
    kl_coefficient: Positive = setting(1.0, "the KL penalty's first weight, which then adapts")


@dataclass(frozen=True)
class ConstrainedSettings:
    margin: Margin = setting(
        0.25, "the target is (1 − margin) × the limit (default: from the cost's spread)", textbook=0.0
    )
    skip_inactive: bool = setting(
        True,
        "leave out of an update any constraint that is kept and had no cost in the batch",
        textbook=False,
    )


@dataclass(frozen=True)
class OffsetSettings(ConstrainedSettings):
    """The controller lowers each target by an offset."""

    integral_gain: Fraction = setting(
        0.1, "how fast a lasting excess offsets the target; 0 gives no offset", textbook=0.0
    )


@dataclass(frozen=True)
class MultiplierSettings(ConstrainedSettings):
    """The controller weighs each cost by a Lagrange multiplier."""

    kp: NonNegative = setting(0.8, "the multiplier's proportional gain", textbook=1.0)
    ki: NonNegative = setting(0.1, "the multiplier's integral gain", textbook=0.2)
    kd: NonNegative = setting(0.0, "the multiplier's derivative gain")
    max_multiplier: Positive = setting(100.0, "cap on each multiplier")


@dataclass(frozen=True)
class SACSettings:
    decay_to: Share = setting(0.03, "the policy's step size falls along a cosine to this share of itself")
    lr: Positive = setting(1e-3, "the policy's Adam step size")
    minibatch: Annotated[Count, Field(le=65_536)] = setting(128, "transitions in each step of Adam")
    updates_per_step: Annotated[Positive, Field(le=100)] = setting(
        1.0, "the critics' steps of Adam for each step played; the policy takes half as many"
    )
    n_step: Annotated[Count, Field(le=100)] = setting(
        3, "steps of reward and cost in each target of the critics"
    )

    decay = clock.decay
