"""The controller of the target, on worked numbers."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import policy_and_batch
from safe_po.algos.lagrangian import Penalty
from safe_po.algos.target import PID, Controller
from safe_po.settings.algorithms import FOCOPSSettings
from safe_po.settings.fields import build, textbook_values
from safe_po.settings.groups import MultiplierSettings, OffsetSettings


def test_pid_on_worked_numbers():
    controller = PID(kp=1.0, ki=0.5, kd=2.0, cap=10.0)
    outputs = [controller.update(np.array([error]))[0] for error in (1.0, 2.0, 1.0, -10.0, -10.0)]
    assert outputs == [1 + 0.5, 2 + 1.5 + 2, 1 + 2, 0, 0]


def test_a_patient_integral_starts_once_the_error_stops_falling():
    pid = PID(kp=0.0, ki=0.5, kd=0.0, cap=10.0)
    errors = np.array([[4, -1], [3, 2], [3, 1], [1, -1]])
    outputs = [pid.update(error, patient=True).tolist() for error in errors]
    assert outputs == [[0, 0], [0, 1], [1.5, 1.5], [2, 1]]


def test_the_integral_does_not_wind_up_past_either_end():
    controller = PID(kp=0.0, ki=1.0, kd=0.0, cap=3.0)
    outputs = [controller.update(np.array([error]))[0] for error in (100.0, -1.0, -100.0, 1.0)]
    assert outputs == [3, 2, 0, 1]


def multipliers(settings, costs, raw_costs=False):
    batch, controller = policy_and_batch()[1], Penalty(settings, raw_costs)
    return [
        controller.update(replace(batch, costs=np.array([cost / 5])))[2]["multiplier.cost"] for cost in costs
    ]


def test_plain_dual_ascent_and_pid_are_both_settings():
    costs = [10, 7.5, 10, 0]  # the limit is 5, so the errors are 1, 0.5, 1 and −1
    assert multipliers(MultiplierSettings(margin=0, kp=0, ki=0.1), costs) == pytest.approx(
        [0.1, 0.15, 0.25, 0.15]
    )
    pid = MultiplierSettings(margin=0, kp=1, ki=0.1, kd=2)
    assert multipliers(pid, costs) == pytest.approx([1.1, 0.65, 2.25, 0])


@pytest.mark.parametrize(("progress", "target"), [(0, 0.8**3), (0.5, 0.8**2), (1, 0.8)])
def test_the_target_starts_further_inside_and_ends_at_the_margin(progress, target):
    batch = policy_and_batch()[1]
    at_the_limit = replace(batch, costs=batch.limits, progress=progress)
    settings = OffsetSettings(margin=0.2, early_margins=3, integral_gain=0)
    assert Controller(settings).constraints(at_the_limit)[0] == pytest.approx([1 - target])


@pytest.mark.parametrize(("gain", "cap"), [(0.15, 2), (1, 12)])
def test_a_larger_integral_gain_offsets_further_and_still_unwinds_soon(gain, cap):
    batch = policy_and_batch()[1]
    controller = Controller(OffsetSettings(margin=0, integral_gain=gain))

    def offset_after(iterations, cost):
        for _ in range(iterations):
            c = controller.constraints(replace(batch, costs=cost * batch.limits))[0]
        return c - (cost - 1)

    assert offset_after(50, cost=2) == pytest.approx([cap])
    assert offset_after(14, cost=0) == pytest.approx([0])


def test_textbook_focops_steps_by_a_hundredth_of_the_raw_excess_up_to_two():
    settings = build(FOCOPSSettings, textbook_values(FOCOPSSettings))
    assert multipliers(settings.target, [55, 0, 500], settings.raw_costs) == pytest.approx([0.5, 0.45, 2])


@pytest.mark.parametrize("skip", [True, False])
def test_an_inactive_constraint_is_left_out_by_every_kind_of_algorithm(skip):
    batch = replace(policy_and_batch()[1], silent=np.array([True]), costs=np.array([2.0]))
    assert Controller(OffsetSettings(skip_silent=skip)).active(batch).tolist() == [0] * (not skip)
    weights, logged = Controller(MultiplierSettings(0, skip, kp=1, ki=0)).multipliers(batch)
    assert (weights.tolist(), logged) == ([not skip], {"multiplier.cost": 1, "target.cost": 5})


def test_a_multiplier_sees_no_more_than_the_largest_error():
    assert multipliers(MultiplierSettings(margin=0, kp=0, ki=1, max_error=2), [500, 10]) == [2, 3]


def test_the_offset_waits_while_a_first_policys_excess_falls():
    batch, controller = policy_and_batch()[1], Controller(OffsetSettings(margin=0, integral_gain=0.5))
    logged = [controller.constraints(replace(batch, costs=np.array([cost])))[1] for cost in (4, 3, 2, 2)]
    assert [each["tightening.cost"] for each in logged] == [0, 0, 0, 0.5 * 5]  # the limit is 5


def relative(batch, cost, **fields):
    """The target is 1, and an episode's cost has a spread of 0.8."""
    return replace(batch, costs=np.array([cost]), _targets=np.ones(1), _spreads=np.array([0.8]), **fields)


def test_under_the_gains_rule_an_offset_is_a_share_of_the_steps_reach():
    batch, controller = policy_and_batch()[1], Controller(OffsetSettings(integral_gain=0.1))
    offsets = [controller.constraints(relative(batch, 1.9), np.array([2.0]))[0][0] - 0.9 for _ in range(20)]
    assert offsets[0] == pytest.approx(2 * (0.3 + 0.1) * 0.9 / 1.8)
    assert offsets[-1] == pytest.approx(2 * 0.9)  # never the whole reach, so some step is left for the reward


def test_under_the_gains_rule_a_multiplier_starts_at_one_and_waits_for_its_cost_to_appear():
    batch, controller = policy_and_batch()[1], Controller(MultiplierSettings(kp=1, ki=0.1))

    def multiplier(cost, **fields):
        return controller.multipliers(relative(batch, cost, **fields))[1]["multiplier.cost"]

    assert [multiplier(0, silent=np.array([True])) for _ in range(3)] == [1, 1, 1]
    assert multiplier(1.5) == pytest.approx(1 + (1 + 0.1) * 0.5 * 1.3)
    assert multiplier(1.1, progress=1) == pytest.approx(1.065 + (5 + 0.1) * 0.1 * 1.365)


@pytest.mark.parametrize(("episodes", "unit"), [(10, 0.2 + 0.8), (100, 0.2 + 0.8), (1600, 0.2 + 0.8 / 4)])
def test_a_multiplier_answers_an_excess_sooner_when_many_episodes_measured_it(episodes, unit):
    batch = relative(policy_and_batch()[1], 1.2, episodes=episodes)
    logged = Controller(MultiplierSettings(kp=1, ki=0.1)).multipliers(batch)[1]
    assert logged["multiplier.cost"] == pytest.approx(1 + (1 + 0.1) * 0.2 / unit * 1.3)
