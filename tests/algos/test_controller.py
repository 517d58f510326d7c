"""The controller of the target, on worked numbers."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import policy_and_batch
from safe_po.algos.controller import CostController
from safe_po.algos.lagrangian import TextbookController
from safe_po.algos.pid import PID
from safe_po.ops.clock import Clock
from safe_po.settings.algorithms import FOCOPSSettings
from safe_po.settings.fields import build, textbook_values
from safe_po.settings.groups import MultiplierSettings, OffsetSettings


def test_pid_on_worked_numbers():
    controller = PID(kp=1.0, ki=0.5, kd=2.0, cap=10.0)
    outputs = [controller.update(np.array([error]))[0] for error in (1.0, 2.0, 1.0, -10.0, -10.0)]
    assert outputs == [1 + 0.5, 2 + 1.5 + 2, 1 + 2, 0, 0]


def test_the_integral_does_not_wind_up_past_either_end():
    controller = PID(kp=0.0, ki=1.0, kd=0.0, cap=3.0)
    outputs = [controller.update(np.array([error]))[0] for error in (100.0, -1.0, -100.0, 1.0)]
    assert outputs == [3, 2, 0, 1]


def multipliers(settings, costs, per_unit_of_cost=False):
    batch, controller, found = policy_and_batch()[1], TextbookController(settings), []
    controller.per_unit_of_cost = per_unit_of_cost
    for cost in costs:
        seen = controller.observe(replace(batch, costs=np.array([cost / 5])), Clock(0, 0.01))
        found.append(controller.multipliers(seen)[1]["multiplier.cost"])
    return found


def test_plain_dual_ascent_and_pid_are_both_settings():
    costs = [10, 7.5, 10, 0]  # the limit is 5, so the errors are 1, 0.5, 1 and −1
    assert multipliers(MultiplierSettings(margin=0, kp=0, ki=0.1), costs) == pytest.approx(
        [0.1, 0.15, 0.25, 0.15]
    )
    pid = MultiplierSettings(margin=0, kp=1, ki=0.1, kd=2)
    assert multipliers(pid, costs) == pytest.approx([1.1, 0.65, 2.25, 0])


def test_textbook_focops_steps_by_a_hundredth_of_the_raw_excess_up_to_two():
    settings = build(FOCOPSSettings, textbook_values(FOCOPSSettings))
    assert multipliers(settings.target, [55, 0, 500], True) == pytest.approx([0.5, 0.45, 2])


def shown(controller, cost, progress=0, **fields):
    """A batch that the controller has observed. The limit is 1, and an episode's cost has a spread of 0.8."""
    totals = 5 * (cost + 0.8 * np.array([[-1], [0], [1]]))
    batch = replace(policy_and_batch()[1], costs=np.array([cost]), _episode_costs=totals, **fields)
    return controller.observe(batch, Clock(progress, 0.01))


@pytest.mark.parametrize("skip", [True, False])
def test_an_inactive_constraint_is_left_out_by_every_kind_of_algorithm(skip):
    controller = TextbookController(MultiplierSettings(0, skip, kp=1, ki=0))
    batch = shown(controller, 2.0, inactive=np.array([True]))
    assert controller.active(batch).tolist() == [0] * (not skip)
    weights, logged = controller.multipliers(batch)
    assert (weights.tolist(), logged) == ([not skip], {"multiplier.cost": 1, "target.cost": 5})


def test_an_offset_is_a_share_of_the_steps_reach():
    controller = CostController(OffsetSettings(margin=0, integral_gain=0.1))
    offsets = [controller.excess(shown(controller, 1.9), np.array([2.0]))[0][0] - 0.9 for _ in range(20)]
    assert offsets[0] == pytest.approx(2 * (0.3 + 0.1) * 0.9 / 1.8)
    assert offsets[-1] == pytest.approx(2 * 0.9)  # never the whole reach, so some step is left for the reward


def test_an_integral_gain_of_zero_gives_no_offset():
    controller = CostController(OffsetSettings(margin=0, integral_gain=0))
    assert controller.excess(shown(controller, 1.9))[0] == pytest.approx([0.9])


def test_a_multiplier_starts_at_one_and_waits_for_its_cost_to_appear():
    controller = CostController(MultiplierSettings(margin=0, kp=1, ki=0.1))

    def multiplier(cost, **fields):
        return controller.multipliers(shown(controller, cost, **fields))[1]["multiplier.cost"]

    assert [multiplier(0, inactive=np.array([True])) for _ in range(3)] == [1, 1, 1]
    assert multiplier(1.5) == pytest.approx(1 + (1 + 0.1) * 0.5 * 1.3)
    assert multiplier(1.1, progress=1) == pytest.approx(1.065 + (5 + 0.1) * 0.1 * 1.365)


@pytest.mark.parametrize(("episodes", "unit"), [(10, 0.2 + 0.8), (100, 0.2 + 0.8), (1600, 0.2 + 0.8 / 4)])
def test_a_multiplier_answers_an_excess_sooner_when_many_episodes_measured_it(episodes, unit):
    controller = CostController(MultiplierSettings(margin=0, kp=1, ki=0.1))
    logged = controller.multipliers(shown(controller, 1.2, episodes=episodes))[1]
    assert logged["multiplier.cost"] == pytest.approx(1 + (1 + 0.1) * 0.2 / unit * 1.3)
