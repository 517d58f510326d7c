"""Each algorithm's settings, apart from its code so that `--help` and their checks need no torch."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from safe_po.settings.fields import Count, Finite, Fraction, NonNegative, Positive, Share, setting

Margin = Annotated[Finite, Field(ge=0, lt=1)]
_MARGIN_HELP = "aim at (1 − margin) × the limit (default: 0.25, and 0.4 for trpo-lag)"
_KL_HELP = "bound δ on an update's mean KL (default: 0.03 per action dimension)"
_KP_HELP = "the multiplier's proportional gain, per limit of excess"
_KI_HELP = "the multiplier's integral gain"
_CAP_HELP = "cap on each multiplier"


def _along_cosine(first: float, last: float, progress: float) -> float:
    return first - (first - last) * math.sin(math.pi / 2 * progress) ** 2


@dataclass(frozen=True)
class StepSettings:
    max_kl: Positive = setting(0.01, _KL_HELP, textbook=0.01)
    decay_to: Share = setting(
        0.02, "δ, and Adam's step size, fall along a cosine to this share of themselves", textbook=1.0
    )
    entropy_bonus: NonNegative = setting(0.0, "weight of the policy's entropy beside the reward's advantage")

    def decay(self, progress: float) -> float:
        return _along_cosine(1.0, self.decay_to, progress)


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
    damping: Positive = setting(0.3, "added to the Fisher matrix's diagonal")
    fisher_share: Share = setting(0.0625, "share of the batch in the Fisher matrix; at least 1,000 states")
    backtrack: Annotated[Finite, Field(gt=0, lt=1)] = setting(0.8, "the line search's shrink factor")
    backtrack_trials: Count = setting(15, "steps that the line search tries")


@dataclass(frozen=True)
class AimSettings(ConstrainedSettings):
    early_margins: Annotated[Finite, Field(ge=1)] = setting(
        3.0, "times over that the margin applies at first; this falls along a cosine to 1", textbook=1.0
    )
    integral_gain: Fraction = setting(0.15, "how fast a lasting excess tightens the constraint", textbook=0.0)

    def margin_at(self, progress: float) -> float:
        """Early steps are long and throw the cost about, so they aim further inside."""
        return 1 - (1 - self.margin) ** _along_cosine(self.early_margins, 1.0, progress)


@dataclass(frozen=True)
class SlackSettings(AimSettings):
    slack_share: Share = setting(1.0, "share of the room below the aim that one step may spend", textbook=1.0)


@dataclass(frozen=True)
class RawCostSettings:
    raw_costs: bool = setting(False, "take the gains and β per unit of cost, not per limit", textbook=True)


@dataclass(frozen=True)
class CPOSettings(TRPOSettings, SlackSettings):
    pass


@dataclass(frozen=True)
class PCPOSettings(TRPOSettings, SlackSettings):
    bounded: bool = setting(True, "keep the projected step within the trust region", textbook=False)


@dataclass(frozen=True)
class CTRPOSettings(TRPOSettings, AimSettings, RawCostSettings):
    beta: Positive = setting(1.0, "weight of the barrier beside the KL, per limit")
    hysteresis: Margin = setting(0.0, "recovery goes on until each cost is this share of its limit inside")
    gentle_recovery: bool = setting(
        True, "recover by CPO's step, which lowers a cost no further than its aim", textbook=False
    )


@dataclass(frozen=True)
class DescentSettings(StepSettings):
    lr: Positive = setting(1e-3, "the policy's Adam step size")
    epochs: Count = setting(6, "most passes over each batch; they stop once the KL passes δ")
    minibatch: Count = setting(512, "samples per policy step")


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
class P3OSettings(ClipSettings, SlackSettings):
    kappa: Positive = setting(20.0, "weight of the penalty on a predicted excess")
    centre_minibatches: bool = setting(
        True, "take each minibatch's own mean cost advantage off its prediction", textbook=False
    )


@dataclass(frozen=True)
class LagrangianSettings(ConstrainedSettings):
    kp: NonNegative = setting(1.0, _KP_HELP)
    ki: NonNegative = setting(0.2, _KI_HELP)
    kd: NonNegative = setting(0.0, "the multiplier's derivative gain")
    max_multiplier: Positive = setting(100.0, _CAP_HELP)
    max_error: Positive = setting(2.0, "largest excess, in limits, that the controller sees", textbook=1e9)


@dataclass(frozen=True)
class FOCOPSSettings(DescentSettings, LagrangianSettings, RawCostSettings):
    max_kl: Positive = setting(0.02, _KL_HELP, textbook=0.02)
    kp: NonNegative = setting(1.0, _KP_HELP, textbook=0.0)
    ki: NonNegative = setting(0.2, _KI_HELP, textbook=0.01)
    max_multiplier: Positive = setting(100.0, _CAP_HELP, textbook=2.0)
    temperature: Positive = setting(1.5, "λ, which divides the advantage beside the KL")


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
    "focops": FOCOPSSettings,
    "pcpo": PCPOSettings,
    "p3o": P3OSettings,
    "c-trpo": CTRPOSettings,
    "trpo": TRPOSettings,
    "ppo": PPOSettings,
}

SUMMARIES = {
    "cpo": "the best step in a trust region that is predicted to keep every limit",
    "trpo-lag": "TRPO on the reward minus costs, whose weights a PID controller sets",
    "ppo-lag": "PPO on the same",
    "focops": "gradient steps towards the best policy near the last one, with the same weights",
    "pcpo": "TRPO's step, projected onto the limits",
    "p3o": "PPO with an exact penalty on each predicted excess",
    "c-trpo": "TRPO in a trust region that narrows near each limit",
    "trpo": "an unconstrained baseline, which judges every cost and enforces none",
    "ppo": "the same, by PPO",
}
