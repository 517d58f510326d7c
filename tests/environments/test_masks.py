"""No forbidden action is ever taken: `Doors` breaks at one."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import DummyVecEnv

import safe_po
from helpers import first_rollout, quick
from safe_po import InputError
from safe_po.api.onnx_player import open_session
from safe_po.ops.clock import Clock
from safe_po.parts import mlp
from safe_po.policies.flat import fisher_product, flat_parameters
from safe_po.settings.algorithms import ALGORITHMS
from toys import Doors

MODES = list(gymnasium.vector.AutoresetMode)


def test_the_distribution_is_that_of_the_allowed_options_alone():
    torch.manual_seed(0)
    policy = safe_po.CategoricalPolicy(mlp([2, 3, 4]).double(), [4], masked=True)
    inputs, kept = torch.randn(6, 2).double(), [0, 2, 3]
    obs = torch.cat((inputs, torch.tensor([[1, 0, 1, 1.0]]).expand(6, 4)), 1)
    names, shapes = zip(
        *((name, each.shape) for name, each in policy.network.named_parameters()), strict=True
    )

    def plain(flat):
        pieces = (
            piece.view(shape)
            for piece, shape in zip(flat.split([s.numel() for s in shapes]), shapes, strict=True)
        )
        logits = torch.func.functional_call(policy.network, dict(zip(names, pieces, strict=True)), inputs)
        return torch.distributions.Categorical(logits=logits[:, kept])

    flat, masked = torch.from_numpy(flat_parameters(policy)), policy(obs)
    torch.testing.assert_close(masked.entropy(), plain(flat).entropy())
    torch.testing.assert_close(masked.log_prob(torch.full((6, 1), 2)), plain(flat).log_prob(torch.ones(6)))
    hessian = torch.autograd.functional.hessian(
        lambda new: torch.distributions.kl_divergence(plain(flat), plain(new)).mean(), flat
    )
    vector = torch.randn_like(flat)
    np.testing.assert_allclose(fisher_product(policy, obs, 0)(vector.numpy()), hessian @ vector, atol=1e-12)


def test_the_ratio_is_of_the_masked_policy():
    learner, played = first_rollout(env=Doors, quota=50)
    batch = learner.estimate(played, Clock(), np.random.default_rng(0)).batch()
    np.testing.assert_allclose(batch.old_log_prob, np.log(0.5), rtol=1e-6)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_trains_under_masks(algo):
    run = quick("run", algo, partial(Doors, (4, 3)), limit=1, critic="q" if algo == "cpo" else None)
    assert algo in ("sac", "sac-lag", "auto") or 0 < run.progress["kl"].max() < 1
    assert run.progress["entropy"].max() <= 2 * np.log(2) + 1e-6


@pytest.mark.slow
def test_it_learns_the_best_allowed_option():
    run = quick("run", "trpo", Doors, steps=10_000, batch_size=500, eval_episodes=300)
    assert run.evaluation["deterministic"].return_.mean == pytest.approx(5 * 14 / 6, abs=0.3)


@pytest.mark.parametrize("by_method", [False, True])
@pytest.mark.parametrize("kind", [*MODES, "sb3", "async"])
def test_a_simulators_masks_are_obeyed(kind, by_method):
    makers = [partial(Doors, by_method=by_method)] * 3

    def make():
        if kind in MODES:
            return gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=kind)
        return (
            DummyVecEnv(makers) if kind == "sb3" else gymnasium.vector.AsyncVectorEnv(makers, context="fork")
        )

    run = quick("run", env=make, limit=1, num_envs=3, eval_episodes=4)
    assert run.progress["entropy"].max() <= np.log(2) + 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(("counts", "options"), [((4,), {}), ((4, 3), {"history": 2})])
def test_the_policy_and_its_onnx_file_take_a_mask(counts, options):
    run, env = quick("run", env=partial(Doors, counts, True), limit=1, **options), Doors(counts, True)
    exported = safe_po.export(run, quiet=True)
    assert exported.evaluation.return_ == run.evaluation["deterministic"].return_
    session = open_session(exported.path.read_bytes())
    for seed in range(20):
        obs, mask = env.reset(seed=seed)[0], env.action_masks()
        inputs = {each.name: np.zeros((1, each.shape[1]), np.float32) for each in session.get_inputs()}
        action = session.run(None, inputs | {"action_mask": mask[None]})[0][0]
        assert np.array_equal(action, run.policy.episode().act(obs, mask=tuple(env.open)))
        env.step(action)
        env.step(run.policy.predict([obs], action_masks=[env.action_masks()])[0][0])


def test_taxi_never_picks_up_or_drops_off_in_the_wrong_place():
    wrong = safe_po.Constraint("wrong", cost=lambda step: step.reward == -10, limit=None)
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    costs = [
        quick(str(obeys), "ppo", taxi, constraints=[wrong], action_masks=obeys, eval_episodes=0).progress[
            "cost.wrong"
        ]
        for obeys in (True, False)
    ]
    assert costs[0].max() == 0 < costs[1].min()


def test_an_agent_takes_masks():
    env = Doors()
    options = {
        "steps": 100,
        "batch_size": 50,
        "eval_episodes": 2,
        "out": "run",
        "action_masks": True,
        "quiet": True,
    }
    with safe_po.Agent("ppo", env.observation_space, env.action_space, **options) as agent:
        with pytest.raises(InputError, match="takes a mask at each act"):
            agent.act([0.0])
        while not agent.done:
            obs, info = env.reset()
            for _ in range(5):
                obs, reward, ended, _, info = env.step(agent.act(obs, info["action_mask"]))
                agent.observe(obs, reward, ended)
    assert agent.run.progress["entropy"].max() <= np.log(2) + 1e-6


def test_a_controller_is_imitated_under_masks_and_must_obey_them():
    with pytest.raises(InputError, match=r"The controller <lambda>, at step .* the mask forbids"):
        quick("run", env=Doors, limit=1, init=lambda obs: 3)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([0, 0, 0, 0], "forbids every action"),
        ([1, 1], "each of the 4 options"),
        ([np.nan] * 4, "each of the 4"),
        (None, ""),
    ],
)
@pytest.mark.parametrize("source", [r"action_masks\(\)", r"info\['action_mask'\]"])
def test_a_bad_mask_names_its_source_and_the_step(mask, message, source):
    class Broken(Doors):
        def _show(self):
            obs, info = super()._show()
            if self.by_method:
                self.action_masks = lambda: mask if self.t == 4 else np.concatenate(self.open)
            return obs, {"action_mask": mask} if self.t == 4 else info

    with pytest.raises(InputError, match=f"{source}.* at step 4 of environment 0.*{message}"):
        quick("run", env=partial(Broken, by_method="info" not in source), limit=1)


def test_a_mask_that_only_appears_later_is_refused():
    class Late(Doors):
        def step(self, action):
            self.t += 1
            return (
                np.zeros(1, np.float32),
                0,
                self.t == 9,
                False,
                {"action_mask": [1, 0, 0, 0]} if self.t > 6 else {},
            )

        def _show(self):
            return np.zeros(1, np.float32), {}

    with pytest.raises(InputError, match="appears at step 7 of environment 0"):
        quick("run", "ppo", Late)


def test_a_shield_must_obey_the_mask_from_the_first_trial_on():
    with pytest.raises(InputError, match="the mask forbids"):
        quick("run", env=Doors, limit=1, shield=lambda obs, action: 3)


def test_bad_uses_of_masks():
    policy = quick("run", env=Doors, limit=1).policy
    with pytest.raises(InputError, match="may choose a forbidden action"):
        policy.act([0.0])
    with pytest.raises(InputError, match="forbids every action"):
        policy.act([0.0], mask=[False] * 4)
    with pytest.raises(InputError, match="a row for each of the 2 observations"):
        policy.act([[0.0], [1.0]], mask=[True] * 4)
    with pytest.raises(InputError, match="Leave out --action-repeat"):
        quick("held", env=Doors, limit=1, action_repeat=2)
    assert policy.log_prob([0.0], 1, mask=[0, 1, 0, 0]) == 0
