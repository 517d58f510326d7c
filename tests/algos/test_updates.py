"""Single updates and losses, on worked numbers."""

import math
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from helpers import Controlled, first_rollout, policy_and_batch, quick
from safe_po import InputError, load_policy
from safe_po.algos.c_trpo import barrier
from safe_po.algos.descent import Descent, clipped_gain
from safe_po.algos.focops import focops_loss
from safe_po.algos.lagrangian import Lagrangian, TextbookController
from safe_po.algos.ppo import clipped_gradient
from safe_po.algos.trust_region import TrustRegion
from safe_po.ops.clock import Clock
from safe_po.policies.flat import flat_gradient, flat_parameters, set_flat_parameters
from safe_po.policies.gaussian import Gaussian
from safe_po.settings.groups import ClipSettings, MultiplierSettings
from toys import Arms, Reach, Scripted


def test_focops_loss_on_three_samples_of_which_one_is_past_the_bound():
    old, actions = Gaussian(torch.zeros(3, 1), torch.zeros(1)), torch.tensor([[1.0], [-1.0], [1.0]])
    batch = replace(
        policy_and_batch()[1],
        old=old,
        actions=actions,
        old_log_prob=old.log_prob(actions),
        advantages=torch.tensor([3.0, -1.5, 6.0]),
    )
    means = torch.tensor([[0.1], [0.0], [0.3]], requires_grad=True)  # KLs of 0.005, 0 and 0.045
    loss = focops_loss(batch, Gaussian(means, torch.zeros(1)), temperature=1.5, delta=0.02)
    ratio = math.exp(0.095)
    assert loss.item() == pytest.approx((0.005 - 2 * ratio + 1) / 3)
    loss.backward()
    assert means.grad[:, 0].tolist() == pytest.approx([(0.1 - 2 * ratio * 0.9) / 3, -1 / 3, 0])


def test_the_barrier_is_the_bregman_divergence_of_x_log_x():
    room, changes = 0.4, np.array([-1, -0.01, 0, 0.2, 0.399])
    left = room - changes
    expected = left * np.log(left) - room * np.log(room) - (np.log(room) + 1) * (left - room)
    assert barrier(changes, np.array(room)) == pytest.approx(expected)
    assert np.isinf(barrier(np.array([0.4, 3]), np.array(room))).all()


@pytest.mark.parametrize("room", [0.01, 0.001])
def test_c_trpo_never_predicts_a_step_past_the_limit_that_trpo_would_take(room):
    def change(algo, **settings):
        policy, batch = policy_and_batch()
        Controlled(algo, policy, (settings)).update(replace(batch, costs=batch.limits - room))
        return batch.changes(policy(batch.obs))[1].item()

    assert 0 < change("c-trpo", margin=0) < room < change("trpo")


def test_textbook_pcpo_leaves_the_trust_region_to_mend_a_large_excess():
    kls = [
        quick(f"{on}", "pcpo", limit=1, max_kl=0.01, textbook=on).progress["kl"][0] for on in (False, True)
    ]
    assert kls[0] <= 0.01 < 0.1 < kls[1]


def test_p3o_is_ppo_until_a_cost_is_predicted_over_its_target():
    def step(algo, limit):
        learner, rollout = first_rollout(algo, quota=100, limit=limit)
        learner.learn(rollout, Clock(0, 0.01), np.random.default_rng(0))
        return flat_parameters(learner.policy)

    np.testing.assert_allclose(step("p3o", 1000), step("ppo", 1000), atol=1e-6)
    assert (quick("run", "p3o", limit=2).progress["predicted_change.cost"] < 0).all()


@pytest.mark.parametrize(("first", "factor"), [(100.0, 0.5), (0.01, 2)])
def test_the_kl_coefficient_moves_to_bring_the_kl_to_its_target(first, factor):
    options = {"surrogate": "kl", "kl_coefficient": first, "max_kl": 0.01, "decay_to": 1, "lr": 0.001}
    progress = quick("run", "ppo", steps=4000, epochs=10, final_log_std="none", **options).progress
    assert progress["kl_coefficient"][:2].tolist() == [first, first * factor]
    assert 0.003 < progress["kl"][-10:].median() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["trpo", "ppo"])
def test_an_entropy_bonus_leads_to_the_softmax_of_the_standardised_advantage(algo):
    options = {"steps": 12_000, "batch_size": 400, "max_kl": 0.05} | ({"lr": 0.01} if algo == "ppo" else {})
    quick("run", algo, Arms, entropy_bonus=3, **options)
    chance = math.exp(load_policy("run").log_prob(0, 1))
    assert chance == pytest.approx(0.6703, abs=0.02)  # where 3·logit(p) = 1/√(p(1 − p))


@pytest.mark.parametrize("algo", ["cpo", "ppo-lag"])
@pytest.mark.parametrize("network", [None, torch.nn.Linear], ids=["built in", "own"])
def test_float64_is_kept_from_the_update_to_the_stored_policy(algo, network):
    env = Scripted(
        lambda env: {"reward": float(env.action[0]), "cost": float(env.action.dtype != np.float32)}
    )
    single, double = (quick(f"{on}", algo, env, limit=1, network=network, float64=on) for on in (False, True))
    actor = double._stored_policy.actor
    assert {array.dtype.name for array in (actor.log_std, *actor.network.arrays().values())} == {"float64"}
    assert not double.progress["cost.cost"].any()
    assert double.policy.act([1.0]).dtype == np.float32
    assert double.progress["kl"][0] == pytest.approx(single.progress["kl"][0], rel=0.05)
    assert double.progress["kl"][0] != single.progress["kl"][0]


def test_q_critics_need_discrete_actions():
    with pytest.raises(InputError, match="needs discrete actions"):
        quick("run", env=Reach, limit=5, critic="q")


@pytest.mark.parametrize("bonus", [0, 0.3])
def test_the_closed_form_of_ppos_gradient_equals_autograd(bonus):
    policy, batch = policy_and_batch("ppo-lag", float64=True)
    start = flat_parameters(policy)
    set_flat_parameters(policy, start + np.random.default_rng(0).normal(0, 0.05, start.shape))
    new = policy(batch.obs)
    ratio, advantages = batch.ratio(new), batch.advantages
    for beyond in (ratio < 0.9, ratio > 1.1, (ratio - 1).abs() < 0.1):
        assert set(advantages[beyond].sign().tolist()) == {-1, 1}
    loss = -clipped_gain(ratio, advantages, 0.1) - bonus * new.entropy().mean()
    settings = ClipSettings(clip=0.1, entropy_bonus=bonus)
    found = clipped_gradient(batch, list(policy.parameters()), settings)
    np.testing.assert_allclose(found, flat_gradient(loss, policy), atol=1e-12)


def test_descent_equals_torchs_adam_with_clipped_gradients():
    policy, batch = policy_and_batch("ppo-lag", float64=True)
    twin, twin_batch = deepcopy(policy), replace(batch, rng=deepcopy(batch.rng))

    def loss(part, new):
        return -30 * (part.ratio(new) * part.advantages).mean()

    Descent(policy, ClipSettings(max_kl=1e6, epochs=3, minibatch=64)).minimise(batch, loss)
    optimiser, norms = torch.optim.Adam(twin.parameters(), 1e-3), []
    for _ in range(3):
        for part in twin_batch.minibatches(64):
            optimiser.zero_grad()
            loss(part, twin(part.obs)).backward()
            norms.append(torch.nn.utils.clip_grad_norm_(twin.parameters(), 1.0))
            optimiser.step()
    assert max(norms) > 1
    np.testing.assert_allclose(flat_parameters(policy), flat_parameters(twin), atol=1e-7)


def updated(algo, cost, **settings):
    """The metrics of one update at a cost in limits, and the change that it predicts for that cost."""
    policy, batch = policy_and_batch()
    algorithm = Controlled(algo, policy, ({"margin": 0} | settings))
    metrics = algorithm.update(replace(batch, costs=np.array([cost])))
    return metrics, batch.changes(policy(batch.obs))[1].item()


@pytest.mark.parametrize(
    ("cost", "gain", "change", "is_taken"),
    [
        (0.9, 1, 0.09, True),
        (0.9, 1, 0.11, False),  # past the target
        (0.9, -1, 0.0, False),  # inside, the reward must rise
        (1.001, -1, -0.0005, True),  # outside, it need not
        (1.001, 1, 0.0005, False),
        (9, -1, -0.01, True),  # in recovery
        (9, 1, 0.01, False),
    ],
)
def test_the_trials_that_cpos_line_search_takes(cost, gain, change, is_taken, monkeypatch):
    monkeypatch.setattr(TrustRegion, "_measure", lambda self: np.array([0, gain, change]))
    metrics, _ = updated("cpo", cost)
    assert (metrics["step_fraction"], metrics["recovery"]) == (is_taken, cost == 9)


@pytest.mark.parametrize("algo", ["cpo", "pcpo"])
def test_a_step_spends_only_its_share_of_the_slack(algo):
    assert updated(algo, 0.99, slack_share=0.5, max_kl=0.001, damping=0.3)[1] == pytest.approx(0.005, rel=0.1)


def test_c_trpo_recovers_until_the_cost_is_well_inside():
    policy, batch = policy_and_batch()
    algorithm = Controlled("c-trpo", policy, ({"margin": 0, "integral_gain": 0, "hysteresis": 0.2}))
    steps = [algorithm.update(replace(batch, costs=np.array([cost]))) for cost in (0.9, 1.1, 0.9, 0.7)]
    assert [step["recovery"] for step in steps] == [0, 1, 1, 0]


def test_the_lagrangians_advantage_on_worked_numbers():
    controller = TextbookController(MultiplierSettings(margin=0, kp=3, ki=0))
    batch = replace(
        controller.observe(replace(policy_and_batch()[1], costs=np.array([2.0])), Clock(0, 0.01)),
        advantages=torch.tensor([1.0, -1.0]),
        cost_advantages=torch.tensor([[0.5], [-0.5]]),
        _reward_unit=10.0,
    )
    inner = SimpleNamespace(update=lambda batch: {"advantages": batch.advantages.tolist()})
    metrics = Lagrangian(inner, controller).update(batch)
    price = 3 * 10 / (0.5 * 5)  # λ, times the reward's spread over the cost's, whose limit is 5
    assert metrics.pop("target.cost") == 5
    assert metrics == {"advantages": [(1 - 3) / 4, (-1 + 3) / 4], "multiplier.cost": 3, "price.cost": price}


def test_adams_step_falls_with_the_run_and_its_passes_end_at_the_kl_bound():
    def descend(progress, **settings):
        policy, batch = policy_and_batch()
        start = flat_parameters(policy)
        metrics = Descent(policy, ClipSettings(decay_to=0.1, minibatch=10**6, **settings)).minimise(
            replace(batch, progress=progress), lambda part, new: -(part.ratio(new) * part.advantages).mean()
        )
        return np.abs(flat_parameters(policy) - start).max(), metrics["epochs"]

    # Adam's first step moves each weight by the step size.
    assert [descend(progress, epochs=1)[0] for progress in (0, 1)] == pytest.approx([1e-3, 1e-4], rel=1e-3)
    assert [descend(0, epochs=5, max_kl=bound)[1] for bound in (1e-9, 9)] == [1, 5]
