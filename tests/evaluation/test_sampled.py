"""The size of an evaluation, and its premise that episodes are independent draws."""

import itertools

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import safe_po
from benchmarks.verdicts import CASES, TRAINING_EPISODES, Case, share_met
from helpers import quick
from safe_po import Agent, Constraint, InputError, SafePOWarning
from safe_po.evaluation import sizing
from safe_po_envs import FunctionCost
from toys import Arms, Reach, Scripted

AUTO = {"eval_episodes": "auto", "steps": 200}


class InTurn(Scripted):
    """Takes 50 starts in turn, of which the last 40 cost 1 at the last step."""

    def __init__(self, shows):
        super().__init__(lambda env: {"cost": float(env.t == 4 and env.start >= 10)}, horizon=5)
        self.start, self.shows = -1, shows

    def reset(self, **given):
        self.start = (self.start + 1) % 50
        self.offset = self.shows * self.start
        return super().reset(**given)


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize("shows", [0, 1])
def test_starts_that_are_taken_in_turn_earn_no_met(shows):
    run = quick("run", "trpo", lambda: InTurn(shows), limit=0.3, num_envs=16, **AUTO)
    result = safe_po.evaluate(run, workers=1).constraints["cost"]
    assert result.mean == pytest.approx(0.8)
    assert result.verdict == ("undecided" if shows else "not met")
    assert ("ignores its seed" in result.note) == shows


def test_a_counter_that_no_inspection_finds_is_caught_by_playing_again():
    def make():
        starts = itertools.cycle(range(50))
        return FunctionCost(Arms(Discrete(1)), lambda step: next(starts) >= 10, key="turn")

    run = quick("run", "trpo", make, cost="info:turn", num_envs=16, steps=1, eval_episodes=0)
    assert safe_po.evaluate(run, workers=1).constraints["turn"].mean == pytest.approx(0.8)


def test_a_generator_that_is_seeded_once_and_seldom_shows_gives_the_right_figure():
    class Once(Scripted):
        def __init__(self):
            super().__init__(lambda env: {"cost": float(env.t == 4 and env.rng.random() < 0.1)}, horizon=5)
            self.rng = np.random.default_rng(1)  # whose first 9 draws cost nothing

    run = quick("run", "trpo", Once, limit=0.05, worst=1, num_envs=16, **AUTO)
    expected = (np.random.default_rng(1).random(100) < 0.1).tolist()
    assert safe_po.evaluate(run, workers=1).constraints["cost"].values == expected


def test_a_deterministic_task_and_an_unseeded_one_stay_usable():
    def unseeded():
        return Scripted(lambda env: {"cost": np.random.default_rng().random()}, horizon=2)

    assert ": MET." in str(quick("same", "trpo", Scripted(lambda env: {"cost": 1.0}), limit=30, **AUTO))
    with pytest.warns(SafePOWarning, match="cannot be repeated"):
        assert ": MET." in str(quick("fresh", "trpo", unseeded, limit=2, **AUTO))


def test_a_costly_episode_that_training_saw_counts_whole():
    env = Scripted(lambda env: {"cost": 10.0 * (env.luck < 1 / 70)})
    run = quick("run", "trpo", env, limit=2, steps=12_000, batch_size=4000, eval_episodes=0)
    unlucky = next(
        result
        for seed in range(99)
        if not (
            result := safe_po.evaluate(run, episodes=40, seed=seed, workers=1, quiet=True).constraints["cost"]
        ).mean
    )
    assert (unlucky.worst, unlucky.verdict) == (200, "undecided")
    (run.path / "episodes.csv").unlink()
    with pytest.raises(InputError, match=r"episodes.csv is missing.*--worst cost=B"):
        safe_po.evaluate(run)


@pytest.mark.parametrize(
    ("limit", "worst", "episodes"), [(0.01, 1, 392), (0.5, 1, 64), (0, None, 64), (None, None, 64)]
)
def test_it_plays_as_many_as_the_limit_needs(limit, worst, episodes):
    constraint = Constraint("cost", limit=limit, worst=worst)
    run = quick("run", "trpo", Scripted(horizon=1), constraints=[constraint], **AUTO)
    assert [result.episodes for result in run.evaluation.values()] == [episodes, episodes]
    assert (run.evaluation["stochastic"].constraints["cost"].verdict == "met") == bool(limit)


def test_it_goes_on_while_undecided_and_stops_at_its_cap(monkeypatch):
    monkeypatch.setattr(sizing, "USUAL_STEPS", 600)
    monkeypatch.setattr(sizing, "EXTRA_SECONDS", 0)
    env = Scripted(lambda env: {"cost": env.luck / 2}, horizon=2)
    result = quick("run", "trpo", env, limit=0.5, **AUTO).evaluation["stochastic"]
    assert (result.episodes, result.risk, result.constraints["cost"].verdict) == (256, 0.003, "undecided")
    spent = sum(sizing._RISKS) + sizing._EARLY_LOOKS * sizing._EARLY_RISK
    assert (spent, spent + sizing.SECOND_TRY_RISK) == pytest.approx((sizing.AUTOMATIC_RISK, 0.05))


def test_an_agent_sizes_its_evaluation_too():
    env = Reach(horizon=1)
    with Agent("trpo", env.observation_space, env.action_space, limit=5, steps=9, quiet=True) as agent:
        while not agent.done:
            agent.act([1.0])
            agent.observe([1.0], 0.0, True, cost=0.5)
    assert [result.episodes for result in agent.run.evaluation.values()] == [64, 64]


def test_a_share_of_none_has_an_interval_that_the_sample_supports():
    result = quick("run", "trpo", Scripted(horizon=1), metric="cost", eval_episodes=100).evaluation[
        "stochastic"
    ]
    assert result.metrics["cost"].ci == pytest.approx((0, 0.0362), abs=1e-4)


def test_the_simulation_sees_a_met_where_there_is_room_and_none_where_there_is_not():
    assert [share_met(CASES["steady"], share, "auto", trials=5) for share in (0.8, 1.2)] == [1, 0]


def test_a_first_look_that_lands_exactly_on_the_limit_is_not_the_last():
    # Four of the first 400 episodes cost 1.
    costs = itertools.chain([0] * TRAINING_EPISODES, ([0] * 99 + [1]) * 4, itertools.repeat(0))
    case = Case(lambda rng, count, mean: np.fromiter(costs, float, count), limit=0.01, worst=1.0)
    assert share_met(case, 1.0, "auto", trials=1) == 1
