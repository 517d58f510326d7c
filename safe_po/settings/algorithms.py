"""Each algorithm's settings, apart from its code so that `--help` and their checks need no torch."""

from dataclasses import dataclass
from typing import Any

from safe_po.settings.fields import NonNegative, Positive, Share, group, setting, values_of
from safe_po.settings.groups import (
    ClipSettings,
    DescentSettings,
    Margin,
    MultiplierSettings,
    OffsetSettings,
    PPOSettings,
    SACSettings,
    TRPOSettings,
)

_SLACK_SHARE = setting(1.0, "share of the room below the target that one step may spend", textbook=1.0)
_OVERSPENT_PENALTY = setting(0.3, "how far under the lowest reward an overspent step's is, in reward ranges")


@dataclass(frozen=True)
class CPOSettings:
    step: TRPOSettings = group(TRPOSettings())
    target: OffsetSettings = group(OffsetSettings())
    slack_share: Share = _SLACK_SHARE


@dataclass(frozen=True)
class PCPOSettings:
    step: TRPOSettings = group(TRPOSettings())
    target: OffsetSettings = group(OffsetSettings())
    slack_share: Share = _SLACK_SHARE
    bounded: bool = setting(True, "keep the projected step within the trust region", textbook=False)


@dataclass(frozen=True)
class CTRPOSettings:
    step: TRPOSettings = group(TRPOSettings())
    target: OffsetSettings = group(OffsetSettings())
    raw_costs: bool = setting(False, "take β per unit of cost, not per limit", textbook=True)
    beta: Positive = setting(1.0, "weight of the barrier beside the KL, per limit")
    hysteresis: Margin = setting(0.0, "recovery goes on until each cost is this share of its limit inside")
    gentle_recovery: bool = setting(
        True, "recover by CPO's step, which lowers a cost no further than its target", textbook=False
    )


@dataclass(frozen=True)
class P3OSettings:
    step: ClipSettings = group(ClipSettings())
    target: OffsetSettings = group(OffsetSettings())
    slack_share: Share = _SLACK_SHARE
    kappa: Positive = setting(20.0, "weight of the penalty on a predicted excess")
    centre_minibatches: bool = setting(
        True, "take each minibatch's own mean cost advantage off its prediction", textbook=False
    )


@dataclass(frozen=True)
class FOCOPSSettings:
    step: DescentSettings = group(DescentSettings(max_kl=0.02), textbook={"max_kl": 0.02})
    target: MultiplierSettings = group(
        MultiplierSettings(), textbook={"kp": 0.0, "ki": 0.01, "max_multiplier": 2.0}
    )
    temperature: Positive = setting(1.5, "λ, which divides the advantage beside the KL")


@dataclass(frozen=True)
class TRPOLagSettings:
    step: TRPOSettings = group(TRPOSettings())
    # Each step fills the trust region with no check on the cost, so the cost wanders furthest here.
    target: MultiplierSettings = group(MultiplierSettings(margin=0.4))


@dataclass(frozen=True)
class PPOLagSettings:
    step: PPOSettings = group(PPOSettings())
    target: MultiplierSettings = group(MultiplierSettings())


@dataclass(frozen=True)
class CUPSettings:
    # A clipped step moves every state alike, and a projection by each one's cost, so the two never balance.
    step: PPOSettings = group(
        PPOSettings(surrogate="kl", lr=4e-3), textbook={"max_kl": 0.02, "surrogate": "clip", "lr": 3e-4}
    )
    target: MultiplierSettings = group(
        MultiplierSettings(), textbook={"kp": 0.0, "ki": 0.01, "max_multiplier": 2.0}
    )
    matched_projection: bool = setting(
        True, "weigh the costs in the projection as the first step weighed the reward", textbook=False
    )


@dataclass(frozen=True)
class IPOSettings:
    step: PPOSettings = group(PPOSettings())
    target: OffsetSettings = group(OffsetSettings())
    barrier: Positive = setting(
        50.0, "t, which divides the barrier on each cost, in limits; it grows as δ falls"
    )


@dataclass(frozen=True)
class CRPOSettings:
    step: TRPOSettings = group(TRPOSettings())
    target: OffsetSettings = group(OffsetSettings())
    tolerance: NonNegative = setting(0.0, "η: how far over its target a cost may be, in limits")


@dataclass(frozen=True)
class TRPOSauteSettings:
    step: TRPOSettings = group(TRPOSettings())
    overspent_penalty: NonNegative = _OVERSPENT_PENALTY


@dataclass(frozen=True)
class PPOSauteSettings:
    step: PPOSettings = group(PPOSettings())
    overspent_penalty: NonNegative = _OVERSPENT_PENALTY


@dataclass(frozen=True)
class SACLagSettings:
    step: SACSettings = group(SACSettings())
    # The policy answers a multiplier within one batch, so a large proportional gain would throw it about.
    target: MultiplierSettings = group(MultiplierSettings(kp=0.1, ki=0.05))


CONTROLLER = "controller"  # in the place of the algorithm, in a controller's run
AUTO = "auto"
ALGORITHMS: dict[str, type[Any]] = {
    AUTO: CPOSettings,
    "cpo": CPOSettings,
    "trpo-lag": TRPOLagSettings,
    "ppo-lag": PPOLagSettings,
    "focops": FOCOPSSettings,
    "pcpo": PCPOSettings,
    "p3o": P3OSettings,
    "c-trpo": CTRPOSettings,
    "cup": CUPSettings,
    "ipo": IPOSettings,
    "crpo": CRPOSettings,
    "trpo-saute": TRPOSauteSettings,
    "ppo-saute": PPOSauteSettings,
    "sac-lag": SACLagSettings,
    "trpo": TRPOSettings,
    "ppo": PPOSettings,
    "sac": SACSettings,
}

DEFAULTS = {name: values_of(settings()) for name, settings in ALGORITHMS.items()}
OF_EVERY_EPISODE = ("trpo-saute", "ppo-saute")  # their policies observe what they have spent
WITH_TARGETS = [name for name, settings in ALGORITHMS.items() if hasattr(settings, "target")]
CONSTRAINED = [*WITH_TARGETS, *OF_EVERY_EPISODE]

SUMMARIES = {
    AUTO: "several attempts by CPO, from different starts, of which the best ships",
    "cpo": "the best step in a trust region that is predicted to keep every limit",
    "trpo-lag": "TRPO on the reward minus costs, whose weights a PID controller sets",
    "ppo-lag": "PPO on the same",
    "focops": "gradient steps towards the best policy near the last one, with the same weights",
    "pcpo": "TRPO's step, projected onto the limits",
    "p3o": "PPO with an exact penalty on each predicted excess",
    "c-trpo": "TRPO in a trust region that narrows near each limit",
    "cup": "PPO's step, then a projection that lowers each cost by its weight",
    "ipo": "PPO with a logarithmic barrier before each limit",
    "crpo": "TRPO on the reward while every limit is kept, and otherwise on the worst cost",
    "trpo-saute": "TRPO with each episode's budget in view, and a penalty once that is overspent",
    "ppo-saute": "PPO with the same",
    "sac-lag": "off-policy, for few steps: soft actor-critic on the reward minus weighted costs",
    "trpo": "an unconstrained baseline, which judges every cost and enforces none",
    "ppo": "the same, by PPO",
    "sac": "the same, by soft actor-critic",
}
