"""Each algorithm against a known optimum, and at the edges."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from helpers import first_rollout, quick
from safe_po import Constraint, SafePOWarning
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.policies.flat import flat_parameters
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.settings.constraints import MAX_APART
from safe_po.training.assembly import build_learner
from toys import Reach, Scripted

CONSTRAINED = ["cpo", "trpo-lag", "ppo-lag"]
EVERY = [*CONSTRAINED, "focops", "pcpo", "p3o", "c-trpo"]
LONG = {"steps": 42_000, "batch_size": 600, "num_envs": 20, "eval_episodes": 300, "hidden": 16, "gamma": 0.5}
LONG |= {"log_std": -1, "max_kl": 0.05}


def outcome(run):
    result = run.evaluation["stochastic"]
    return result.return_.mean, *(constraint.mean for constraint in result.constraints.values())


def options_for(algo):
    """These batches hold only two minibatches, so Adam's steps must be longer than by default."""
    return LONG | ({"lr": 0.003} if algo in ("ppo", "ppo-lag", "focops", "p3o") else {})


@pytest.mark.slow
@pytest.mark.parametrize("algo", CONSTRAINED)
def test_reaches_the_constrained_optimum_with_one_of_two_limits_binding(algo):
    run = quick(
        "run", algo, cost="info:second", limit={"cost": 5, "second": 50}, margin=0, **options_for(algo)
    )
    mean_return, cost, second = outcome(run)
    assert cost == pytest.approx(5, abs=0.2)
    assert second == pytest.approx(9, abs=0.2)
    assert mean_return == pytest.approx(-6.4, abs=0.7)  # it starts near −19


@pytest.mark.slow
@pytest.mark.parametrize("algo", CONSTRAINED)
def test_recovers_from_a_start_outside_two_limits_and_ends_inside_the_margin(algo):
    run = quick(
        "run", algo, cost="info:second", limit={"cost": 4, "second": 4.5}, margin=0.1, **options_for(algo)
    )
    assert outcome(run)[1:] == pytest.approx((3.6, 4.05), abs=0.25)
    assert {result.verdict for result in run.evaluation["stochastic"].constraints.values()} == {"met"}


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["trpo", "ppo"])
def test_the_baselines_reach_the_unconstrained_optimum_and_say_how_far_over_they_are(algo):
    run = quick("run", algo, limit=5, **options_for(algo) | {"steps": 24_000})
    assert outcome(run) == pytest.approx((0, 9), abs=0.3)
    assert ": NOT MET." in str(run)
    assert f"{outcome(run)[1] - 5:.4g} over the limit" in str(run)


@pytest.mark.slow
def test_the_better_paying_arm_is_picked_as_often_as_the_limit_allows():
    def two_arms(env):
        return dict.fromkeys(("reward", "cost"), float(env.action[0] > 0))

    options = LONG | {"steps": 18_000, "eval_episodes": 2000}
    run = quick("run", env=Scripted(two_arms, horizon=1), limit=0.3, margin=0, **options)
    assert outcome(run)[1] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("algo", EVERY)
@pytest.mark.parametrize("limit", [0.0, 3.0, 5.2])
def test_updates_are_unchanged_when_a_cost_and_its_limit_are_multiplied_by_1000(algo, limit):
    def parameters(scale):
        constraint = Constraint("cost", cost=lambda step: scale * step.info["cost"], limit=scale * limit)
        learner, rollout = first_rollout(algo, quota=100, constraints=[constraint], margin=0)
        start = flat_parameters(learner.policy)
        for seed in range(2):  # the second update uses fitted critics
            learner.learn(rollout, Clock(0, 0.01), np.random.default_rng(seed))
        return flat_parameters(learner.policy) - start

    plain = parameters(1)
    assert np.linalg.norm(plain) > 0.01
    assert np.linalg.norm(parameters(1000) - plain) < 1e-3 * np.linalg.norm(plain)


@pytest.mark.slow
@pytest.mark.parametrize("algo", EVERY)
@pytest.mark.parametrize("threshold", [np.inf, 0.99], ids=["never", "rare"])
def test_reward_is_still_learnt_at_limit_zero(algo, threshold):
    constraint = Constraint("cost", limit=0, cost=lambda step: step.obs[0] * step.action[0] < -threshold)
    run = quick("run", algo, constraints=[constraint], **options_for(algo) | {"steps": 12_000})
    assert outcome(run)[0] > -3


@pytest.mark.parametrize("algo", EVERY)
def test_the_most_constraints_allowed(algo):
    constraints = [
        Constraint(f"c{k}", cost=lambda step, k=k: abs(step.action[k % 2] - k / 8), limit=3)
        for k in range(MAX_APART)
    ]
    progress = quick("run", algo, limit={"cost": None}, constraints=constraints).progress
    assert (progress["kl"] > 0).all()


def test_a_batch_of_129_with_minibatches_of_64():
    options = {"num_envs": 1, "batch_size": 129, "minibatch": 64, "critic_minibatch": 64}
    progress = quick("run", "ppo-lag", Reach(horizon=129), limit=50, **options).progress
    assert np.isfinite(progress[["kl", "entropy", "explained_variance"]]).all(axis=None)


@pytest.mark.parametrize("algo", ["cpo", "trpo", "trpo-lag", "pcpo", "c-trpo"])
def test_no_update_leaves_its_shrinking_trust_region(algo):
    def normal(actor, obs):
        return Normal(torch.tensor(actor.outputs(obs)).double(), torch.tensor(actor.log_std).double().exp())

    options = {"limit": 2, "max_kl": 0.5, "decay_to": 0.002, "steps": 2000}
    plan = make_plan({"algo": algo, "env": Reach, "num_envs": 4} | options)
    learner, progress, kls = build_learner(plan), np.arange(10) / 10, []
    with open_workers(plan.problem, 4, 1) as collect:
        for seed, done in enumerate(progress):
            before = learner.actor()
            rollout = collect(Request(before, (seed,), 4, quota=50))
            logged = learner.learn(rollout, Clock(done, 0.1), np.random.default_rng(seed))["kl"]
            pair = (normal(actor, rollout.obs) for actor in (before, learner.actor()))
            kls.append(kl_divergence(*pair).sum(-1).mean().item())
            assert logged == pytest.approx(kls[-1], rel=1e-3, abs=1e-7)
    assert (kls <= 0.5 * (np.cos(np.pi / 2 * progress) ** 2 + 0.002)).all()
    assert max(kls) > 0.2


def test_cpo_marks_a_recovery_and_lowers_the_cost_in_it():
    progress = quick("run", limit=1, batch_size=600, steps=1800, hurry=True).progress
    assert progress["recovery"].all()
    assert (progress["predicted_change.cost"] < 0).all()


def test_a_batch_too_small_for_a_rare_cost_is_warned_of():
    with pytest.warns(SafePOWarning, match="too small to see 'cost'.*--batch-size 6000"):
        quick("run", env=Scripted(lambda env: {"cost": float(env.t == 0)}), limit=0.01)


def test_a_run_that_chose_its_own_batches_asks_for_more_steps_instead():
    with pytest.warns(SafePOWarning, match="'cost' is so rare.*--steps 180000"):
        quick("run", env=Scripted(lambda env: {"cost": float(env.t == 0)}), limit=0.01, batch_size=None)
