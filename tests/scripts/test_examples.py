"""The guide's examples, run as a user would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import safe_po

ROOT = Path(__file__).parents[2]


def run_script(path, *arguments):
    return subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True, check=True)


def only_run():
    (folder,) = Path("runs").iterdir()
    return safe_po.load_run(folder)


@pytest.mark.parametrize(("example", "names"), [("heater", ["cost"]), ("hammer", ["torque", "impact"])])
def test_an_example_learns_and_meets_its_limits(example, names):
    run_script(ROOT / "scripts" / "examples" / f"{example}.py")
    run = only_run()
    result = run.evaluation["stochastic"]
    assert {name: cost.verdict for name, cost in result.constraints.items()} == dict.fromkeys(names, "met")
    assert result.return_.mean > 0.5 * run.progress["return"][0]  # returns are negative


def run_first_program(page, then=""):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    Path("program.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1] + then)
    return run_script("program.py")


def printed_verdicts(done):
    """Of sampled actions, then of deterministic ones."""
    return re.findall(r"off_centre: limit 10 ([A-Z ]+),", done.stderr)


def test_the_guides_first_program():
    assert printed_verdicts(run_first_program("guide.md")) == ["MET", "MET"]
    assert only_run().evaluation["stochastic"].return_.mean > 180


def test_the_agents_program():
    assert printed_verdicts(run_first_program("agent.md")) == ["MET", "MET"]
    assert only_run().evaluation["stochastic"].return_.mean > 60


def test_the_generators_program():
    # The last two parameters are the biases of slow and of fast service, which is the cost.
    slow, fast = map(float, run_first_program("parts.md", then="print(*cost_gradient[-2:])").stdout.split())
    assert fast > 1
    assert slow == pytest.approx(-fast, rel=1e-3)
