"""Episodes that run on across updates: their estimates against exact answers, and whole runs."""

import warnings

import numpy as np
import pandas
import pytest
import torch
from scipy.stats import norm

import safe_po
from batches import HORIZON, Gamble
from benchmarks.rsl_rl_peer import Joints
from helpers import StopError, quick, stop_at
from safe_po import InputError, SafePOWarning
from safe_po.algos.batch import gae
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.training.assembly import build_learner
from safe_po.training.segment_learner import ReplayBuffer


def estimates(updates, change=lambda learner, update: None, hazard=0.0, **options):
    """Each batch of a policy that learns nothing, with its rollout and its learner."""
    sizes = {"batch_size": 8000, "env_arg": {"hazard": hazard, "num_envs": 2000}}
    plan = make_plan({"algo": "cpo", "env": Gamble, "limit": 2} | sizes | options)
    learner = build_learner(plan)
    with open_workers(plan.problem, 2000, 1) as collect:
        for update in range(updates):
            with torch.no_grad():
                change(learner, update)
            rollout = collect(Request(learner.actor(), (update,), 2000, quota=4, is_training=True))
            yield learner.estimate(rollout, Clock(), np.random.default_rng(update)), rollout, learner


@pytest.mark.parametrize(("hazard", "discount"), [(0, 1), (0.05, 1), (0.05, 0.8)])
def test_the_mean_episode_is_estimated_though_short_ones_end_first(hazard, discount):
    reached = (1 - hazard) ** np.arange(HORIZON)
    for estimate, _, learner in list_from(10, estimates(25, hazard=hazard, discount=discount)):
        batch = estimate.batch()
        assert batch.costs * batch.units == pytest.approx(
            reached[:10] @ discount ** np.arange(10) / 2, rel=0.04
        )
        assert learner.buffer.table.totals[0] == pytest.approx(reached.sum() / 2, rel=0.1)
        assert len(batch.obs) / batch.episodes == pytest.approx(reached.sum(), rel=0.1)
        # Whatever stretch the last batch showed, the draw is spread as whole episodes are.
        assert batch.obs.mean() == pytest.approx(reached[:10].sum() / reached.sum(), abs=0.05)


def list_from(first, items):
    return (item for place, item in enumerate(items) if place >= first)


def test_the_estimate_follows_a_change_of_policy_that_no_costly_step_has_shown():
    def change(learner, update):
        if update == 15:  # at t = 20, long after the steps that cost
            learner.policy.network[-1].bias -= 0.3

    *_, before, after = (estimate.batch().costs * 2 for estimate, *_ in estimates(16, change))
    assert before == pytest.approx(5, rel=0.03)
    assert after == pytest.approx(10 * norm.cdf(-0.3 / np.exp(-0.5)), abs=0.6)


def test_pieces_add_up_to_their_episodes():
    returns = []
    for _, rollout, _ in estimates(20, lambda learner, _: learner.policy.network[-1].bias.fill_(9), 0.05):
        ended = rollout._episodes([0.5])
        returns += ended.returns.tolist()
        assert (ended.returns == ended.lengths).all()
        assert (ended.undiscounted[:, 0] == np.minimum(ended.lengths, 10)).all()
    assert (min(returns), max(returns)) == (1, HORIZON)


def test_at_a_pause_the_cost_bootstraps_and_at_a_truncation_only_the_reward_does(monkeypatch):
    def constant_critics(learner, update):
        learner.policy.network[-1].bias.fill_(-9)  # no reward and no cost
        learner.critics.biases[-1].fill_(1)

    draws, draw = [], ReplayBuffer.draw
    monkeypatch.setattr(ReplayBuffer, "draw", lambda *given: draws.append(draw(*given)) or draws[-1])
    options = {"gamma": 1, "cost_gamma": 1, "gae_lambda": 1, "cost_gae_lambda": 1}
    *_, (paused, _, _), (cut, _, _) = estimates(10, constant_critics, **options)
    assert (paused.targets == 1).all()
    is_last_piece = draws[-1][0].t > 35.5
    assert is_last_piece.any()
    assert (cut.targets[:, 0] == 1).all()
    assert (cut.targets[:, 1] == ~is_last_piece).all()


def test_traces_cut_what_is_passed_back():
    signals, ones = np.array([[1.0], [10], [100]]), np.ones(1)
    result = gae(signals, 0 * signals, np.array([3]), np.zeros((1, 1)), ones, ones, np.array([9, 0.5, 0.1]))
    assert result[:, 0].tolist() == [1 + 0.5 * 20, 10 + 0.1 * 100, 100]


@pytest.mark.slow
def test_what_is_kept_does_not_grow():
    sizes = [
        sum(len(pieces.obs) for pieces, _ in learner.buffer._kept)
        for hazard in (0, 0.05)
        for _, _, learner in estimates(60, hazard=hazard)
    ]
    assert max(sizes) <= 2000 * (HORIZON + 4)


def train(out, algo="cpo", **options):
    return quick(out, algo, Gamble, **{"limit": 2, "num_envs": None, "batch_size": None} | options)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "hazard"), [("cpo", 0), ("cpo", 0.03), ("ppo-lag", 0)])
@pytest.mark.filterwarnings("error")
def test_it_learns_the_optimum_inside_the_limit(algo, hazard):
    run = train("run", algo, steps=300_000, batch_size=4000, eval_episodes=1000, env_arg={"hazard": hazard})
    result, reached = run.evaluation["stochastic"], (1 - hazard) ** np.arange(HORIZON)
    assert result.constraints["cost"].verdict == "met"
    assert result.return_.mean > 0.93 * (2 + reached[10:].sum())
    assert run.progress["estimated_cost.cost"].iloc[-1] == pytest.approx(
        result.constraints["cost"].mean, abs=0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize(("saved", "ends"), [(1, [6, 11]), (3, [8, 13]), (7, [5, 12])])
def test_a_run_resumes_and_everything_reads_its_rows_without_episodes(saved, ends, checkpoint_at):
    """An episode lasts five iterations, and those that are open at the checkpoint start anew."""
    checkpoint_at(saved)
    with pytest.raises(StopError):
        train("run", steps=104_000, metric="bet", track="tensorboard", callback=stop_at(7))
    run = safe_po.resume("run", quiet=True)
    progress, episodes = run.progress, pandas.read_csv("run/episodes.csv")
    assert progress["steps"].tolist() == list(range(8000, 104_001, 8000))
    assert progress["return"].notna().equals(progress["episodes"] > 0)
    assert (len(episodes), set(episodes["length"])) == (progress["episodes"].sum(), {HORIZON})
    assert progress["episodes"].tolist() == [1000 * (iteration in ends) for iteration in range(1, 14)]
    assert run.plot().axes
    assert safe_po.compare("run").groups[0].runs[0].steps == 104_000
    assert safe_po.evaluate(run, episodes=30).episodes == 30


@pytest.mark.slow
def test_a_run_in_which_no_episode_ends_is_warned_of_and_still_judged():
    with pytest.warns(SafePOWarning, match="under two episodes"):
        run = train("run", steps=16_000, eval_episodes=100)
    assert run.evaluation["stochastic"].episodes == 100
    assert safe_po.evaluate("run", episodes=30).episodes == 30
    with pytest.raises(InputError, match="No episode ended"), warnings.catch_warnings(action="ignore"):
        safe_po.compare("run")


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize(("steps", "each"), [(1e6, 8), (1e8, 24)])
def test_thousands_of_environments_get_short_rollouts_and_large_minibatches(steps, each):
    plan = make_plan({"algo": "ppo-lag", "env": Joints(4096), "limit": 40, "steps": steps})
    assert (plan.learning.batch_size, plan.learning.critic_minibatch) == (4096 * each, 512 * each)
