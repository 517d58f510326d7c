"""The tabular tasks as users meet them."""

from itertools import product

import numpy as np
import pytest

import safe_po
from helpers import quick
from safe_po import InputError, SafePOWarning
from safe_po.cli import main
from safe_po.evaluation.optimum import TABLES
from safe_po.ops.linear_programme import Exact


@pytest.mark.parametrize("task", TABLES)
def test_played_episodes_average_to_the_exact_values(task):
    run = quick("run", env=task, steps=4000, batch_size=2000, num_envs=200, eval_episodes=2000)
    for mode, played in run.evaluation.items():
        exact = safe_po.solve(run, deterministic=mode == "deterministic").learnt
        pairs = [
            (played.return_, exact.return_),
            *((played.constraints[k], v) for k, v in exact.costs.items()),
        ]
        for figure, truth in pairs:
            assert figure.mean == pytest.approx(truth, abs=4 * np.std(figure.values) / 2000**0.5 + 1e-3)


@pytest.mark.slow
def test_a_policy_that_sees_its_time_and_its_spending_is_valued_as_it_plays():
    options = {"limit": 2, "chance": 0.2, "observe": "time,spent", "batch_size": 2000, "num_envs": 200}
    run = quick("run", env="HazardGrid-v0", steps=16_000, eval_episodes=4000, **options)
    exact, played = safe_po.solve(run).learnt, run.evaluation["stochastic"]
    assert played.return_.mean == pytest.approx(
        exact.return_, abs=4 * np.std(played.return_.values) / 4000**0.5
    )
    assert played.constraints["cost"].value == pytest.approx(exact.values["cost"], abs=0.025)


def test_three_roads_needs_a_stochastic_policy():
    solution, tables = safe_po.solve("ThreeRoads-v0"), TABLES["ThreeRoads-v0"]
    exact = Exact.of(tables, tables.names, [1, 1], 2)
    totals = [exact.totals(np.eye(3)[[[road] * 4, [pace] * 4]]) for road, pace in product(range(3), repeat=2)]
    assert max(total for total, risk, toll in totals if risk <= 0.45 and toll <= 0.35) == 2
    assert solution.optimum.return_ == pytest.approx(0.45 * 9 + 0.35 * 7 + 0.2 * 2)


def test_the_workshop_starts_outside_its_limits():
    solution = safe_po.solve("Workshop-v0")
    assert [name for name, cost in solution.uniform.costs.items() if cost > solution.limits[name]]


def test_the_command_takes_a_task_or_a_run_with_other_limits(capsys):
    assert main(["solve", "Queue-v0", "--discount", "1", "--limit", "20"]) == 0
    assert "optimum return" in capsys.readouterr().out
    quick("run", env="Queue-v0")
    assert main(["solve", "run", "--limit", "0"]) == 0
    assert "(over limit 0)" in capsys.readouterr().out


def test_limits_that_no_policy_meets_are_named_before_training():
    assert safe_po.solve("HazardGrid-v0", limit=0).conflict == ["cost"]
    with pytest.warns(SafePOWarning, match="No policy can meet the limit of 'scrap'"):
        quick("run", env="Workshop-v0", limit={"scrap": -1})


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Qeue-v0", {}, "Did you mean Queue-v0"),
        ("PointCircle-v0", {}, "no tabular problem"),
        ("Queue-v0", {"best": True}, "for a run"),
        ("Workshop-v0", {"limit": 3}, "ambiguous"),
    ],
)
def test_what_cannot_be_solved(target, options, message):
    with pytest.raises(InputError, match=message):
        safe_po.solve(target, **options)
