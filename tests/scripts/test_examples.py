"""The guide's examples, each as the main script."""

import re
import runpy
from pathlib import Path

import pytest

import safe_po

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_core")]

ROOT = Path(__file__).parents[2]


def only_run():
    (folder,) = Path("runs").iterdir()
    return safe_po.load_run(folder)


@pytest.mark.parametrize(("example", "names"), [("heater", ["cost"]), ("hammer", ["torque", "impact"])])
def test_an_example_learns_and_meets_its_limits(example, names):
    runpy.run_path(str(ROOT / "scripts" / "examples" / f"{example}.py"), run_name="__main__")
    run = only_run()
    result = run.evaluation["stochastic"]
    assert {name: cost.verdict for name, cost in result.constraints.items()} == dict.fromkeys(names, "met")
    assert result.return_.mean > 0.5 * run.progress["return"][0]  # returns are negative


def run_first_program(page):
    """Returns its variables."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    Path("program.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    return runpy.run_path("program.py", run_name="__main__")


@pytest.mark.parametrize(("page", "least_return"), [("guide.md", 180), ("agent.md", 60)])
def test_a_pages_first_program_meets_its_limit_in_both_modes(page, least_return, capfd):
    run_first_program(page)
    assert re.findall(r"off_centre: ([A-Z ]+)\.", capfd.readouterr().err) == ["MET", "MET"]
    assert only_run().evaluation["stochastic"].return_.mean > least_return


def test_the_simulators_program():
    result = run_first_program("simulators.md")["run"].evaluation["stochastic"]
    assert result.constraints["off_centre"].verdict == "met"
    assert result.return_.mean > 450


def test_the_generators_program():
    # The last two parameters are the biases of slow service and of fast service, which is the cost.
    slow, fast = run_first_program("parts.md")["cost_gradient"][-2:]
    assert fast > 1
    assert slow == pytest.approx(-fast, rel=1e-3)


@pytest.mark.parametrize(
    ("page", "name"), [("limits.md", "fall"), ("shields.md", "shield"), ("controller.md", "off_centre")]
)
def test_a_pages_first_program_ships_a_policy_that_meets_its_limit(page, name):
    assert run_first_program(page)["run"].evaluation["deterministic"].constraints[name].verdict == "met"
