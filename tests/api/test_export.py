import json
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space
from torch import nn

from helpers import quick
from safe_po import InputError, SafePOError, export, load_policy
from safe_po.cli import main
from toys import HOPPER, Reach, Scripted, Shows

pytestmark = pytest.mark.usefixtures("one_core")

FLAT = Box(-3, 3, (4,))
BOUNDS = Box(np.array([-2, 0, -np.inf], np.float32), np.array([0.1, 9, np.inf], np.float32))


def pay(obs, action):
    return -float(np.square(action).sum())


def act(model, inputs):
    session = onnxruntime.InferenceSession(model.path)
    kinds = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    assert {each.name for each in session.get_inputs()} == set(inputs)
    return session.run(
        ["action"], {each.name: inputs[each.name].astype(kinds[each.type]) for each in session.get_inputs()}
    )[0]


def named(value, name="observation"):
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for label, part in parts for key, leaf in named(part, f"{name}.{label}").items()}
    return {name: value}


def encoder(inputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.LayerNorm(8), nn.GELU(), nn.Dropout())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observations", "actions", "options"),
    [
        (FLAT, BOUNDS, {}),
        (Box(0, 255, (2, 3), np.uint8), Box(-5, 3, (2, 2)), {"squash": True}),
        (Box(1e4, 1e4 + 0.1, (2,)), Box(-1, 1, ()), {"float64": True}),
        (Discrete(5, start=-2), Discrete(3, start=4), {}),
        (
            Dict(b=FLAT, a=Tuple([MultiDiscrete([2, 3]), MultiBinary(2)])),
            MultiDiscrete([3, 2], start=[1, 0]),
            {},
        ),
        (FLAT, MultiBinary(3), {}),
        (FLAT, BOUNDS, {"network": encoder}),
    ],
    ids=["gaussian", "squashed", "offset", "categorical", "nested", "binary", "own network"],
)
def test_onnxruntime_agrees_with_the_policy_at_any_batch_size(observations, actions, options):
    run = quick("run", "trpo", lambda: Shows(deepcopy(observations), actions, pay), max_kl=1, **options)
    model = export(run)
    onnx.checker.check_model(model.path, full_check=True)
    for size in (1, 77):
        space = batch_space(observations, size)
        space.seed(size)
        obs = space.sample()
        expected, found = run.policy.act(obs), act(model, named(obs))
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)
        assert all(actions.contains(np.asarray(action, actions.dtype)) for action in found)
    assert len(np.unique(found, axis=0)) > 1 or not isinstance(actions, Box)


@pytest.mark.slow
def test_float64_serves_an_observation_that_float32_cannot_hold():
    env = Scripted(lambda env: {"reward": float(env.action[0] * (env.t - 10))}, offset=1e9)
    run, obs = quick("run", "trpo", env, scaling={"mean": 1e9, "std": 9}), 1e9 + np.arange(20.0)[:, None]
    np.testing.assert_allclose(
        act(export(run, float64=True), {"observation": obs}), run.policy.act(obs), atol=1e-5
    )
    assert np.ptp(run.policy.act(obs)) > 0.01
    with pytest.raises(SafePOError, match=r"not written.*--float64"):
        export(run, out="single.onnx")
    assert not Path("single.onnx").exists()


@pytest.mark.slow
def test_the_command_prints_the_verdict_of_the_policy_that_it_wrote(capfd):
    run = quick("run", env=HOPPER)
    assert main(["export", "run"]) == 0
    printed = capfd.readouterr()
    assert ("warning" in printed.err, "Sampled" in printed.out) == (False, False)
    assert str(run.evaluation["deterministic"]) in printed.out
    assert "observation: float32 [batch, 11]" in printed.out
    stored = onnx.load("run/policy.onnx")
    about = json.loads({each.key: each.value for each in stored.metadata_props}["safe_po"])
    assert about["verdicts"]["cost"]["verdict"] == run.evaluation["deterministic"].constraints["cost"].verdict
    assert sys.prefix.encode() not in Path("run/policy.onnx").read_bytes()

    best, obs = export("run", best=True, out="best.onnx", quiet=True), np.ones((1, 11))
    assert (best.evaluation.best, best.evaluation.mode) == (True, "deterministic")
    np.testing.assert_allclose(
        act(best, {"observation": obs}), load_policy("run", best=True).act(obs), atol=1e-5
    )
    with pytest.raises(InputError, match="--overwrite"):
        export("run", out="best.onnx")
    quick("run", env=HOPPER, overwrite=True)
    assert not Path("run/policy.onnx").exists()


@pytest.mark.slow
def test_bounds_that_float32_cannot_hold_are_kept():
    space = Box(-0.1, 0.1, (1,), np.float64)
    run = quick("run", "trpo", Scripted(lambda env: {"reward": env.action[0]}, action_space=space), max_kl=9)
    actions = act(export(run), {"observation": np.linspace(-99, 99, 50)[:, None]}).astype(np.float64)
    assert 0.0999 < np.abs(actions).max() <= 0.1


@pytest.mark.slow
def test_another_network_is_judged_afresh():
    def network(activation):
        return nn.Sequential(nn.Linear(1, 4), activation)

    run = quick("run", "trpo", network=network(nn.Tanh()))
    trained = pytest.approx(run.evaluation["deterministic"].return_.values, rel=1e-5)
    assert export("run", network=network(nn.ReLU()), quiet=True).evaluation.return_.values != trained
    assert export(run).evaluation.return_.values == trained


def test_a_policy_that_cannot_be_judged_says_so():
    quick("run", "trpo", Reach(), eval_episodes=0)
    assert "No verdict on this policy" in str(export("run"))


def test_a_network_that_cannot_be_traced_writes_nothing():
    class Branches(nn.Linear):
        def forward(self, obs):
            return super().forward(obs if obs.abs().max().item() < 1e9 else -obs)

    run = quick("run", "trpo", network=Branches(1, 2))
    with pytest.raises(InputError, match=r"cannot (export this network|run this model)"):
        export(run)
    assert not Path("run/policy.onnx").exists()


def test_missing_packages_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match="pip install onnxscript"):
        export("run")


def test_the_stamp_is_earned_by_the_file_itself():
    # Rounding to float32 is far too small to refuse, and yet it decides this cost.
    bound = 0.1
    space = Box(np.array([bound]), np.array([bound + 1e-12]), dtype=np.float64)
    env = Scripted(lambda env: {"cost": abs(env.action[0] - bound) > 1e-10}, action_space=space)
    run = quick("run", "trpo", env, limit=10, worst=20, eval_episodes=40)
    assert run.evaluation["deterministic"].constraints["cost"].verdict == "met"
    (stamp,) = onnx.load(export(run).path).metadata_props
    assert json.loads(stamp.value)["verdicts"]["cost"]["verdict"] == "not met"
