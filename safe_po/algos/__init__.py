"""The algorithms. Each is built from a policy and its settings, and has `update(batch) -> metrics`."""

from collections.abc import Callable

from safe_po.algos.c_trpo import CTRPO
from safe_po.algos.cpo import CPO
from safe_po.algos.crpo import CRPO
from safe_po.algos.cup import CUP
from safe_po.algos.focops import FOCOPS
from safe_po.algos.ipo import IPO
from safe_po.algos.lagrangian import Lagrangian
from safe_po.algos.p3o import P3O
from safe_po.algos.pcpo import PCPO
from safe_po.algos.ppo import PPO
from safe_po.algos.protocol import Algorithm
from safe_po.algos.trpo import TRPO

# Each is called with the policy, the algorithm's settings, and the cost controller if those have a `target`.
BUILDERS: dict[str, Callable[..., Algorithm]] = {
    "auto": CPO,
    "cpo": CPO,
    "trpo-lag": lambda policy, settings, controller: Lagrangian(TRPO(policy, settings.step), controller),
    "ppo-lag": lambda policy, settings, controller: Lagrangian(PPO(policy, settings.step), controller),
    "focops": FOCOPS,
    "pcpo": PCPO,
    "p3o": P3O,
    "c-trpo": CTRPO,
    "cup": CUP,
    "ipo": IPO,
    "crpo": CRPO,
    "trpo-saute": lambda policy, settings: TRPO(policy, settings.step),  # a transform does the rest
    "ppo-saute": lambda policy, settings: PPO(policy, settings.step),
    "trpo": TRPO,
    "ppo": PPO,
}
