"""The test for hidden state, on plants whose state is known."""

import numpy as np
import pytest

from safe_po.ops.hidden_state import history_gain
from safe_po.runs.findings import TELLING_GAIN


def pendulum(seed, delay=0, episodes=40, length=100):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(episodes):
        (angle, rate), torques = rng.uniform(-2, 2, 2), rng.normal(size=length + delay)
        for t in range(length):
            rows.append((angle, rate, torques[t + delay], np.cos(angle), t))
            rate += 0.1 * (2 * torques[t] - 3 * np.sin(angle) - 0.3 * rate)
            angle += 0.1 * rate
    columns = np.array(rows)
    return columns[:, :2], columns[:, 2:3], columns[:, 3], columns[:, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_speed_or_a_delay_needs_a_history_and_the_whole_state_does_not(seed):
    obs, *rest = pendulum(seed)
    assert history_gain(obs, *rest) < 0.05
    assert history_gain(obs[:, :1], *rest) > TELLING_GAIN
    assert history_gain(*pendulum(seed, delay=2)) > TELLING_GAIN


def test_too_few_steps_or_too_many_features_cannot_tell():
    assert history_gain(*pendulum(0, episodes=5)) is None
    obs, *rest = pendulum(0)
    assert history_gain(np.tile(obs, 11), *rest) is None
