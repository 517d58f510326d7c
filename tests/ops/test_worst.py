import numpy as np
import pytest

from safe_po.ops.lasting_worst import lasting_worst

STEPS = np.arange(1, 2001)


def test_a_first_policys_costs_are_forgotten():
    costs = 20 + 500 * np.exp(-STEPS / 100)
    assert 20 < lasting_worst(STEPS, costs) < 41


@pytest.mark.parametrize("spikes", [1, 3, 30])
@pytest.mark.parametrize("first_cost", [0, 90])
def test_a_rare_cost_at_a_steady_rate_is_kept(spikes, first_cost):
    rng, kept = np.random.default_rng(spikes), 0
    for _ in range(400):
        costs = np.where(STEPS < 300, first_cost, 1.0)
        costs[rng.choice(len(STEPS), spikes)] = 200
        kept += lasting_worst(STEPS, costs) == 200
    assert kept >= 0.98 * 400


@pytest.mark.parametrize("costs", [[0, 0, 0], [-5, -9, -7], [3]])
def test_costs_of_any_sign(costs):
    assert lasting_worst(STEPS[: len(costs)], np.array(costs, float)) == max(costs)
