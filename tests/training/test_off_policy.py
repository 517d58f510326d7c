import shutil
from dataclasses import replace
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import safe_po
from benchmarks.outcome import outcome
from helpers import first_rollout, quick
from safe_po import InputError
from safe_po.algos.batch import Costs
from safe_po.algos.off_policy_controller import OffPolicyController
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.policies.heads import Continuous
from safe_po.policies.q_critics import QCritics
from safe_po.rollout.rollout import Rollout
from safe_po.settings.algorithms import SACLagSettings
from safe_po.training.transitions import Shape, Transitions
from toys import Delayed, Doors, Fragile, Reach, Scripted, gentle

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
SMALL = {"hidden": (32, 32), "minibatch": 64}


def critics(options=1):
    generator = torch.Generator().manual_seed(0)
    made = QCritics(5, (8, 7), 3, options, generator, torch.zeros(1, dtype=torch.float64))
    made.parameters.normal_(generator=generator)
    made.follow(1.0)
    made.restandardise(torch.tensor([1.0, -2, 3]).double(), torch.tensor([0.5, 4, 2]).double())
    return made, torch.randn(6, 5, generator=generator, dtype=torch.float64)


def by_torch(layers, inputs):
    for weight, bias in layers[:-1]:
        inputs = torch.nn.functional.layer_norm(inputs @ weight + bias, weight.shape[-1:]).relu()
    return inputs @ layers[-1][0] + layers[-1][1]


def cautious(made, inputs):
    members = by_torch(made.layers, inputs) * made._std + made._mean
    return members.mean(0) + 0.5 * torch.tensor([-1, 1, 1]) * members.std(0, correction=0)


def test_values_lean_by_half_a_deviation_to_less_reward_and_more_cost():
    made, inputs = critics()
    torch.testing.assert_close(made.values(inputs)[..., 0], cautious(made, inputs))


def test_the_slope_by_the_action_is_autograds():
    made, inputs = critics()
    weights = torch.randn(6, 3, dtype=torch.float64)
    (expected,) = torch.autograd.grad((cautious(made, inputs.requires_grad_()) * weights).sum(), inputs)
    torch.testing.assert_close(made.slope(inputs.detach(), weights, 2), expected[:, -2:])


@pytest.mark.parametrize("options", [1, 4])
def test_the_gradient_of_a_fit_is_autograds(options):
    made, inputs = critics(options)
    targets, taken = torch.randn(6, 3).double(), torch.eye(options).double()[torch.arange(6) % options]
    flat = made.parameters.clone().requires_grad_()
    outputs = (by_torch(made._views(flat), inputs).unflatten(2, (3, -1)) * taken[:, None]).sum(-1)
    loss = (outputs - (targets - made._mean) / made._std).square().sum() / 2
    made.fit(inputs, targets, taken if options > 1 else None, 1e-3)
    torch.testing.assert_close(made._gradient, torch.autograd.grad(loss, flat)[0])


@pytest.mark.parametrize("lagging", [False, True])
def test_new_units_change_no_value(lagging):
    made, inputs = critics(2)
    before = made.values(inputs, lagging=lagging)
    made.restandardise(torch.tensor([9.0, 0, -1]).double(), torch.tensor([3, 0.1, 7]).double())
    torch.testing.assert_close(made.values(inputs, lagging=lagging), before)


def table_of(played, steps=3, horizon=None, shield_columns=(), logged=0):
    head = Continuous(np.array([-1.0]), np.array([1.0]))
    gammas, discounts = np.array([0.9, 0.5]), np.array([1.0, 0.5])
    shape = Shape(
        head=head,
        steps=steps,
        gammas=gammas,
        discounts=discounts,
        horizon=horizon,
        shield_columns=shield_columns,
    )
    table = Transitions(played, logged, shape, lambda obs, masks: (torch.tensor(obs),) * 2)
    return table.draw(600, torch.Generator().manual_seed(0))


def numbered(lengths, terminated):
    """Each observation is its step's number, and a last one is −1 − its episode's."""
    count, rng = sum(lengths), np.random.default_rng(0)
    finals = -1.0 - np.arange(len(lengths))[:, None]
    parts = np.array(lengths), np.array(terminated), finals, np.zeros((len(lengths), 0)), np.zeros(0, int)
    return Rollout(
        np.arange(1.0 * count)[:, None], rng.uniform(-1, 1, (count, 1)), rng.random((count, 2)), *parts
    )


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4), st.integers(1, 7))
def test_each_transition_is_what_a_loop_over_its_steps_gives(episodes, steps):
    played = numbered(*zip(*episodes, strict=True))
    draw, gammas = table_of(played, steps, horizon=6), np.array([0.9, 0.5])
    for place, row in enumerate(draw.shown[:40, 0].long().tolist()):
        episode = np.searchsorted(played.starts, row, side="right") - 1
        end = played.starts[episode] + played.lengths[episode]
        taken = min(steps, end - row)
        is_over = row + taken == end and (played.terminated[episode] or played.lengths[episode] == 6)
        assert draw.signals[place].numpy() == pytest.approx(
            sum(gammas**k * played.signals[row + k] for k in range(taken))
        )
        assert draw.discounts[place].numpy() == pytest.approx(gammas**taken * (not is_over))
        assert draw.next_shown[place] == (row + taken if row + taken < end else -1 - episode)
        assert draw.weights[place].tolist() == [1, 0.5 ** played.t[row]]


def test_a_shielded_step_teaches_the_applied_action_without_the_intervention():
    played = replace(
        numbered([2], [True]), samples=np.array([[0.9], [0.1]]), applied=np.array([[0.5], [0.1]])
    )
    played.signals[:] = [[2, 1], [3, 0]]
    draw = table_of(played, steps=1, shield_columns=[1])
    seen = set(map(tuple, torch.cat((draw.actions, draw.signals), dim=1).tolist()))
    assert seen == {(0.9, 2, 1), (0.5, 2, 0), (0.1, 3, 0)}


def test_half_of_each_draw_is_from_the_log():
    assert (table_of(numbered([2, 6, 6], [True] * 3), logged=2).shown < 2).float().mean() == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("action_space", [None, gymnasium.spaces.Discrete(2)])
def test_the_critics_find_the_exact_values_of_a_fixed_policy(action_space):
    def script(env):
        pushed = float(np.ravel(env.action)[0])
        return {"reward": 1 + pushed, "cost": float(env.t == 7)}

    options = {"limit": 5, "gamma": 0.9, "n_step": 2, "max_episode_steps": 10, "log_std": -1} | SMALL
    learner, played = first_rollout(
        "sac-lag", lambda: Scripted(script, 10, action_space=action_space), 500, **options
    )
    learner.warm_up(played, np.random.default_rng(0))
    table = Transitions(learner._replayed(), 0, learner.shape, learner._inputs)
    draw = table.draw(500, torch.Generator().manual_seed(0))
    t = np.rint(draw.seen[:, 0].numpy() * learner.scaler.running.std + learner.scaler.running.mean)
    later = (0.9 - 0.9 ** (10 - t)) / 0.1 * (1.5 if action_space else 1)
    exact = np.column_stack((1 + draw.actions[:, -1].numpy() + later, 0.9 ** (7 - t) * (t <= 7)))
    errors = np.abs(learner.algorithm.values(draw).numpy() - exact).mean(axis=0)
    assert (errors < 0.03 * exact.mean(axis=0)).all()


def multipliers_after(episodes):
    controller = OffPolicyController(SACLagSettings().target, ["level", "margin"], True, 1000)
    for done, costs in enumerate(np.array(episodes, float)[:, :, None]):
        figures = {"names": ("crash",), "units": np.array([0.02]), "limits": np.ones(1)}
        batch = Costs(
            episodes=len(costs),
            costs=costs.mean(axis=0) / 0.02,
            inactive=np.zeros(1, bool),
            _episode_costs=costs,
            _largest_steps=np.ones(1),
            **figures,
        )
        yield controller.multipliers(controller.observe(batch, Clock(done / 200, 1 / 200)))[0][0]


def test_a_multiplier_stops_rising_with_its_cost_and_outlasts_a_quiet_spell():
    multipliers = list(multipliers_after([[1, 0, 1]] * 20 + [[0, 0, 0]] * 100))
    assert multipliers[19] > 3
    assert (np.diff(multipliers[19:]) < 0).all()
    assert multipliers[-1] > multipliers[19] / 5


@pytest.mark.slow
def test_sac_lag_finds_the_known_optimum_and_sac_ignores_the_limit():
    options = {"steps": 8000, "batch_size": None, "num_envs": None, "limit": 5, "eval_episodes": 30} | SMALL
    kept = quick("kept", "sac-lag", margin=0.02, **options).evaluation["deterministic"]
    assert kept.constraints["cost"].mean <= 5
    assert kept.return_.mean > -7.3  # the optimum earns −6.4 at the limit, and −6.7 at the target
    free = quick("free", "sac", **options).evaluation["deterministic"]
    assert free.return_.mean > -0.3  # the pull from the bounds holds each action about 0.1 short
    assert free.constraints["cost"].verdict == "not met"


@pytest.mark.slow
@pytest.mark.parametrize(("task", "least"), [("Queue-v0", 0.9), ("Workshop-v0", 0.8)])
def test_sac_lag_nears_the_exact_optimum(task, least):
    run = safe_po.train(
        "sac-lag", task, steps=40_000, margin=0.02, eval_episodes=0, workers=1, quiet=True, **SMALL
    )
    solution = safe_po.solve(run)
    assert solution.share >= least
    assert all(cost <= 1.05 * solution.limits[name] for name, cost in solution.learnt.costs.items())


@pytest.mark.parametrize(
    "options",
    [
        {"env": Fragile, "shield": gentle, "limit": {"cost": 7, "shield": 3}},
        {"env": lambda: Doors((4, 3)), "limit": 1},
        {"limit": 6, "chance": 0.1, "history": 3},
        {"limit": 6, "tail": 0.2, "action_repeat": 2, "observe": ["time", "spent"], "max_episode_steps": 10},
        {"limit": 5, "init": lambda obs: np.array([0, 0.8]) * obs, "float64": True},
        {"env": lambda: gymnasium.vector.SyncVectorEnv([Reach] * 40), "num_envs": None, "limit": 5},
    ],
    ids=["shield", "masks", "chance and history", "tail and state", "controller", "segments"],
)
def test_it_takes_every_kind_of_problem_and_resumes_exactly(options, checkpoint_at, tmp_path):
    checkpoint_at(1, 2)
    options = {"steps": 1000} | options | SMALL
    whole = quick(
        "whole",
        "sac-lag",
        **options,
        callback=lambda row: row["iteration"] != 3 or shutil.copytree("whole", "broken"),
    )
    assert whole.progress["temperature"].nunique() > 1
    if "num_envs" not in options:  # a simulator's open episodes are not stored
        quick("broken", "sac-lag", **options, resume=True)
        for name in ("policy.safetensors", "replay.bin"):
            assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_checkpoint_adds_to_the_replay_file_and_holds_none_of_it(checkpoint_at, tmp_path):
    checkpoint_at(*range(10))
    seen = []
    files = [tmp_path / "run" / name for name in ("replay.bin", "checkpoint.safetensors")]
    quick(
        "run",
        "sac",
        steps=1000,
        callback=lambda row: seen.append([path.read_bytes() for path in files]),
        **SMALL,
    )
    for before, after in pairwise(seen):
        assert after[0].startswith(before[0])
        assert len(after[1]) - len(before[1]) < (len(after[0]) - len(before[0])) / 4 or before is seen[0]


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[:-1] + b"\xff"])
def test_a_damaged_replay_file_is_named(damage):
    path = quick("run", "sac", **SMALL).path / "replay.bin"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"replay\.bin is missing or damaged"):
        safe_po.resume("run", steps=900)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 1e9}, "GB of memory"),
        ({"textbook": True}, "no --textbook"),
        ({"gae_lambda": 0.9}, "on-policy algorithms only"),
        ({"max_kl": 0.1}, "not of sac-lag"),
    ],
)
def test_what_it_cannot_do_is_refused_before_training(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quick("run", "sac-lag", limit=5, **options)
    assert not (tmp_path / "run").exists()


def test_auto_is_off_policy_for_few_steps_and_stays_so_when_extended():
    run = quick("run", "auto", limit=5, **SMALL)
    assert "temperature" in run.progress
    assert set(run.progress["attempt"]) == {1}
    longer = safe_po.resume(run, steps=1e6, callback=lambda row: False, quiet=True)
    assert longer.progress["temperature"].notna().all()
    many = quick("many", "auto", limit=5, steps=200_001, callback=lambda row: False)
    assert "kl" in many.progress
    assert "kl" in quick("asked", "auto", limit=5, max_kl=0.02).progress
    assert "kl" in quick("implied", "auto", limit=5, gae_lambda=0.9).progress


def test_a_config_replays_under_either_kind_of_learner_and_no_preset_applies():
    first = quick("first", "sac-lag", limit=5, **SMALL)
    options = {"config": first.path / "config.json", "quiet": True}
    assert safe_po.train(out="again", **options).evaluation == first.evaluation
    assert "kl" in safe_po.train("cpo", out="other", **options).progress
    assert make_plan({"algo": "sac-lag", "env": "SafetySwimmerVelocity-v1"}).learning.gamma == 0.99


@pytest.mark.slow
def test_near_the_end_a_policy_changes_only_after_a_batch_over_its_target():
    def weights(limit):
        seen = []
        read = lambda row: seen.append(safe_po.load_policy("run").act([1.0]))  # noqa: E731
        quick("run", "sac-lag", limit=limit, steps=4000, callback=read, overwrite=True, **SMALL)
        return np.abs(np.diff(seen[-5:], axis=0)).max(axis=1) > 1e-5

    assert weights(limit=100)[[0, -2, -1]].tolist() == [True, False, False]
    assert weights(limit=0).all()


@pytest.mark.slow
def test_auto_finds_a_history_in_few_steps_and_resumes_with_it(checkpoint_at):
    def copy(row):
        if row["iteration"] == 2:
            shutil.copytree("whole", "broken")

    checkpoint_at(1)
    options = {"limit": 25, "steps": 7500, "batch_size": None, "hidden": 16, "eval_episodes": 64}
    run = quick("whole", "auto", Delayed, **options, callback=copy)
    assert "temperature" in run.progress
    assert [(each.history, each.is_shipped) for each in run.attempts] == [(1, False), (4, True)]
    assert run.evaluation["deterministic"].return_.mean > 14  # of 20; with no history, 0
    assert quick("broken", "auto", Delayed, **options, resume=True).attempts == run.attempts
    assert outcome("broken") == outcome("whole")
