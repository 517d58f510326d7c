"""The closing diagnosis, each on a run that is built to cause it."""

import re

import numpy as np
import pandas
import pytest

import safe_po
from helpers import quick
from safe_po.runs.diagnosis import diagnosis
from toys import Scripted

SHORT = {"steps": 12_000, "batch_size": 400, "hidden": 16, "gamma": 0.5, "log_std": -1, "eval_episodes": 0}


def said(run):
    return " ".join(diagnosis(run.progress, run.config))


def test_steps_too_short_to_finish_are_still_improving():
    run = quick("run", limit=50, max_kl=0.001, decay_to=1, final_log_std="none", **SHORT)
    assert re.fullmatch(
        r"Return was still improving, from \S+ to \S+\. Try resuming with --steps 24000\.", said(run)
    )
    assert said(run) in str(run)


@pytest.mark.parametrize("algo", ["cpo", "trpo"])
def test_a_run_at_its_optimum_has_stalled_and_no_loose_limit_is_blamed(algo):
    run = quick("run", algo, limit=12, max_kl=0.1, margin=0 if algo == "cpo" else None, **SHORT)
    assert re.fullmatch(r"Return stalled near .* try another --seed.*", said(run))
    assert ("--algo auto" in said(run)) == (algo == "cpo")  # a baseline may have no cost for it


def test_of_two_limits_the_one_that_binds_is_named():
    run = quick("run", cost="info:second", limit={"cost": 6, "second": 20}, margin=0.25, max_kl=0.05, **SHORT)
    assert "The limit of 'cost' holds the return back" in said(run)
    assert "To aim closer, try --margin 0.12" in said(run)
    assert "second" not in said(run)


def test_a_margin_that_the_run_made_narrow_is_not_offered():
    assert said(quick("run", limit=6, max_kl=0.05, **SHORT)).endswith("return. Try a looser --limit.")


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cpo", "trpo-lag"])
def test_the_price_of_a_limit_is_the_linear_programmes(algo):
    looser, tighter = (safe_po.solve("Queue-v0", limit=limit).optimum.return_ for limit in (8.1, 7.9))
    run = safe_po.train(algo, "Queue-v0", steps=3e5, margin=0, workers=1, eval_episodes=0, quiet=True)
    price = float(re.search(r"add about (\S+) to the return", said(run))[1])
    assert price == pytest.approx((looser - tighter) / 0.2, rel=0.3)


def test_a_cost_that_falls_too_slowly_was_never_inside():
    run = quick("run", limit=3.55, max_kl=0.0005, hurry=True, decay_to=1, **SHORT)
    assert re.fullmatch(
        r"No batch was inside every limit: 'cost' ended near .* against 3\.55\. Try .*", said(run)
    )


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize(("log_std", "is_advised"), [(-1, True), (-3, False)])
def test_a_run_that_was_never_inside_is_told_of_less_noise_unless_it_had_little(log_std, is_advised):
    run = quick("run", env=Scripted(lambda env: {"cost": 1.0}), limit=1, **SHORT | {"log_std": log_std})
    assert not re.search("looser|aim closer", str(run))
    assert ("--log-std -3" in str(run)) == is_advised


def test_a_limit_that_takes_every_update_is_given_no_price():
    def script(env):
        return {"reward": env.action[0], "cost": 10 * env.luck + env.action[0]}

    options = SHORT | {"batch_size": 80, "steps": 2400, "max_kl": 0.003, "adapt": "margin target"}
    run = quick("run", env=Scripted(script), limit=90, **options)
    assert "only lowered 'cost', and could not raise the return. Try resuming with --steps 4800" in said(run)


def test_a_return_that_is_given_up_for_a_limit_did_not_rise():
    env = Scripted(lambda env: {"reward": env.action[0], "cost": 1 + env.action[0]})
    run = quick("run", env=env, limit=12, **SHORT)
    assert re.match(r"Return did not rise: .* The limit of 'cost' holds the return back", said(run))


def test_return_that_a_rising_cost_bought_is_no_progress():
    def line(price):
        costs = np.linspace(1, 9, 40)
        columns = {
            "return": 2 * costs,
            "cost.c": costs,
            "limit.c": 10,
            "price.c": price,
            "predicted_change.c": 0,
        }
        progress = pandas.DataFrame({"steps": np.arange(40) + 1} | columns)
        return diagnosis(progress, {"steps": 40, "adapt": [], "constraints": [{"name": "c"}]})[0]

    assert "stalled" in line(price=2)
    assert "still improving" in line(price=0.5)


def test_noise_alone_is_seldom_taken_for_progress_and_a_short_log_gets_no_word():
    def lines(returns):
        progress = pandas.DataFrame({"steps": np.arange(len(returns)) + 1, "return": returns})
        return diagnosis(progress, {"steps": len(returns), "constraints": []})

    rng = np.random.default_rng(0)
    assert np.mean(["improving" in lines(rng.normal(size=60))[0] for _ in range(300)]) < 0.02
    assert lines(np.arange(11.0)) == []
