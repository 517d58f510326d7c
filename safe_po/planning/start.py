"""Which policy a run starts from: its kind, its network, its scaling, and any earlier run's weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.environments.probe import EnvFacts
from safe_po.planning.first_scaling import ScalingChoice, choose_scaling
from safe_po.policies.actor import Actor, Layers
from safe_po.policies.heads import Continuous, Head
from safe_po.policies.memory import Memory
from safe_po.policies.scaling import Scaling
from safe_po.policies.stored_weights import network_needed
from safe_po.runs.run import Run
from safe_po.settings.common import LearningSettings
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.fields import checked
from safe_po.settings.functions import is_controller, stored_code
from safe_po.system import paths, references
from safe_po.system.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Start:
    head: Head
    memory: Memory
    network: Any  # a user's module, its factory or a reference to that; None for the built-in MLP
    scaling: ScalingChoice
    init: Run | None
    controller: Any  # a function to imitate, or a reference to one
    mean: list[float] | None = None  # the built-in network's first output, if that is not zero

    @property
    def is_blank(self) -> bool:
        """Whether the first policy is ours to choose."""
        return self.init is None and self.controller is None and self.network is None

    @property
    def earlier_scaling(self) -> Scaling | None:
        """Under which the weights of `init` act as they did."""
        earlier = self.init._stored_policy.actor if self.init else None
        return self.memory.converted(earlier.network.scaling, earlier.memory) if earlier else None

    def config(self) -> dict[str, Any]:
        return {
            "network": stored_code(self.network),
            "scaling": self.scaling.stored,
            "init": str(paths.at_home(self.init.path)) if self.init else stored_code(self.controller),
        }


def open_init(given: Any) -> tuple[Run | None, Any]:
    """The run or the controller that --init names."""
    if given is None or isinstance(given, Run):
        return given, None
    if not is_controller(given):
        return Run(paths.here(checked("--init", Path, given))), None
    if given == NOT_STORED:
        raise InputError(
            "That run's controller was a lambda, a closure or in __main__, which a run cannot store. "
            "Pass it again: init=… in Python, or --init file.py:function."
        )
    if isinstance(given, str):
        references.load(given)
    return None, references.from_anywhere(given)


def inherited_settings(init: Run | None) -> dict[str, Any]:
    """The defaults that a warm start takes from its run."""
    if init is None:
        return {}
    options = init._options()
    memory = init._stored_policy.actor.memory
    observe = ["time"] * bool(memory.horizon) + ["spent"] * bool(memory.spent)
    state = {"action_repeat": memory.action_repeat, "history": memory.history, "observe": observe}
    kept: dict[str, Any] = {key: options[key] for key in ("hidden", "squash", "network") if key in options}
    kept |= {"shield": options["shield"]} if init._stored_policy.actor.shielded else {}
    return {"log_std": None} | kept | (state if memory.is_needed else {})


def choose_start(
    given: Mapping[str, Any],
    learning: LearningSettings,
    facts: EnvFacts,
    memory: Memory,
    init: Run | None,
    controller: Any,
) -> Start:
    head, network = facts.head, given.get("network")
    if learning.squash:
        if not (isinstance(head, Continuous) and head.bounded.all()):
            raise InputError(f"--squash needs a Box of actions with finite bounds, not {head}. Leave it out.")
        head = Continuous(head.low, head.high, squashed=True)
    if learning.critic == "q" and isinstance(head, Continuous):
        raise InputError(f"--critic q needs discrete actions, not {head}. Leave it out.")
    if isinstance(network, str):
        if network == NOT_STORED:
            raise network_needed()
        if not references.is_reference(network):
            raise InputError(f"--network cannot be {network!r}. Give file.py:name or package.module:name.")
    scaling = choose_scaling(given.get("scaling", "running"), facts)
    scaling = scaling._replace(fixed=scaling.fixed and memory.scaling(scaling.fixed, head))
    start = Start(
        head=head, memory=memory, network=network, scaling=scaling, init=init, controller=controller
    )
    if init:
        facts.require_fit(init._stored_policy.actor)
        _require_same_kind(start, init._stored_policy.actor, learning.hidden)
    return start


def _require_same_kind(start: Start, earlier: Actor, hidden: tuple[int, ...]) -> None:
    network, fixed, kept = earlier.network, start.scaling.fixed, start.earlier_scaling
    if earlier.head.kind != start.head.kind:
        raise InputError(f"--init has a {earlier.head.kind} policy, which must stay so. Leave out --squash.")
    then, now = (
        (each.history, not each.horizon, [(cost.name, cost.discount) for cost in each.spent])
        for each in (earlier.memory, start.memory)
    )
    if then != now:
        raise InputError(
            f"--init has a policy with {earlier.memory}, whose inputs must stay so, and this run would have "
            f"{start.memory}. Leave out --history and --observe, and keep the costs and their discounts."
        )
    if isinstance(network, Layers):
        widths = tuple(len(bias) for _, bias in network.layers[:-1])
        if start.network is not None or widths != hidden:
            raise InputError(
                f"--init has the built-in network, of widths {widths}. Leave out --hidden and --network."
            )
    elif start.network is None:
        raise network_needed()
    elif fixed and kept and not np.array_equal((fixed.mean, fixed.std), (kept.mean, kept.std)):
        raise InputError("An own network keeps the observation scaling of --init. Leave out --scaling.")
