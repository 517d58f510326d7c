"""Own networks, observation scaling and warm starts."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import nn

import safe_po
from helpers import first_rollout, quick
from safe_po import InputError
from safe_po.cli import main
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from toys import HOPPER, Arms, Reach, Scripted, Shows

ENCODER_FILE = """
from torch import nn
open("imported", "w").close()

class Encoder(nn.Module):
    def __init__(self, inputs, width=12):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout())

    def forward(self, obs):
        return self.layers(obs)
"""
OBS = np.random.default_rng(0).normal(size=(5, 11))


def encoder(inputs):
    return nn.Sequential(nn.Linear(inputs, 12), nn.BatchNorm1d(12), nn.Tanh())


def scaling_of(run):
    scaling = safe_po.load_run(run.path)._stored_policy.actor.network.scaling
    return scaling.mean.tolist(), scaling.std.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cpo", "ppo-lag"])
def test_an_own_encoder_reaches_the_constrained_optimum(algo):
    options = {
        "steps": 42_000,
        "batch_size": 600,
        "num_envs": 20,
        "gamma": 0.5,
        "log_std": -1,
        "max_kl": 0.05,
    }
    options |= {"lr": 0.01, "ki": 0.3, "kp": 4.0} if algo == "ppo-lag" else {}
    run = quick("run", algo, network=encoder, limit=5, margin=0, eval_episodes=300, hidden=16, **options)
    result = run.evaluation["stochastic"]
    assert result.constraints["cost"].mean == pytest.approx(5, abs=0.25)
    assert result.return_.mean == pytest.approx(-6.4, abs=0.7)


@pytest.mark.slow
def test_a_network_from_a_file_is_the_same_in_workers_and_reloads_only_when_passed_again(capfd):
    Path("net.py").write_text(ENCODER_FILE)
    first, second = (
        quick(f"run{n}", env=HOPPER, network="net.py:Encoder", workers=n, num_envs=5) for n in (1, 2)
    )
    assert Path("run1/policy.safetensors").read_bytes() == Path("run2/policy.safetensors").read_bytes()
    assert first.evaluation == second.evaluation

    Path("imported").unlink()
    Path("net.py").write_text(ENCODER_FILE + "# edited")
    assert "The limit is 25" in str(safe_po.load_run("run1"))
    with pytest.raises(InputError, match="Pass it again: network="):
        safe_po.load_policy("run1")
    assert not Path("imported").exists()
    assert (safe_po.load_policy("run1", network="net.py:Encoder").act(OBS) == first.policy.act(OBS)).all()
    with pytest.raises(InputError, match="weights do not fit this network"):
        safe_po.load_policy("run1/policy.safetensors", network=encoder)
    assert main(["eval", "run1", "--episodes", "8", "--json", "--workers", "1"]) == 0
    out, err = capfd.readouterr()
    assert json.loads(out)["return"]["values"] == first.evaluation["stochastic"].return_.values
    assert "net.py:Encoder has changed" in err


def test_an_instance_with_the_right_outputs_is_used_as_it_is_and_left_unchanged():
    module = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 2))
    module[0].requires_grad_(False)
    before = [parameter.clone() for parameter in module.parameters()]
    learner, _ = first_rollout(network=module, scaling="none")
    assert learner.actor().outputs(np.ones((1, 1)))[0] == pytest.approx(module(torch.ones(1)).tolist())

    run = quick("run", network=module, limit=5)
    trained = run.policy._actor.network.module.parameters()
    assert list(map(torch.equal, before, trained)) == [True, True, False, False]
    assert all(map(torch.equal, before, module.parameters()))
    assert module.training
    with pytest.raises(InputError, match="Pass it again"):
        safe_po.evaluate("run")
    assert safe_po.evaluate("run", network=module, episodes=8, workers=1) == run.evaluation["stochastic"]


def test_an_own_network_learns_under_the_scaling_that_it_acted_under_and_is_frozen_early():
    learner, rollout = first_rollout(env=Scripted(offset=3), network=lambda: nn.Linear(1, 1), log_std=-6)
    learner.scaler.update(rollout.obs, Clock())
    batch = learner.estimate(rollout, Clock(), np.random.default_rng(0)).batch()
    assert (batch.old.mean - batch.actions).abs().max() < 0.02
    for progress, shift, mean in [(0.0, 0, 12.5), (0.3, 100, 12.5)]:
        rollout.obs[:] += shift
        learner.learn(rollout, Clock(progress), np.random.default_rng(0))
        assert learner.actor().network.scaling.mean == pytest.approx(mean)


@pytest.mark.slow
def test_attention_and_normalised_weights_train_in_workers():
    def network(inputs):
        first = nn.utils.parametrizations.spectral_norm(nn.Linear(inputs, 8))
        attention = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        return nn.Sequential(first, nn.Unflatten(1, (2, 4)), attention, nn.Flatten())

    assert (quick("run", network=network, limit=5, workers=2, steps=400).progress["kl"] > 0).all()


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.linear, self.function, self.hidden_offset = nn.Linear(1, 3), function, torch.randn(3)

    def forward(self, obs):
        return self.function(self, self.linear(obs))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(7, 2), r"given \(5, 1\), raised RuntimeError.*\[N, inputs\]"),
        (nn.LSTM(1, 2), r"gave tuple"),
        (nn.Linear(1, 2).requires_grad_(False), "parameters that require a gradient"),
        (Applies(lambda _, x: nn.functional.dropout(x)), "two different outputs"),
        (Applies(lambda _, x: x - x.mean(0)), "depends on the other rows"),
        (lambda: Applies(lambda self, x: x + self.hidden_offset), "register_buffer"),
        (Applies(lambda _, x: x * np.nan), "NaN"),
        (lambda shared=nn.Linear(1, 2): shared, "Pass the module itself"),  # noqa: B008
        (nn.Sequential(nn.Linear(1, 2), nn.Hardsigmoid()), "second derivatives.*ppo-lag"),
        (lambda: 3, "must return a torch.nn.Module"),
        (lambda a, b, c: 3, r"a function of \(inputs, outputs\)"),
        ("Encoder", "Give file.py:name"),
    ],
)
def test_a_network_that_cannot_be_trained_is_refused(network, message):
    with pytest.raises(InputError, match=message):
        quick("run", "trpo", network=network)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("running", ([1009.5], [np.std(range(20))])),
        ("None", ([0], [1])),
        ({"low": 1000, "high": [1020]}, ([1010], [10])),
        ({"mean": [3], "std": 2}, ([3], [2])),
        (np.array([[1000], [1004]]), ([1002], [2])),
        (torch.tensor([[1000.0], [1004.0]]), ([1002], [2])),
        ("sample.npy", ([1003], [3])),
    ],
)
def test_each_scaling_is_stored_and_replays_without_its_file(scaling, expected):
    np.save("sample.npy", [[1000], [1006]])
    run = quick("run", "trpo", Scripted(offset=1000), scaling=scaling)
    np.testing.assert_allclose(scaling_of(run), expected)
    Path("sample.npy").unlink()
    assert scaling_of(quick("again", "trpo", Scripted(offset=1000), config="run/config.json")) == scaling_of(
        run
    )


def test_known_ranges_come_from_the_space():
    env = Shows(Dict(speed=Box(np.float32([0, -4]), np.float32([10, 4])), gear=Discrete(2)))
    assert scaling_of(quick("run", "trpo", env, scaling="ranges")) == ([0.5, 0.5, 5, 0], [0.5, 0.5, 5, 4])


@pytest.mark.parametrize(
    ("scaling", "message"),
    [
        ("ranges", r"these features lack them: \[0\]"),
        ("runing", "Did you mean running"),
        ("missing.npy", "Cannot read .*missing.npy"),
        ("objects.npy", "Cannot read .*objects.npy"),
        ([[1, 2], [3, 4]], r"shape \(2, 2\)"),
        ([[1], [np.nan]], "two or more finite"),
        ({"low": [0, 0], "high": 1}, "2 values of low"),
        ({"mean": 0, "std": 0}, "positive std"),
        (([0], [1]), "a tuple"),
        ({"min": 0, "max": 1}, "low and high"),
    ],
)
def test_a_bad_scaling(scaling, message):
    np.save("objects.npy", np.array([[{}], [{}]]))
    with pytest.raises(InputError, match=message):
        quick("run", "trpo", Scripted(), scaling=scaling)


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {}), ({"squash": True, "hidden": [8, 9]}, {"scaling": "none"}), ({"network": encoder}, {})],
    ids=["plain", "rescaled", "own network"],
)
def test_cpo_starts_with_a_ppo_runs_actions_and_its_first_update_stays_near_them(first, second):
    earlier = quick("ppo", "ppo", HOPPER, **first)
    learner, _ = first_rollout("cpo", HOPPER, init=earlier, **second)
    expected = earlier.policy.act(OBS)
    assert np.abs(expected).max() > 0.02
    assert safe_po.Policy(learner.actor()).act(OBS) == pytest.approx(expected, abs=1e-5)
    assert (learner.actor().log_std == earlier.policy._actor.log_std).all()
    run = quick("cpo", "cpo", HOPPER, init=earlier, steps=1, max_kl=1e-10, **second)
    assert run.policy.act(OBS) == pytest.approx(expected, abs=1e-3)


def test_a_warm_start_can_renew_the_noise_replays_and_works_for_choices():
    quick("first", "trpo", Reach)
    assert first_rollout(init="first", log_std=0.25)[0].actor().log_std.tolist() == [0.25, 0.25]
    warm = quick("warm", "trpo", init="first")
    assert quick("again", "trpo", config="warm/config.json").evaluation == warm.evaluation
    further = quick("further", "trpo", config="first/config.json", init="first")
    assert further.config["log_std"] is None
    arms = quick("arms", "trpo", Arms, max_kl=0.3)
    assert quick("more", "trpo", Arms, init=arms.path).progress["return"][0] > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": HOPPER}, "does not fit SafetyHopper"),
        ({"hidden": 8}, r"widths \(64, 64\)"),
        ({"network": encoder}, "built-in network"),
        ({"squash": True}, "gaussian policy"),
        ({"init": "nowhere"}, "not a run"),
    ],
)
def test_a_warm_start_that_does_not_fit(options, message):
    quick("first", "trpo", steps=1)
    with pytest.raises(InputError, match=message):
        make_plan({"algo": "trpo", "env": Reach, "init": "first"} | options)


def test_an_own_networks_warm_start_keeps_its_scaling():
    earlier = quick("first", "trpo", network=encoder)
    assert scaling_of(quick("warm", "trpo", init=earlier)) == scaling_of(earlier)
    with pytest.raises(InputError, match="keeps the observation scaling"):
        quick("other", "trpo", init=earlier, scaling="none")


def test_a_network_past_the_size_limit_is_refused_before_it_is_allocated():
    with pytest.raises(InputError, match="has 1,000,001,000,000 parameters"):
        quick("run", "trpo", network=lambda: nn.Linear(10**6, 10**6))
