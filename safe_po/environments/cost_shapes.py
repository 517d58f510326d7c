"""Finding out which cost functions give an array, by calling each once on a first step."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing import current_process
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from safe_po.environments import copying, faults
from safe_po.environments.action_filter import ActionFilter
from safe_po.environments.costs import CostMeter
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.simulators.last_step_costs import SimulatorCosts
from safe_po.environments.spaces import observation_layout
from safe_po.environments.spec import EnvSpec
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import SafePOError
from safe_po.system.processes import Child
from safe_po_envs.batch import Envs


def function_sizes(env: EnvSpec, envs: Envs, functions: Sequence[Any], in_workers: bool) -> list[int | None]:
    """None for one number, and for a function that fails, which its first real call then reports.

    If they are to run `in_workers`, they are tried in one too, so that a crash cannot end this process.
    """
    if isinstance(envs, SimulatorEnvs):
        return _sizes(env, envs, functions)
    if not in_workers or current_process().daemon:
        return _opened_sizes(env, functions)
    try:
        child = Child(_serve, copying.portable((env, functions, copying.registrations()), "A cost"))
    except SafePOError:
        return [None] * len(functions)
    try:
        return list(child.connection.recv())
    except (EOFError, OSError):
        return [None] * len(functions)
    finally:
        child.dismiss(at_once=False)
        child.join()


def _serve(connection: Connection, recipe: bytes) -> None:
    with suppress(Exception):
        env, functions, registrations = cloudpickle.loads(recipe)
        copying.register(registrations)
        connection.send(_opened_sizes(env, functions))


def _opened_sizes(env: EnvSpec, functions: Sequence[Any]) -> list[int | None]:
    with closing(replace(env, kept=[]).open([0], has_functions=True)) as envs, faults.watching_mujoco():
        return _sizes(env, envs, functions)


def _sizes(env: EnvSpec, envs: Envs, functions: Sequence[Any]) -> list[int | None]:
    numbers, rng = range(getattr(envs, "count", 1)), np.random.default_rng(0)
    guard, sizes = ActionFilter(envs, numbers, env), list[int | None]()
    envs.abandon()
    rows, obs = envs.start(np.array(numbers), [rng] * len(numbers), alone=True)
    outcome = envs.step(rows, actions := guard.idle(rows, obs))
    for function in functions:
        spec = CostSpec(name="", cost=function, limit=None, discount=1, worst=None, gamma=1, gae_lambda=1)
        if isinstance(envs, SimulatorEnvs):
            meter: CostMeter = SimulatorCosts([spec], envs, probed=False)
        else:
            layout = observation_layout(envs.observation_space)
            meter = CostMeter([spec], layout, envs.physics, numbers, probed=False)
        with suppress(SafePOError):
            CostMeter.measure(meter, rows, 0 * rows, obs, actions, outcome, outcome.truncated)
        sizes.append(meter.unexpected_size)
    return sizes
