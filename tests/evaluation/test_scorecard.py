"""Episodes to verdicts."""

import numpy as np

import safe_po
from helpers import quick
from safe_po import Constraint
from safe_po.evaluation.judging import judge_constraint
from safe_po.settings.constraints import CostSpec
from toys import Scripted


def test_a_safe_mean_action_with_unsafe_samples():
    env = Scripted(lambda env: {"cost": abs(env.action[0]) > 0.7})
    run = quick("run", "trpo", env, limit=1, steps=200, final_log_std="none", eval_episodes=100)
    verdicts = {mode: result.constraints["cost"].verdict for mode, result in run.evaluation.items()}
    assert verdicts == {"stochastic": "not met", "deterministic": "met"}
    assert safe_po.evaluate(run, deterministic=True, workers=1) == run.evaluation["deterministic"]


def test_a_cost_never_seen_is_undecided_until_its_worst_is_declared():
    run = quick("run", env=Scripted(horizon=2), limit=0.05, eval_episodes=100)
    assert "UNDECIDED" in str(run)
    assert "No cost in 100 episodes, so under 2.95% of episodes have any" in str(run)
    assert "--worst cost=NUMBER" in str(run)
    assert safe_po.evaluate(run, worst=1, workers=1).constraints["cost"].verdict == "met"


def test_what_training_saw_bounds_the_worst_of_that_cost_alone():
    env = Scripted(lambda env: {"cost": 1000.0 * (env.total_steps == 5)})
    run = quick("run", "trpo", env, limit=50, worst=1, eval_episodes=100)
    result = run.evaluation["stochastic"].constraints["cost"]
    assert (result.mean, result.worst, result.worst_declared) == (0, 1000, False)
    assert "1000 was seen, over the declared worst of 1" in result.note
    other = safe_po.evaluate(run, constraints=[Constraint("cost", cost=lambda step: 0)], episodes=1)
    assert other.constraints["cost"].worst == 1


def test_few_episodes_earn_no_met_unless_the_worst_is_declared():
    run = quick("run", "trpo", limit=50)
    assert "Play 30 or more, or declare the most that one can cost" in str(run)
    verdicts = [
        safe_po.evaluate(run, workers=1, **given).constraints["cost"].verdict
        for given in ({"episodes": 29}, {"episodes": 30}, {"episodes": 8, "worst": 20})
    ]
    assert verdicts == ["undecided", "met", "met"]


def judged(values, undiscounted=None, diverged=0):
    spec = CostSpec(name="c", cost="info:c", limit=5, discount=0.9, worst=None, gamma=0.9, gae_lambda=1)
    values = np.array(values, float)
    return judge_constraint(spec, values, values if undiscounted is None else undiscounted, 1, 1.0, diverged)


def test_one_diverged_episode_takes_a_met_away():
    assert [judged([1] * 50, diverged=count).verdict for count in (0, 1)] == ["met", "undecided"]
    assert judged([9] * 50, diverged=1).verdict == "not met"


def test_the_discounted_cost_is_the_one_judged():
    result = judged([4] * 50, undiscounted=np.full(50, 9.0))
    assert (result.verdict, result.mean, result.undiscounted_mean) == ("met", 4, 9)


def test_an_episode_at_the_limit_does_not_violate_it():
    assert judged([4, 5, 5, 6]).violation_rate == 0.25


def test_each_evaluated_episode_is_a_fresh_draw():
    run = quick(
        "run", "trpo", Scripted(lambda env: {"reward": env.luck}, horizon=1), steps=200, eval_episodes=20
    )
    trained_on = set(np.genfromtxt("run/episodes.csv", delimiter=",", skip_header=1)[:, 1])
    assert len(set(run.evaluation["stochastic"].return_.values) - trained_on) == 20
