"""Chance and tail limits, from their flags to their verdicts."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import safe_po
from helpers import StopError, quick, stop_at
from safe_po import Constraint, InputError
from safe_po.cli import main
from safe_po.ops.violations import cvar
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import Segments
from safe_po.settings.algorithms import WITH_TARGETS
from safe_po.settings.constraints import CostSpec
from safe_po.training.risk_limits import RiskLimit

SPEC = CostSpec(name="cost", cost="info:cost", limit=7, discount=1, worst=None, gamma=1, gae_lambda=1)
pytestmark = pytest.mark.filterwarnings("ignore:.*as rare")


def episodes(count=200, length=10):
    costs, ends = np.random.default_rng(0).random(count * length), np.zeros((count, 1))
    lengths, obs = np.full(count, length), np.zeros((len(costs), 1))
    return Rollout(obs, obs, np.column_stack((obs, costs)), lengths, lengths > 0, ends, ends, lengths[:0])


def reduced(played, batch_size=2000, **changes):
    spec = replace(SPEC, **changes)
    rollout = RiskLimit(spec, 0, batch_size, 10)(played)
    return rollout, rollout.episode_costs()


@pytest.mark.parametrize("discount", [1, 0.9])
def test_the_mean_of_the_reduced_cost_is_the_figure_that_is_bounded(discount):
    played = episodes()
    costs = played.episode_costs([discount])[:, 0]
    limit = np.quantile(costs, 0.93)
    for kind, figure in [({"chance": 0.1}, (costs > limit).mean()), ({"tail": 0.1}, cvar(costs, 0.1))]:
        rollout, totals = reduced(played, limit=limit, discount=discount, **kind)
        assert totals.mean() == pytest.approx(figure)
        assert rollout.final_obs[:, -1] == pytest.approx(costs / limit)  # for the critics
        assert not rollout.obs[rollout.starts, -1].any()


def test_a_piece_of_an_episode_goes_on_from_what_that_had_spent():
    played, spent = episodes(20), np.tile([[0, 7.5, 7.5], [0, 6.9, 6.9]], (10, 1))
    pieces = Segments(**vars(played), first_t=np.full(20, 5), ended=np.zeros(20, bool), earlier=spent)
    assert reduced(pieces, chance=0.1)[0].episode_costs()[:, 0].tolist() == [0, 1] * 10


def test_a_batch_of_few_episodes_learns_from_every_steps_cost():
    played = episodes()
    rollout, totals = reduced(played, batch_size=100, tail=0.1)
    assert totals.mean() == pytest.approx(cvar(played.episode_costs()[:, 0], 0.1))
    assert np.ptp(rollout.signals[:, 1] / played.signals[:, 1]) < 1e-9


def test_where_every_episode_is_over_the_cheaper_ones_still_cost_less():
    played = episodes()
    totals = reduced(played, limit=1, chance=0.1)[1][:, 0]
    assert np.corrcoef(totals, played.episode_costs()[:, 0])[0, 1] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["chance", "tail"])
@pytest.mark.parametrize("algo", WITH_TARGETS)
def test_each_algorithm_bounds_the_figure_and_not_the_mean(algo, kind):
    """Held to a mean of 3, two episodes in five would pass it, and their costliest fifth would cost 5."""
    options = {"limit": {"power": None, "parts": None, "scrap": 3}, kind: {"scrap": 0.2}, "eval_episodes": 0}
    run = quick("run", algo, "Workshop-v0", steps=60_000, batch_size=1500, num_envs=75, hidden=32, **options)
    solution = safe_po.solve(run)
    assert solution.learnt.values["scrap"] < 1.05 * {"chance": 0.2, "tail": 3}[kind]
    assert solution.share > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "bound"), [("chance", 0.3), ("tail", 6)])
def test_each_output_uses_the_figure_and_names_its_kind(kind, bound, capfd):
    run = quick("run", limit=6, eval_episodes=200, quiet=False, **{kind: 0.3})
    assert f"cost: {kind} " in capfd.readouterr().err
    assert {"chance": "more than 6. The limit is 30%.", "tail": "costliest 30% is "}[kind] in str(run)
    first = np.loadtxt("run/episodes.csv", delimiter=",", skiprows=1)[: int(run.progress["episodes"][0]), 3]
    assert run.progress[f"{kind}.cost"][0] == pytest.approx(
        cvar(first, 0.3) if kind == "tail" else (first > 6).mean()
    )
    assert set(run.progress["bound.cost"]) == {bound}
    assert run.plot().axes[1].lines[0].get_ydata().tolist() == run.progress[f"{kind}.cost"].tolist()
    assert main(["eval", "run", "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)["constraints"]["cost"]
    assert printed["kind"] == kind
    assert printed["value_ci"][0] <= printed["value"] <= printed["value_ci"][1]
    assert printed["value"] != printed["mean"]
    if kind == "tail":
        stamp = json.loads(onnx.load(safe_po.export(run, quiet=True).path).metadata_props[0].value)
        assert stamp["verdicts"]["cost"].items() >= {"kind": "tail", "tail": 0.3, "limit": 6}.items()


def test_no_best_policy_is_kept_for_a_mean_inside_the_limit():
    run = quick("run", "trpo", limit=5.3, chance=0.01, steps=2000, batch_size=2000, eval_episodes=0)
    assert run.progress["cost.cost"].max() < 5.3
    assert not Path("run/best_policy.safetensors").exists()


@pytest.mark.slow
def test_an_evaluation_is_sized_for_its_chance():
    run = quick("run", limit=11, chance=0.01, eval_episodes="auto")
    assert [(each.episodes, each.constraints["cost"].verdict) for each in run.evaluation.values()] == [
        (392, "met")
    ] * 2


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_a_resumed_run_ends_as_an_unbroken_one_and_keeps_its_kind(share):
    options = {"limit": 5, "tail": share, "steps": 1000}
    whole = quick("whole", **options)
    with pytest.raises(StopError):
        quick("run", callback=stop_at(3), **options)
    with pytest.raises(InputError, match=r"the chance None, not 0\.1"):
        quick("run", resume=True, limit=5, chance=0.1)
    assert safe_po.resume("run", quiet=True).evaluation == whole.evaluation


def test_a_run_object_is_extended_with_its_rules_and_its_kind():
    run = safe_po.resume(quick("run", limit=5, chance=0.3), steps=900, quiet=True)
    assert ("horizon" in run.config["adapt"], run.evaluation["stochastic"].constraints["cost"].chance) == (
        True,
        0.3,
    )


@pytest.mark.slow
def test_eval_may_judge_another_kind_but_not_save_it():
    run = quick("run", limit=5, chance=0.3)
    assert safe_po.evaluate(run, tail=0.5, quiet=True).constraints["cost"].kind == "tail"
    assert safe_po.evaluate(run, chance="none", quiet=True).constraints["cost"].kind == "mean"
    plain = Constraint("cost", chance=None)
    assert safe_po.evaluate(run, constraints=[plain], quiet=True).constraints["cost"].kind == "mean"
    assert safe_po.evaluate(run, limit="none", quiet=True).constraints["cost"].verdict is None
    with pytest.raises(InputError, match="--save works only"):
        safe_po.evaluate(run, chance=0.9, save=True)
    Path("run/config.json").write_text(
        Path("run/config.json").read_text().replace('"chance": 0.3', '"chance": 0.9')
    )
    assert "Out of date" in str(safe_po.load_run("run"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"limit": 5, kind: share}, f"--{kind} for 'cost' cannot be")
            for kind in ("chance", "tail")
            for share in (0, 1, "nan", "5%")
        ),
        ({"limit": 5, "chance": 0.1, "tail": 0.1}, "both --chance and --tail"),
        ({"constraints": [Constraint("cost", limit=5, chance=0.1)], "tail": 0.1}, "both --chance and --tail"),
        ({"limit": "none", "tail": 0.1}, "--tail for 'cost' needs a limit"),
        ({"limit": 5, "chance": "cots=0.1"}, "Did you mean cost"),
    ],
)
def test_bad_kinds(options, message):
    with pytest.raises(InputError, match=message):
        quick("run", **options)
