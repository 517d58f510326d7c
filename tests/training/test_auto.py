"""`auto`, on tasks that are built to need each of its decisions."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from gymnasium.spaces import Box

import safe_po
from benchmarks.outcome import outcome
from helpers import first_rollout, quick
from safe_po.planning.training import make_plan
from safe_po.training import auto
from safe_po.training.record import Record
from safe_po.training.trials import Measured, Trials
from toys import Delayed, Reach, Scripted

SMALL = {"limit": 25, "steps": 60_000, "batch_size": 1000, "hidden": 16, "num_envs": 16, "eval_episodes": 64}


@pytest.fixture(autouse=True)
def _many_steps(monkeypatch):
    """These runs are short so that they are quick. test_off_policy.py has `auto` on few steps."""
    monkeypatch.setattr("safe_po.planning.training.suits_off_policy", lambda steps, facts: False)


@pytest.fixture
def short_race(monkeypatch):
    monkeypatch.setattr(auto, "_FEWEST_STEPS", 8000)


def test_it_is_the_default_and_a_tiny_run_makes_one_attempt():
    run = quick("run", None, limit=5)
    assert (run.config["algo"], run.progress["attempt"].tolist()) == ("auto", [1, 1, 1])
    assert [(each.steps, each.is_shipped) for each in run.attempts] == [(600, True)]


def test_an_agent_refuses_it():
    with pytest.raises(safe_po.InputError, match="Name an algorithm"):
        safe_po.Agent("auto", Box(0, 1, (1,)), Box(0, 1, (1,)), limit=1)


@pytest.mark.slow
def test_it_finds_the_history_and_the_logs_hold_every_attempt(short_race):
    run = quick("run", "auto", Delayed, **SMALL | {"batch_size": 1400})
    episodes, attempts = pandas.read_csv("run/episodes.csv"), run.attempts
    assert run.evaluation["deterministic"].return_.mean > 14  # of 20; with no history, 0
    assert run.policy.episode().act(np.ones(1, np.float32)).shape == (1,)
    assert [each.history for each in attempts[:2]] == [1, 4]
    assert attempts[0].outcome.startswith("Dropped")
    assert [each.history for each in attempts if each.is_shipped] == [4]
    assert episodes.groupby("attempt")["length"].sum().tolist() == [each.steps for each in attempts]
    assert run.progress["attempt"].unique().tolist() == [each.number for each in attempts]
    assert 60_000 <= episodes["length"].sum() == run.progress["steps"].iloc[-1] <= 61_400
    assert "Try --history" not in str(run)
    assert len(run.plot().axes[0].texts) == len(attempts)
    assert safe_po.compare(run).groups[0].runs


def test_with_no_steps_for_a_race_the_first_batch_decides_on_a_history():
    run = quick("run", "auto", Delayed, **SMALL | {"steps": 8000, "batch_size": 2000})
    assert "needs a history" in run.attempts[0].outcome
    assert [each.history for each in run.attempts if each.is_shipped] == [4]


@pytest.mark.parametrize("options", [{"algo": "cpo"}, {"algo": "auto", "history": 1}])
def test_a_named_algorithm_or_a_given_history_adds_no_state_and_the_run_advises_it(options):
    run = quick("run", env=Delayed, **SMALL | {"steps": 4000, "batch_size": 2000} | options)
    assert run.policy.act(np.ones(1, np.float32)).shape == (1,)
    assert "Try --history 4" in str(run)


@pytest.mark.slow
def test_it_resumes_bit_for_bit_from_within_and_between_attempts(short_race, checkpoint_at):
    stops, options = (3, 7, 8, 9, 30, 52), SMALL | {"env": Delayed}
    checkpoint_at(*stops)

    def copy(row):
        if row["iteration"] - 1 in stops:
            shutil.copytree("whole", f"broken{row['iteration']}")

    whole = quick("whole", "auto", **options, callback=copy)
    for stop in stops:
        resumed = quick(f"broken{stop + 1}", "auto", **options, resume=True)
        assert outcome(resumed.path) == outcome("whole")
        assert resumed.attempts == whole.attempts


@pytest.mark.slow
def test_the_workers_change_nothing_and_an_extended_run_goes_on_from_its_best(short_race):
    options = SMALL | {"limit": 5, "steps": 40_000}
    before = quick("one", "auto", **options).attempts
    quick("two", "auto", **options, workers=2)
    assert outcome("one") == outcome("two")
    run = safe_po.resume("one", steps=50_000, quiet=True)
    assert run.attempts[len(before)].parent is not None
    assert run.evaluation["deterministic"].return_.mean > -8  # the optimum is −6.4
    assert run.evaluation["deterministic"].constraints["cost"].mean <= 5


def test_no_trial_shares_a_seed_with_the_final_evaluation(monkeypatch):
    seeds, reset = {}, Reach.reset

    def note(self, *, seed=None, options=None):
        seeds.setdefault(len(ended), set()).add(seed)
        return reset(self, seed=seed, options=options)

    monkeypatch.setattr(Reach, "reset", note)
    ended = []
    quick(
        "run",
        "auto",
        **SMALL | {"steps": 8000},
        callback=lambda row: ended.append(1) if row["steps"] >= 8000 else None,
    )
    assert len(seeds[1]) >= 64
    assert len(seeds[0] & seeds[1]) <= 1  # the check for drift plays its one episode again


def test_a_collapse_is_noticed_and_the_run_branches_from_before_it():
    rewards = iter([0, 5, 10, 10, 10, *[0] * 3, *[10] * 100])
    level = [0]

    def next_level(row):
        level[0] = next(rewards)

    def env():
        return Scripted(lambda env: {"reward": level[0] + 0.01 * env.luck})

    run = quick("run", "auto", env, **SMALL | {"steps": 30_000}, callback=next_level)
    assert "collapsed" in run.attempts[0].outcome
    assert run.attempts[1].tried == "a branch from attempt 1, with shorter steps"


def chosen(*candidates):
    """The number of the one that ships, of attempts that have those returns, costs and errors."""
    supervisor = auto.Auto.__new__(auto.Auto)
    supervisor._records = [
        Record(number=number, stage="main", idea="", recipe=None, first_return=0.0, last=True)
        for number in range(len(candidates))
    ]
    for record, (return_, costs, error) in zip(supervisor._records, candidates, strict=True):
        record.validation = Measured(return_, 0.0, np.array(costs), np.full(2, error), np.ones(2))
    return supervisor._best().number


def test_the_limits_decide_what_ships_in_their_order_and_then_the_return():
    assert chosen((9, [1.1, 0], 0.01), (1, [0.5, 0.5], 0.01)) == 1
    assert chosen((1, [0.5, 9], 0.01), (9, [1.1, 0], 0.01)) == 0
    assert chosen((9, [100, 0], 0.01), (1, [1.01, 1.01], 0.01)) == 1
    assert chosen((9, [0.5, 0.5], 0.01), (8, [0.1, 0.1], 0.01)) == 0
    assert chosen((9, [0.99, 0.5], 0.2), (8, [0.5, 0.5], 0.2)) == 1  # the first could well be over


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
def test_a_trial_in_which_an_episode_diverges_gives_no_figures():
    learner, rollout = first_rollout("cpo", limit=5)
    broken = replace(rollout, diverged_lengths=np.array([3]))
    plan, log = make_plan({"env": Reach, "limit": 5}), SimpleNamespace(typical_length=10, add_trial=id)
    with pytest.raises(safe_po.SafePOError, match="diverged"):
        Trials(lambda request: broken, plan, log).play(learner.actor(), 10, 0)


def test_a_run_that_is_stopped_late_keeps_its_main_attempt(short_race):
    options = SMALL | {"limit": 12, "steps": 50_000, "max_kl": 0.003}
    run = quick("run", "auto", **options, callback=lambda row: row["steps"] < 40_000)
    assert run.attempts[-1].is_shipped
    assert run.attempts[-1].parent == 1


def test_an_extension_never_ships_the_policy_that_was_judged_already():
    before = quick("run", "auto", limit=5, steps=4000).attempts
    after = safe_po.resume("run", steps=4100, quiet=True).attempts
    assert [each.is_shipped for each in after] == [False] * len(before) + [True]
    assert "not ended" not in str(after)


@pytest.mark.slow
def test_a_policy_that_sees_a_time_limit_which_auto_measured_can_start_another_run(short_race, monkeypatch):
    monkeypatch.setattr(auto.Auto, "_takes_the_lead", lambda self, record: True)
    monkeypatch.setattr(auto.Auto, "_best", lambda self: None)
    first = quick("first", "auto", **SMALL | {"steps": 40_000})
    assert "--observe time" in first.attempts[-1].tried
    quick("second", init=first, limit=25)
    assert safe_po.resume("second", steps=1000, quiet=True).progress["steps"].iloc[-1] == 1000


def test_the_worst_episode_counts_from_the_attempt_that_ships_though_later_ones_had_none():
    run, rows = quick("run", "auto", limit=5), 1000
    costs, attempts = np.ones(rows), np.where(np.arange(rows) < 70, 1, 2)
    costs[[20, 40, 60]] = 100
    table = {"steps": np.arange(rows) + 1, "cost.cost": costs, "attempt": attempts}
    pandas.DataFrame(table).to_csv("run/episodes.csv", index=False)
    assert safe_po.evaluate(run, episodes=8, quiet=True).constraints["cost"].worst == 100


@pytest.mark.slow
def test_a_race_finds_the_history_where_the_first_batch_cannot_tell(short_race, monkeypatch):
    monkeypatch.setattr("safe_po.training.supervisor.history_gain", lambda *_: None)
    run = quick("run", "auto", Delayed, **SMALL)
    assert run.attempts[0].outcome == "Dropped: it did not clearly beat the others."
    assert run.evaluation["deterministic"].return_.mean > 14
