"""What a report and a run's closing lines say must be true of the policy that ships."""

import re
from pathlib import Path

import numpy as np
import pandas
import pytest

from helpers import quick
from logs import write_run
from safe_po import compare
from safe_po.runs.diagnosis import _trend

OVER = (40, 50) * 20


def test_a_noisy_return_that_rose_is_never_said_not_to():
    for seed in range(200):
        level = np.minimum(np.linspace(0, 45, 30), 15)
        returns = level * (1 + np.random.default_rng(seed).uniform(-1, 1, 30)) - 0.04
        assert "did not rise" not in _trend(returns, np.arange(30), 0)[1], seed


def test_a_flat_return_is_seldom_said_to_have_risen():
    said = [_trend(np.random.default_rng(seed).normal(5, 1, 30), np.arange(30), 0)[1] for seed in range(200)]
    assert sum("did not rise" in each or "whether it rose" in each for each in said) >= 190


def test_a_group_whose_deterministic_policy_broke_a_limit_has_no_rank_and_the_headline_says_so():
    for seed, factor in enumerate((0.5, 1.65, 3)):
        write_run(f"runs/a{seed}", algo="a", seed=seed, score=200, deterministic=factor)
        write_run(f"runs/b{seed}", algo="b", seed=seed)
    comparison = compare("runs", out="report")
    assert [(each.label, each.rank, each.standing) for each in comparison.groups] == [
        ("b", 1, "highest return that met"),
        ("a", None, "not met with deterministic actions"),
    ]
    assert "what ships, a BROKE a limit" in comparison.conclusions[0].text
    assert "| 1 of 3 (1 broke it) |" in Path("report/summary.md").read_text(encoding="utf-8")
    assert compare("runs/a2").conclusions[0].verdict == "not met"


def test_a_policy_that_keeps_its_limit_only_when_deterministic_is_named():
    write_run("run", episodes=(30, 34) * 40)
    assert "deterministic actions alone, cpo met every limit" in compare("run").conclusions[0].text


def test_tied_costs_give_one_point_each():
    write_run("run", episodes=(0,) * 30 + (4,) * 10)
    (panel,) = (each for each in compare("run")._gallery.panels if "episodes" in each.name)
    assert (panel.series[0].x.tolist(), panel.series[0].y.tolist()) == ([0, 4], [0.25, 0])


def test_the_overview_of_two_limits_is_not_flattened_and_its_marks_name_their_limits():
    for limit in (20, 30):
        for seed in (0, 1):
            write_run(f"runs/{limit}-{seed}", limit=limit, seed=seed, score=limit + 20 * seed)
    gallery = compare("runs")._gallery
    (axes,) = gallery._artist.draw([panel := gallery.tasks[0][0]]).axes
    assert np.ptp(axes.get_ylim()) < 40  # each interval is 254 wide
    assert {"20", "30"} < {text.get_text() for text in axes.texts}
    table = pandas.DataFrame(panel.rows())
    assert table[table["mark"] == "mean"]["group_limit"].tolist() == [20, 30]


def test_a_method_that_failed_some_runs_says_how_many():
    for env in "XY":
        for seed in range(3):
            options = {"episodes": OVER} if (env, seed) == ("X", 0) else {}
            write_run(f"runs/{env}{seed}", env_name=env, seed=seed, **options)
    assert compare("runs").overall[0].standing == "met in 5 of 6 runs"


def test_a_label_names_a_lone_run_everywhere():
    write_run("run", label="baseline")
    compare("run", out="report")
    for name in ("index.html", "summary.csv", "runs.csv", "curves.csv", "summary.json", "by_task.tex"):
        assert "cpo (baseline)" in Path("report", name).read_text(encoding="utf-8"), name


def test_each_open_verdict_names_its_mode_and_no_command_stands_in_for_the_other():
    write_run("run", episodes=(20, 30) * 20, deterministic=0.98)
    page = compare("run").save("report").read_text(encoding="utf-8")
    assert re.search(r"verdict on deterministic actions, run: <code>[^<]*--deterministic", page)
    assert "More episodes alone will not decide the verdict on sampled actions" in page


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize(
    ("algo", "limit", "answer", "step"),
    [
        ("cpo", 99, "Yes. With deterministic", "test it on other plants"),
        ("cpo", -1, "No. With deterministic", "To keep the limit of 'cost', resume with --steps"),
        ("trpo", -1, "No. With deterministic", "trpo enforces nothing"),
    ],
)
def test_the_closing_lines_answer_three_questions_in_order(algo, limit, answer, step):
    run = quick("run", algo, limit=limit, eval_episodes=40, worst=20)
    earned = f"{run.evaluation['deterministic'].return_.mean:.5g}"
    order = ("Does it keep its limits?", answer, "How good is it?", earned, "What next?", step, "Run: ")
    assert re.search(".*".join(map(re.escape, order)), str(run), re.DOTALL)
    assert "looser" not in str(run) or limit > 0
