"""The advice that rests on the verdicts, and on more than one limit."""

import pytest

import safe_po
from helpers import quick
from toys import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")

SHORT = {"steps": 24_000, "batch_size": 400, "hidden": 16, "eval_episodes": 64}


def pushed(step):
    return float(step.action[0] + 1) / 2


def pulled(step):
    return 1 - pushed(step)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cpo", "ppo-lag"])
@pytest.mark.parametrize("order", [(pushed, pulled), (pulled, pushed)])
def test_of_two_limits_that_conflict_the_first_is_kept_and_the_run_says_so(algo, order):
    """Their costs sum to 20 in each episode, and each limit is 6."""
    limits = [safe_po.Constraint(cost.__name__, cost=cost, limit=6) for cost in order]
    limits.append(safe_po.Constraint("cost", limit=1))
    run, (first, second) = (
        quick("run", algo, Scripted, constraints=limits, **SHORT),
        (each.name for each in limits[:2]),
    )
    assert run.evaluation["deterministic"].constraints[first].mean <= 6
    assert f"The run gave up {second!r}, since {first!r} was given first." in str(run)
    assert "looser" not in str(run) and "aim closer" not in str(run)


def test_a_deterministic_policy_that_differs_from_the_sampled_one_is_named():
    def env():
        return Scripted(lambda env: {"reward": abs(float(env.action[0])) + 0.01 * env.luck})

    run = quick("run", env=env, limit=1, steps=200, max_kl=1e-6, eval_episodes=64)
    assert "The deterministic policy differs from the sampled one: it earns 0." in str(run)
    assert "differs" not in str(quick("plain", env=Scripted, limit=1, eval_episodes=64))


def test_damaged_findings_are_named():
    (quick("run", limit=5).path / "findings.json").write_text("{")
    with pytest.raises(safe_po.InputError, match=r"findings\.json is damaged"):
        safe_po.load_run("run")
