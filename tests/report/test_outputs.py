"""The report's files, and its figures."""

import csv
import json
import re
from html import unescape
from pathlib import Path

import pandas
import pytest
from IPython.core.formatters import DisplayFormatter
from markdown_it import MarkdownIt

from helpers import quick
from logs import write_run
from safe_po import InputError, compare
from safe_po.cli import main

NAMES = ["<script>document.title='ran'</script>", "=1+1", r"50%_& $x^2$ \input{a} [b](c) | *d*"]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A report in which each name is an algorithm, an environment, a constraint and a folder."""
    folder = tmp_path_factory.mktemp("hostile")
    for index, name in enumerate(NAMES):
        write_run(folder / "runs" / f"{index}{name}", algo=name, env_name=name, name=name)
    (folder / "runs" / "<b>broken").mkdir()
    (folder / "runs" / "<b>broken" / "config.json").write_text("{")
    compare(folder / "runs", out=folder / "report")
    return folder / "report"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["summary.csv", "runs.csv", "curves.csv"])
def test_no_csv_cell_starts_a_formula(hostile, name):
    with (hostile / name).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (
        {row["env"] for row in rows} == {row["constraint"] for row in rows} == {NAMES[0], "'=1+1", NAMES[2]}
    )
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "@"))]


def test_names_stay_text_in_markdown_latex_json_and_file_names(hostile):
    html = (
        MarkdownIt("commonmark").enable("table").render((hostile / "summary.md").read_text(encoding="utf-8"))
    )
    assert set(NAMES) <= set(map(unescape, re.findall("<td>([^<]*)</td>", html)))
    assert not re.search("<(script|a|b|em)[ >]", html)
    latex = (hostile / "summary.tex").read_text(encoding="utf-8")
    assert (
        r"50\%\_\& \$x\textasciicircum{}2\$ \textbackslash{}input\{a\} {[}b{]}(c) \textbar{} {*}d{*}" in latex
    )
    assert {group["algo"] for group in json.loads((hostile / "summary.json").read_text())["groups"]} == set(
        NAMES
    )
    assert all(re.fullmatch(r"[\w-]+\.(pdf|svg|csv)", path.name) for path in hostile.glob("*/*"))


def test_the_command_writes_every_file_and_prints_the_table(capfd):
    for seed in range(2):
        write_run(f"runs/{seed}", seed=seed, score=100.0 + seed, label="\x1b[2J")
    write_run("runs/other", label="b")
    assert main(["report", "runs", "--out", "report"]) == 0
    out = capfd.readouterr().out
    assert re.search(r"1 +cpo \( \[2J\) +2 of 2 +100 \(94.1 to 107\) +15 \(15 to 15\)", out)
    assert out.endswith(f"Report: {Path('report/index.html').absolute()}\n")
    group = json.loads(Path("report/summary.json").read_text())["groups"][0]
    assert (group["algo"], group["env"], group["seeds"]) == ("cpo", "SafetyHopperVelocity-v1", [0, 1])
    assert pandas.read_csv("report/summary.csv")["stochastic.return.mean"].tolist() == [100.5, 100]
    assert pandas.read_csv("report/runs.csv")["training.inside_from"].tolist() == [2000] * 3
    curves = pandas.read_csv("report/curves.csv")[["steps", "cost", "cumulative_excess"]]
    assert curves.to_numpy().tolist() == [[1000, 40, 150], [2000, 30, 200], [3000, 10, 200]] * 3
    assert next(Path("report/figures").iterdir()).read_bytes().startswith(b"%PDF")
    assert main(["report", "nowhere"]) == 2


@pytest.mark.slow
def test_a_report_replaces_an_earlier_one_and_nothing_else():
    compare(write_run("a", env_name="Old"), out="report")
    Path("report/figures/mine.pdf").touch()
    comparison = compare(write_run("b", env_name="New"), out="report")
    assert sorted(path.name for path in Path("report/figures").iterdir()) == ["1-New.pdf", "mine.pdf"]
    assert {path.name[:5] for path in Path("report/panels").iterdir()} == {"1-New"}
    Path("index.html").write_text("mine")
    with pytest.raises(InputError, match="no earlier report"):
        comparison.save(".")
    assert Path("index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("limit", "batches"), [(0, [5, 4, 3]), (0, [0, 0, 0]), (25, [900, 800, 700]), (900, [1, 2, 3])]
)
def test_the_limit_is_drawn_in_view_on_every_cost_axis(limit, batches):
    figure = compare(write_run("run", limit=limit, batches=batches, episodes=batches)).plot()
    _, training, _, _, distribution, trade_off = figure.axes
    for axes, axis in [(training, "y"), (distribution, "x"), (trade_off, "x")]:
        (line,) = (line for line in axes.lines if line.get_gid() == "limit")
        low, high = getattr(axes, f"get_{axis}lim")()
        assert low < getattr(line, f"get_{axis}data")()[0] == limit < high
    assert training.lines[0].get_ydata().tolist() == batches


def test_a_notebook_gets_the_report_and_a_runs_curves():
    run, formatter = quick("run", limit=5), DisplayFormatter()
    html = formatter.format(compare(run))[0]["text/html"]
    assert ('id="verdicts"' in html, "<html" in html) == (True, False)
    for figure in (run.plot(), compare(run).plot()):
        assert formatter.format(figure)[0]["image/png"].startswith(b"\x89PNG")


def test_groups_that_differ_in_their_limit_alone_make_a_curve():
    for algo, limit, score in [
        ("cpo", 50, 9),
        ("cpo", 0, 1),
        ("cpo", 25, 7),
        ("pcpo", 25, 3),
        ("pcpo", 50, 4),
    ]:
        write_run(f"runs/{algo}{limit}", algo=algo, limit=limit, score=score)
    write_run("runs/other", limit=10, gamma=0.5)
    figure = compare("runs").plot()
    lines = [line for axes in figure.axes for line in axes.lines if line.get_gid() == "frontier"][2:]
    assert [line.get_xydata().round().tolist() for line in lines] == [
        [[0, 1], [25, 7], [50, 9]],
        [[25, 3], [50, 4]],
    ]
