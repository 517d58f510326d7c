import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from torch import nn

import safe_po
from helpers import quick
from safe_po import Constraint, InputError, SafePOError, export
from safe_po.api import c_player
from toys import Doors, Gain, Reach, Shows

pytestmark = [
    pytest.mark.usefixtures("one_core"),
    pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning"),
]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
BOUNDS = Box(np.array([-2, 0, -np.inf], np.float32), np.array([0.1, 9, np.inf], np.float32))
NASTY = 'a */ b /* "c" ??/ \\ é %s'
STATE = {"history": 3, "observe": ["time", "spent"], "max_episode_steps": 10}
STATE["constraints"] = [Constraint(NASTY, cost=lambda step: 0.1 * step.t, limit=9, discount=0.9)]


def shows(observations, actions):
    return lambda: Shows(observations, actions, lambda obs, action: -float(np.square(action).sum()))


MIXED = Dict({"b": Box(-3, 3, (2, 2)), NASTY: Tuple([MultiDiscrete([2, 3], start=[-1, 4]), MultiBinary(2)])})
CASES = {
    "plain": {"env": Reach, "hidden": 8},
    "bounds and state": {"env": shows(Box(-3, 3, (4,)), BOUNDS), "action_repeat": 3} | STATE,
    "squashed": {"env": shows(Box(0, 255, (2,), np.uint8), Box(-5, 3, (2, 2))), "squash": True, "history": 2},
    "choices and state": {"env": shows(MIXED, MultiDiscrete([3, 2], start=[1, 0])), "hidden": (8, 9, 7)}
    | STATE,
    "one choice": {"env": shows(Discrete(5, start=-2), Discrete(3, start=4))},
    "masks": {"env": lambda: Doors((4, 3)), "history": 2},
}


def build(name, *flags):
    subprocess.run(["cc", *STRICT, f"{name}.c", *flags, "-lm", "-o", name], check=True)
    return subprocess.run([f"./{name}"], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("case", CASES)
def test_the_file_is_strict_c_and_plays_as_the_policy_does(case):
    run = quick("run", "ppo", lr=0.02, **CASES[case])
    written = export(run, out="policy.c", quiet=True)
    assert written.gap <= 2e-5
    assert written.evaluation.return_.values == pytest.approx(
        run.evaluation["deterministic"].return_.values, rel=1e-4
    )
    assert build("policy", "policy_test.c").returncode == 0
    if compiler := shutil.which("arm-none-eabi-gcc"):
        target = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Wdouble-promotion"]
        subprocess.run([compiler, *STRICT, *target, "-c", "policy.c"], check=True)
    about = json.loads(
        re.search(r"^\{.*^\}$", Path("policy.h").read_text().partition("*/")[0], re.M | re.S)[0]
    )
    assert (NASTY in about["verdicts"]) == ("constraints" in CASES[case])


def test_a_program_of_the_users_gets_the_policys_actions_and_a_wrong_weight_fails_the_vectors():
    run = quick("run", "ppo", lr=0.02, history=2)
    size = export(run, out="pole.c", quiet=True).footprint
    assert size["multiplications"] == 4 * 64 + 64 * 64 + 64 * 2 + 4 + 2
    Path("mine.c").write_text(
        '#include <stdio.h>\n#include "pole.h"\n'
        "int main(void) { pole_state s; float o, a[2]; pole_reset(&s);\n"
        "for (o = -1; o <= 1; o += 1) { pole_act(&s, &o, a);\n"
        'printf("%.9g %.9g\\n", a[0], a[1]); } return 0; }\n'
    )
    player = run.policy.episode()
    expected = np.ravel([player.act([obs]) for obs in (-1.0, 0.0, 1.0)])
    assert list(map(float, build("mine", "pole.c").stdout.split())) == pytest.approx(expected, abs=2e-5)
    Path("pole.c").write_text(
        re.sub(r"(biases_3\[\] = \{\s+)[^,]+", r"\g<1>0.77f", Path("pole.c").read_text())
    )
    assert build("pole", "pole_test.c").returncode > 0


def test_an_observation_that_a_float_cannot_hold_needs_doubles():
    run = quick("run", "ppo", shows(Box(1e4, 1e4 + 0.01, (2,), np.float64), Box(-1, 1, ())), lr=0.02)
    with pytest.raises(SafePOError, match="--float64"):
        export(run, out="p.c", quiet=True)
    assert not Path("p.h").exists()
    assert export(run, out="p.c", float64=True, quiet=True).gap < 2e-5
    assert build("p", "p_test.c").returncode == 0


def test_with_no_compiler_the_file_has_no_verdict(monkeypatch):
    monkeypatch.setattr(c_player, "_COMPILERS", ())
    written = export(quick("run", limit=5), out="p.c", quiet=True)
    assert (written.evaluation, written.gap) == (None, None)
    assert "No C compiler" in str(written)
    assert '"verdicts": null' in Path("p.h").read_text()


def test_the_header_records_the_plant_and_the_range():
    run = quick("run", env=Gain, limit=3, env_arg={"offset": 0.25})
    safe_po.stress(run, vary="gain=1:9", plants=8, quiet=True)
    export("run", out="p.c", quiet=True)
    assert re.search(r'"offset": 0.25.*"high": 9.0.*"outcome": "broken"', Path("p.h").read_text(), re.S)


def test_no_file_is_replaced_and_a_name_must_suit_c():
    run = quick("run", "ppo")
    Path("p.h").write_text("mine")
    for out, message in (("p.c", r"p\.h exists"), ("my-policy.c", "cannot name a C function")):
        with pytest.raises(InputError, match=message):
            export(run, out=out)
    with pytest.raises(InputError, match="Only the built-in network"):
        export(quick("own", "ppo", network=lambda inputs, outputs: nn.Linear(inputs, outputs)), out="q.c")
    assert Path("p.h").read_text() == "mine"
