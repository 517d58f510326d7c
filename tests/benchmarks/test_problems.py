"""The small problems' stated figures, on a sample of the episodes that gave them."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from benchmarks.parity import standard_error
from benchmarks.problems import PROBLEMS
from benchmarks.untuned import measure


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_the_controller_earns_its_reference_inside_the_limits_and_doing_nothing_the_floor(name):
    problem = PROBLEMS[name]
    check_env(problem.env(), skip_render_check=True)
    idle, driven = problem.play(lambda _: problem.idle, 200)[:, 0], problem.play(problem.controller, 200)
    assert abs(idle.mean() - problem.floor) <= 3 * standard_error(idle) + 0.05
    assert abs(driven[:, 0].mean() - problem.reference) <= 3 * standard_error(driven[:, 0])
    assert (driven.mean(axis=0) - 3 * standard_error(driven) <= [np.inf, *problem.limits.values()]).all()


def test_a_third_of_the_problems_is_held_out():
    assert 3 * sum(problem.held_out for problem in PROBLEMS.values()) >= len(PROBLEMS) >= 20


def test_a_policy_that_has_learnt_nothing_scores_little_and_is_over_its_limit(monkeypatch):
    monkeypatch.setattr("benchmarks.untuned.EPISODES", 30)
    score, share, excess, verdict = measure("cpo", "drone", 0, {"steps": 2000})
    assert abs(score) < 0.1
    assert min(share, excess) > 5
    assert verdict == "not met"
