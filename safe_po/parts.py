"""The parts that our algorithms are built from, for building yours. `__all__` is the whole public API."""

from safe_po.algos.batch import Batch, gae
from safe_po.algos.descent import Descent, clipped_gain
from safe_po.algos.pid import PID
from safe_po.algos.ppo import PPO
from safe_po.algos.protocol import Algorithm
from safe_po.algos.trpo import TRPO
from safe_po.api.rollout_generator import RolloutGenerator
from safe_po.ops.step import conjugate_gradient, line_search
from safe_po.policies.categorical import CategoricalPolicy
from safe_po.policies.distribution import Distribution
from safe_po.policies.flat import fisher_product, flat_gradient, flat_parameters, set_flat_parameters
from safe_po.policies.gaussian import GaussianPolicy
from safe_po.policies.mlp import mlp
from safe_po.policies.scaling import Moments
from safe_po.policies.scores import score_gradients
from safe_po.policies.squashed import SquashedGaussianPolicy
from safe_po.rollout.rollout import Rollout
from safe_po.settings.fields import setting
from safe_po.settings.groups import (
    ClipSettings,
    ConstrainedSettings,
    DescentSettings,
    PPOSettings,
    TRPOSettings,
)

__all__ = [
    "PID",
    "PPO",
    "TRPO",
    "Algorithm",
    "Batch",
    "CategoricalPolicy",
    "ClipSettings",
    "ConstrainedSettings",
    "Descent",
    "DescentSettings",
    "Distribution",
    "GaussianPolicy",
    "Moments",
    "PPOSettings",
    "Rollout",
    "RolloutGenerator",
    "SquashedGaussianPolicy",
    "TRPOSettings",
    "clipped_gain",
    "conjugate_gradient",
    "fisher_product",
    "flat_gradient",
    "flat_parameters",
    "gae",
    "line_search",
    "mlp",
    "score_gradients",
    "set_flat_parameters",
    "setting",
]
