"""Each rule, on worked numbers or against an exact answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import safe_po
from benchmarks.outcome import outcome
from helpers import StopError, policy_and_batch, quick, stop_at
from safe_po.algos.batch_size import BatchSize, gradient_noise
from safe_po.algos.controller import CostController, CostStatistics
from safe_po.algos.exploration import EntropyBonus, lower_noise
from safe_po.ops.clock import Clock
from safe_po.policies.categorical import CategoricalPolicy
from safe_po.policies.gaussian import Gaussian
from safe_po.settings.groups import OffsetSettings, TRPOSettings
from toys import Arms, Reach

STEPS = 40_000


def bandit(reward=torch.zeros_like, cost=torch.zeros_like, log_std=0.0, **fields):
    """One-step episodes whose action is normal about 0. `reward` and `cost` are functions of it."""
    noise = torch.randn(STEPS, 2, generator=torch.Generator().manual_seed(0))
    old, actions = (
        Gaussian(torch.zeros(STEPS, 1), torch.tensor([float(log_std)])),
        noise[:, :1] * np.exp(log_std),
    )
    rewards, costs = reward(actions[:, 0]), cost(actions)
    played = {"obs": noise[:, 1:], "actions": actions, "old": old, "old_log_prob": old.log_prob(actions)}
    played |= {"advantages": rewards - rewards.mean(), "cost_advantages": costs - costs.mean()}
    played |= {"episodes": STEPS, "units": np.ones(1), "costs": np.array([costs.mean().item()])}
    return replace(policy_and_batch()[1], **played | fields)


def deterministic_gap(batch):
    seen = CostStatistics()
    seen.add(replace(batch, _episode_costs=np.zeros((2, 1))), rate=1)
    return seen.gap


def noise_gradient(batch):
    log_std = batch.old.log_std.clone().requires_grad_()
    return torch.autograd.grad(batch.changes(replace(batch.old, log_std=log_std))[0], log_std)[0].item()


@pytest.mark.parametrize(
    ("progress", "length", "expected"),
    [(0, 100, 0.99), (0.3, 100, 1 - 0.01 / 10**0.5), (1, 100, 0.999), (1, 1000, 0.9935)],
)
def test_the_horizon_grows_as_far_as_a_batch_can_teach_it(progress, length, expected):
    assert Clock(progress).discount(0.99, length, 16_000) == pytest.approx(expected)
    assert Clock(progress).discount(0.99, length, 2000) == 0.99


def test_the_trace_shortens_most_in_short_episodes_and_never_grows():
    ends = [Clock(1).trace_decay(0.95, length) for length in (100, 1000, 10_000)]
    assert ends == pytest.approx([0.75, 0.94, 0.95])
    assert Clock(0).trace_decay(0.95, 100) == pytest.approx(0.95)
    assert Clock(0).trace_decay(1, 100) == 1


def test_a_gradients_signal_and_noise_are_the_exact_ones():
    # With A = a the terms are (a²·x, a²): a mean of (0, 1), and variances of 3 and 2.
    signal, noise = gradient_noise(bandit(reward=lambda a: a, cost=lambda a: a.flip(0)))
    assert signal == pytest.approx([1, 0], abs=0.03)
    assert 0.3 * 5 < noise[0] < 3 * 5  # of eight parts


def test_a_batch_grows_with_the_noise_of_a_cost_that_is_near_its_target():
    def steps(cost, level, progress=0):
        sizes = BatchSize()
        sizes.observe(None, bandit(reward=lambda a: a, cost=cost, costs=np.array([level])), Clock())
        return sizes.steps(12_000, 1, Clock(progress))

    clear, noisy = (lambda a: a), (lambda a: a.flip(0))
    assert [steps(clear, 1), steps(noisy, 1), steps(noisy, 0.1)] == [4000, 12_000, 4000]
    assert steps(clear, 1, progress=0.7) == 12_000


@pytest.mark.parametrize(
    ("log_std", "progress", "pull"), [(-1, 0, 0.05), (-1, 0.3, 0.025), (-1, 0.6, 0), (0.1, 0, 0)]
)
def test_the_bonus_is_the_entropys_gradient_while_exploring_and_within_the_bounds(log_std, progress, pull):
    batch = EntropyBonus()(bandit(log_std=log_std), Clock(progress, furthest=progress))
    assert noise_gradient(batch) == pytest.approx(pull, abs=0.003)


def test_the_reward_cannot_narrow_the_noise_far_while_exploring():
    batch = bandit(reward=lambda a: -10 * a.square(), log_std=-1.5)
    assert noise_gradient(EntropyBonus(first=-1)(batch, Clock())) < -0.5
    assert noise_gradient(EntropyBonus(first=-0.5)(batch, Clock())) == pytest.approx(0, abs=1e-4)


@pytest.mark.slow
def test_a_softmax_keeps_its_entropy_while_exploring_and_then_gives_it_up():
    entropy = quick("run", "trpo", Arms, steps=12_000).progress["entropy"]
    plain = quick("plain", "trpo", Arms, steps=12_000, entropy_bonus=0).progress["entropy"]
    assert entropy[10:20].mean() > 3 * plain[10:20].mean()
    assert entropy.iloc[-1] < entropy[10:20].mean() / 3


def test_the_deterministic_gap_is_exact_for_a_quadratic_cost():
    gap = deterministic_gap(bandit(cost=lambda a: 3 * a - 2 * a.square(), log_std=-0.5))
    assert gap == pytest.approx([2 * np.exp(-1)], rel=0.06)


def test_the_deterministic_gap_of_a_choice():
    chances, prices = torch.tensor([0.2, 0.5, 0.3]), torch.tensor([0.0, 4.0, 1.0])
    old = CategoricalPolicy(torch.nn.Identity(), (3,))(chances.log().expand(10, 3))
    actions = torch.tensor([0] * 2 + [1] * 5 + [2] * 3)[:, None]
    played = {"old": old, "actions": actions, "old_log_prob": old.log_prob(actions)}
    batch = replace(bandit(), **played, cost_advantages=prices[actions] - 2.3, episodes=10)
    assert deterministic_gap(batch) == pytest.approx([4 - 2.3])


@pytest.mark.parametrize(("spread", "margin"), [(0, 0.01), (1, 0.01 + 2.5 / 1000**0.5), (100, 0.6)])
def test_the_margin_follows_the_spread_of_an_episodes_cost(spread, margin):
    batch = bandit(episodes=100, _episode_costs=spread * np.array([[-1.0], [0], [1]]))
    controller = CostController(OffsetSettings(), ["margin"], steps=1_000_000)
    controller.observe(batch, Clock(0, 0.01))
    assert 1 - controller.targets == pytest.approx([margin])


def test_the_margin_takes_in_a_deterministic_policy_that_costs_more():
    def margin(sign):
        batch = bandit(cost=lambda a: sign * 0.2 * a.square(), _episode_costs=np.zeros((2, 1)))
        controller = CostController(OffsetSettings(), ["margin"], steps=STEPS)
        for _ in range(40):
            controller.observe(batch, Clock(0.9, 0.04))
        return 1 - controller.targets[0]

    assert (margin(-1), margin(1)) == pytest.approx((0.21, 0.01), abs=0.01)


@pytest.mark.parametrize(
    ("first", "hurry", "path"),
    [
        (5, True, [0.9] * 4),
        (0.7, False, [0.7, 0.7, 0.7, 0.9]),
        (0, False, [0.6, 0.62, 0.675, 0.9]),
    ],
)
def test_a_target_that_is_hurried_or_starts_inside_never_leaves_the_limit(first, hurry, path):
    controller, found = CostController(OffsetSettings(margin=0.1), ["target"], hurry, STEPS), []
    batch = bandit(costs=np.array([first]), _episode_costs=np.array([[0.0], [9]]))
    for done in (0, 0.1, 0.2, 0.7):
        controller.observe(batch, Clock(done, 0.01, done))
        found.append(controller.targets[0])
    assert found == pytest.approx(path, abs=0.001)


@pytest.mark.parametrize(
    ("cost", "room", "delta", "fall"),
    [(1, 0, 1, 0.2), (-1, 1, 1, 0.2), (-1, 0.1, 1, 0.2 * 0.8**6), (-1, 0, 1, 0), (1, 1, 0.02, 0.2 * 0.8**4)],
)
def test_lowering_the_noise_is_held_to_the_kl_and_to_the_limit(cost, room, delta, fall):
    batch = bandit(cost=lambda a: cost * a.square(), costs=np.array([1.0 - room]), progress=0.4)
    log_std = torch.zeros(1)
    lower_noise(log_std, -2, TRPOSettings(max_kl=delta, decay_to=1), batch, Clock(0.4, 0.05))
    assert log_std.item() == pytest.approx(-fall, abs=1e-6)


@pytest.mark.parametrize(("algo", "env"), [("cpo", Reach), ("ppo-lag", "Queue-v0")])
def test_a_resumed_run_keeps_every_rules_state(algo, env):
    options = {"limit": 4, "steps": 4000, "adapt": "batch entropy horizon lambda margin noise target"}
    quick("whole", algo, env, **options)
    with pytest.raises(StopError):
        quick("broken", algo, env, callback=stop_at(9), **options)
    safe_po.resume("broken", quiet=True)
    assert outcome("broken") == outcome("whole")


def test_a_run_that_is_extended_keeps_its_target_inside():
    before = len(quick("run", limit=3).progress)
    assert (safe_po.resume("run", steps=6000, quiet=True).progress["target.cost"][before:] < 3).all()


def test_batches_of_one_episode_show_a_spread_between_them():
    seen = CostStatistics()
    for cost in (1.0, 3.0):
        seen.add(bandit(episodes=1, costs=np.array([cost]), _episode_costs=np.array([[cost]])), 0.01)
    assert seen.variance == pytest.approx([2])


def test_many_choices_at_once_have_a_finite_gap():
    old, actions = (
        CategoricalPolicy(torch.nn.Identity(), (11,) * 50)(torch.zeros(2, 550)),
        torch.ones(2, 50).long(),
    )
    played = {"old": old, "actions": actions, "old_log_prob": old.log_prob(actions)}
    assert deterministic_gap(replace(bandit(), **played, cost_advantages=torch.tensor([[1.0], [-1]]))) == [0]


@pytest.mark.slow
def test_a_run_that_hurries_is_over_its_limit_less():
    def excess(hurry):
        return (quick(f"{hurry}", limit=3, steps=16_000, hurry=hurry).progress["cost.cost"] - 3).clip(0).sum()

    assert excess(True) < 0.7 * excess(False)


def targets_along(costs_for, returns=(0,) * 100, limits=1):
    """Each update's targets. `costs_for` gives the next costs from the last targets and the progress."""
    controller, targets = CostController(OffsetSettings(margin=0.1), ["target", "level"], False, STEPS), []
    one, wanted = bandit(episodes=10_000), np.full(limits, 5.0)
    wide = {name: np.repeat(getattr(one, name), limits) for name in ("units", "limits", "inactive")}
    wide |= {"cost_advantages": torch.zeros(STEPS, limits), "names": tuple("ab"[:limits])}
    for update, return_ in enumerate(returns):
        costs, clock = costs_for(wanted, update / 100), Clock(update / 100, 0.01, update / 100)
        episodes = costs + np.array([[-0.01], [0.01]])
        batch = replace(one, **wide, costs=costs, _episode_costs=episodes, _return=return_)
        controller.excess(controller.observe(batch, clock), np.ones(limits))
        targets.append(wanted := controller.targets)
    return np.array(targets)


def test_a_target_falls_as_fast_as_the_policy_follows_it():
    following = targets_along(lambda wanted, _: wanted)[:, 0]
    assert following[0] > 4
    assert following[22] == pytest.approx(0.9)
    stuck = targets_along(lambda wanted, _: np.full(1, 5.0))[:, 0]
    assert stuck[25] > 4
    assert stuck[52] == pytest.approx(0.9)  # patience has an end


def test_a_target_waits_while_the_return_falls():
    assert targets_along(lambda wanted, _: wanted, returns=-np.arange(100.0))[25, 0] > 4


def test_a_later_limit_gives_way_to_an_earlier_one_and_never_the_other_way_round():
    def first_is_broken(wanted, progress):
        return np.array([5.0 if progress < 0.7 else 0.5, wanted[1] + 0.01])

    targets = targets_along(first_is_broken, limits=2)
    assert targets[65, 0] < 1 < targets[65, 1]
    assert targets_along(lambda wanted, _: np.array([wanted[0], 5.0]), limits=2)[65] == pytest.approx(
        [0.9, 0.9]
    )


@pytest.mark.parametrize(("spread", "follows"), [(0.0, True), (10.0, False)])
def test_one_costly_batch_moves_the_level_of_a_steady_cost_and_hardly_that_of_a_noisy_one(spread, follows):
    controller, batch = CostController(OffsetSettings(), ["level"]), bandit(episodes=50)
    for cost in [0.5] * 30 + [2.5]:
        episodes = cost + spread * np.array([[-1.0], [0], [1]])
        seen = controller.observe(
            replace(batch, costs=np.array([cost]), _episode_costs=episodes), Clock(0, 0.01)
        )
    assert seen.costs[0] == pytest.approx(2.5) if follows else 0.5 < seen.costs[0] < 0.8


def test_a_check_of_the_deterministic_policy_lowers_the_target_by_what_it_costs_more():
    controller = CostController(OffsetSettings(), ["margin"], steps=STEPS)
    batch = bandit(costs=np.array([0.9]), _episode_costs=np.zeros((2, 1)))
    controller.observe(batch, Clock(0.6, 0.01))
    controller.check(np.array([1.2]))
    controller.observe(batch, Clock(0.6, 0.01))
    assert controller.targets == pytest.approx([0.99 - 0.3])
