"""From the sweep files to the manual's tables."""

import sys
import tomllib

import pytest

import safe_po
from benchmarks import ledger, peers, returns, tables, train
from benchmarks.problems import PROBLEMS
from safe_po.planning.training import make_plan
from safe_po.runs.verdicts import MODES

PUBLISHED = {command: table for page in tables.PAGES for command, table in tables.tables_of(page).items()}
TINY = 'algo = "cpo"\nenv = "Queue-v0"\nsteps = 2000\nseeds = [4, 3]\neval-episodes = 8\n'


@pytest.fixture
def at_the_root(monkeypatch):
    monkeypatch.chdir(ledger.HERE.parent)  # the sweep files name scripts from there


@pytest.fixture
def own_ledger(tmp_path, monkeypatch):
    for name in ("SWEEPS", "RESULTS", "RUNS"):
        monkeypatch.setattr(ledger, name, tmp_path / name)
        (tmp_path / name).mkdir()
    for name in ("a", "b"):
        (ledger.SWEEPS / f"{name}.toml").write_text(TINY)


@pytest.mark.parametrize("name", returns.TABLES)
def test_the_manual_shows_the_committed_results(name, capsys, at_the_root):
    returns.TABLES[name]()
    assert PUBLISHED[f"returns {name}"] == capsys.readouterr().out


def test_every_result_is_of_a_planned_run(at_the_root):
    for file in ledger.RESULTS.glob("*.csv"):
        assert set(ledger.measured(file.stem)["run"]) <= {job.name for job in ledger.planned(file.stem)}


def test_every_named_table_can_be_filled():
    assert len(PUBLISHED) == sum(page.read_text().count("<!--") for page in tables.PAGES)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_problems_sweeps_have_its_limits(name):
    for sweep in {name, f"algorithms-{name}"} & set(ledger.sweep_names()):
        assert tomllib.loads((ledger.SWEEPS / f"{sweep}.toml").read_text())["limit"] == PROBLEMS[name].limits


def test_first_seeds_come_first_and_none_is_measured_twice(own_ledger):
    def left(**options):
        return [(sweep, job.options["seed"]) for sweep, job in train.missing(["a", "b"], **options)]

    assert left() == [("a", 4), ("b", 4), ("a", 3), ("b", 3)]
    job = train.missing(["a"])[0][1]
    ledger.record("a", train.measure(job))
    assert left() == [("b", 4), ("a", 3), ("b", 3)]
    assert left(seeds=1) == [("b", 4)]

    (row,) = ledger.measured("a").to_dict("records")
    exact = safe_po.solve(job.folder)
    assert (row["stochastic.share"], row["stochastic.value"]) == pytest.approx(
        (exact.share, exact.learnt.costs["cost"])
    )


def test_a_table_says_what_is_missing_and_marks_a_miss(own_ledger, capsys):
    figures = {"return": 1234.4, "verdict": "not met", "value": 9}
    row = {"run": ledger.planned("a")[0].name, "constraint": "cost", "bound": 8, "excess": 0.5}
    ledger.record("a", [row | {f"{mode}.{key}": value for mode in MODES for key, value in figures.items()}])
    returns.by_task("a", "b", published={"Queue": (2000, 3000)})
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| Queue | 0.002M | **1,234** | **9** | not met | 2,000 | 3,000 |",
        "| Queue | 0.002M | not run | | | 2,000 | 3,000 |",
    ]


def test_filling_goes_on_after_a_stop(tmp_path):
    page = tmp_path / "page.md"
    form = "<!-- python -m benchmarks one -->\n\n{}\nText.\n\n<!-- python -m benchmarks two --x -->\n\n{}"
    page.write_text(form.format(tables.EMPTY, tables.EMPTY))
    with pytest.raises(KeyError):
        tables.fill(page, [], {"one": "| 1 |\n"}.__getitem__)
    tables.fill(page, [], {"two --x": "| 2 |\n"}.__getitem__)
    assert page.read_text() == form.format("| 1 |\n", "| 2 |\n")


@pytest.mark.slow
def test_a_peer_is_stopped_when_its_time_is_up_and_a_crash_is_no_result():
    code = "import time; print('noise'); print('iteration 10 -1.5 2', flush=True); time.sleep(600)"
    assert [one[1:] for one in peers.iterations([sys.executable, "-c", code], 3)] == [(10, -1.5, 2)]
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        list(peers.iterations([sys.executable, "-c", "1 / 0"], 600))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize("sweep", ledger.sweep_names())
def test_a_sweep_files_settings_suit_each_of_its_tasks(sweep, at_the_root):
    for job in {job.options["env"]: job for job in ledger.planned(sweep)}.values():
        assert make_plan(job.options).enforced
