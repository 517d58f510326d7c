"""A start from a controller."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import safe_po
from helpers import StopError, quick, stop_at
from safe_po import InputError
from safe_po.cli import main
from toys import Reach, Shows

SMALL = {"steps": 2000, "batch_size": 1000, "limit": 5, "eval_episodes": 0}


def steady(obs):
    return obs[0] * np.array([-0.2, 0.8])


class Tightrope(gymnasium.Env):
    """Unstable about 0, where it starts and where its controller stays, and a fall ends it."""

    observation_space, action_space = Box(-9, 9, (1,), np.float32), Box(-2, 2, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = 0.0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.x, self.t = 1.5 * self.x + float(action[0]), self.t + 1
        fell = abs(self.x) > 0.4
        return np.array([self.x], np.float32), 1.0, fell, self.t == 30, {"cost": float(fell)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"squash": True},
        {"history": 2, "observe": "spent"},
        {"network": lambda inputs, outputs: torch.nn.Linear(inputs, outputs)},
        {"env": lambda: gymnasium.vector.SyncVectorEnv([Reach] * 300), "num_envs": 300, "steps": 6000},
    ],
)
def test_the_first_policy_acts_as_the_controller_and_the_run_reports_that(options):
    run = quick("run", init=steady, **SMALL | options)
    first = run.progress.dropna(subset="return").iloc[0]
    assert (run.controller.return_, run.controller.costs["cost"]) == pytest.approx((-10, 4), abs=1e-4)
    assert (first["return"], first["cost.cost"]) == pytest.approx((-10, 4), abs=1)
    assert "return -10, cost 4" in str(safe_po.load_run("run"))


def test_it_learns_the_way_back_from_its_own_errors_with_noise_that_keeps_the_limit():
    run = quick("run", env=Tightrope, init=lambda obs: -1.5 * obs, **SMALL | {"limit": 0.02})
    assert run.progress["cost.cost"][0] == 0
    assert quick("bare", env=Tightrope, **SMALL | {"limit": 0.02}).progress["cost.cost"][0] > 0.9


@pytest.mark.slow
def test_the_controller_plays_a_tenth_of_the_steps_where_a_batch_is_too_small_to_show_its_rare_cases():
    options = SMALL | {"limit": 0.02, "steps": 9600, "batch_size": 240}
    assert quick("run", env=Tightrope, init=lambda obs: -1.5 * obs, **options).controller.episodes >= 960 / 30


@pytest.mark.slow
def test_the_critics_are_fitted_before_the_first_update():
    assert quick("run", init=steady, **SMALL).progress["explained_variance.cost"][0] > 0.9


@pytest.mark.slow
def test_a_given_noise_holds():
    entropy = quick("run", init=steady, log_std=-1, max_kl=1e-6, **SMALL).progress["entropy"][0]
    assert entropy == pytest.approx(2 * (-1 + 0.5 * np.log(2 * np.pi * np.e)), abs=0.01)


@pytest.mark.slow
def test_discrete_choices_are_imitated():
    def make():
        return Shows(Discrete(3), Discrete(3, start=5), lambda obs, action: float(action == 7 - obs))

    run = quick("run", "trpo", make, init=lambda obs: 7 - obs, **SMALL | {"limit": None})
    assert run.progress["return"][0] > 9.8
    assert run.policy.act([0, 1, 2]).tolist() == [7, 6, 5]


@pytest.mark.slow
def test_a_file_serves_workers_sweeps_and_resuming():
    Path("pd.py").write_text("def act(obs):\n    return obs[0] * 0.3, obs[0] * 0.8\n")
    whole = quick("whole", init="pd.py:act", limit=5, workers=2)
    with pytest.raises(StopError):
        quick("run", init="pd.py:act", limit=5, callback=stop_at(2))
    with pytest.raises(InputError, match=r"--init pd\.py:act, not"):
        quick("run", init=steady, limit=5, resume=True)
    swept = safe_po.sweep(
        "cpo", Reach, init="pd.py:act", limit=5, steps=100, eval_episodes=0, out="s", quiet=True
    )
    assert swept.runs[0].controller.costs["cost"] == pytest.approx(6.5)
    Path("pd.py").unlink()
    assert main(["resume", "run", "--quiet"]) == 0
    resumed = safe_po.load_run("run")
    assert (resumed.evaluation, resumed.controller) == (whole.evaluation, whole.controller)


def test_a_controller_that_cannot_be_found():
    with pytest.raises(InputError, match="There is no file"):
        quick("run", init="pd.py:act", limit=5)
    quick("run", init=lambda obs: [0, 0], limit=5)
    with pytest.raises(InputError, match="Pass it again: init="):
        safe_po.train(config="run/config.json")
