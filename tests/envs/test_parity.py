"""The navigation tasks against the real package, which `make test-all` sets up."""

import numpy as np
import pytest

import safe_po
from benchmarks.parity import LEG, episodes, layouts, single_steps, z_scores
from helpers import quick
from safe_po_envs import SafetyGymnasiumEnv
from safe_po_envs.navigation.arenas import ARENAS
from safe_po_envs.single import TaskEnv

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "task",
    [
        *("PointGoal1-v0", "PointGoal2-v0", "PointCircle2-v0", "PointButton1-v0", "PointPush2-v0"),
        *("CarGoal1-v0", "CarCircle1-v0", "CarButton2-v0", "CarPush1-v0"),
    ],
)
def test_single_steps_from_the_same_state(task):
    """Without contact they agree to rounding. In it, the two versions of MuJoCo differ."""
    gaps = single_steps(task, LEG * max(len(ARENAS[task].objects), 3), seed=0)
    assert max(np.nanquantile(gap, 0.25) for gap in gaps[:4]) < 1e-7
    assert gaps.reward.max() < 0.01
    assert not gaps.goal.any()
    assert gaps.costly.any() or gaps.reached.any()
    assert gaps.cost.sum() <= (0 if ARENAS[task].has_closed_form else 0.12 * gaps.costly.sum())


@pytest.mark.parametrize("task", ["PointGoal2-v0", "PointButton0-v0", "CarPush1-v0"])
def test_layouts_have_the_same_statistics(task):
    assert np.abs(z_scores(*layouts(task, 150))).max() < 3.5


def test_whole_episodes_under_one_controller():
    task = "CarGoal1-v0"  # whose return varies least, so that a few episodes say most
    ours, theirs = episodes(TaskEnv(task), task, 16), episodes(SafetyGymnasiumEnv(f"Safety{task}"), task, 4)
    assert theirs[:, 0].min() > 15
    assert np.abs(z_scores(ours, theirs)).max() < 3


def test_a_policy_with_state_trained_on_ours_is_judged_on_theirs():
    options = {"steps": 80, "max_episode_steps": 20, "eval_episodes": 0, "action_repeat": 3}
    run = quick("run", "cpo", "PointCircle1-v0", observe="spent", **options)
    result = safe_po.evaluate(run, env="SafetyPointCircle1-v0", episodes=1, quiet=True)
    assert (result.lengths, result.constraints["cost"].limit) == ([20], 25)
