"""A stored policy on film."""

import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import safe_po
from helpers import quick
from safe_po import Constraint, InputError
from safe_po.api.overlay import COSTLY
from safe_po.cli import main
from toys import HOPPER, Reach


def frames(path):
    with av.open(str(path)) as container:
        return [
            (frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in container.decode(video=0)
        ]


def is_marked(pixels):
    return np.abs(pixels[4, 100:500].mean(axis=0) - COSTLY).max() < 25


@pytest.mark.slow
def test_a_video_plays_in_real_time_and_marks_just_the_costly_steps(capfd):
    Path("mine.py").write_text("def late(step):\n    return step.t in (7, 8, 9, 20)")
    options = {"cost": "mine.py:late", "limit": {"late": 9, "cost": None}, "env_arg": "threshold=99"}
    run = quick("run", "trpo", "SafetySwimmerVelocity-v1", max_episode_steps=25, steps=100, **options)
    assert main(["video", "run", "--episodes", "2", "--best"]) == 0
    assert capfd.readouterr().out == f"Video: {run.path / 'best-sampled.mp4'}\n"
    times, pictures = zip(*frames(run.path / "best-sampled.mp4"), strict=True)
    assert [index for index, pixels in enumerate(pictures) if is_marked(pixels)] == [
        7,
        8,
        9,
        20,
        32,
        33,
        34,
        45,
    ]
    assert times[-1] == pytest.approx(49 * 0.04, abs=1 / 30)
    scenes = [pictures[index][20:380, 20:620] for index in (0, 15)]
    assert scenes[0].std() > 10
    assert np.abs(scenes[0] - scenes[1]).mean() > 0.5


def test_steps_that_share_a_frame_mark_it_if_any_had_a_cost():
    once = Constraint("cost", cost=lambda step: step.t == 6)
    run = quick("run", "trpo", HOPPER, constraints=[once], max_episode_steps=12, steps=100, log_std=-3)
    assert [is_marked(pixels) for _, pixels in frames(safe_po.record_video(run))] == [False, True, False]


class Drawn(Reach):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((30, 48, 3), 20 * self.t, np.uint8)


@pytest.mark.parametrize(
    "env", ["PointCircle-v0", "AntCircle-v0", "safety_gymnasium:SafetyAntVelocity-v1", Drawn]
)
def test_each_kind_of_environment_is_filmed(env):
    run = quick("run", "trpo", env, max_episode_steps=4, steps=1, num_envs=1, eval_episodes=0)
    pictures = [pixels[20:380, 20:620] for _, pixels in frames(safe_po.record_video(run, out="a/b.MP4"))]
    assert len(pictures) == 4
    assert np.abs(pictures[0] - pictures[-1]).max() > 50


def test_a_video_that_cannot_be_made_leaves_nothing_and_replaces_nothing():
    run = quick("run", "trpo")
    Path("mine.mp4").write_text("mine")
    for out, message in [("mine.mp4", "--overwrite"), ("film.avi", ".mp4"), ("new.mp4", "cannot be filmed")]:
        with pytest.raises(InputError, match=message):
            safe_po.record_video(run, out=out)
    assert sorted(path.name for path in Path().iterdir()) == ["mine.mp4", "run"]
    assert Path("mine.mp4").read_text() == "mine"


@pytest.mark.slow
def test_osmesa_draws_where_egl_would_otherwise_be_chosen():
    quick("run", "trpo", HOPPER, max_episode_steps=5, steps=1, eval_episodes=0)
    command = [sys.executable, "-m", "safe_po", "video", "run"]
    # MuJoCo leaves the second set in any process that has drawn, as this one may have.
    variables = os.environ | dict.fromkeys(("MUJOCO_GL", "PYOPENGL_PLATFORM"), "osmesa")
    subprocess.run(command, env=variables, check=True)
    assert frames("run/last-sampled.mp4")[0][1][20:380, 20:620].std() > 10


WITHOUT_GL = """
from safe_po.cli import main
train = "train --algo trpo --env SafetyHopperVelocity-v1 --steps 50 --eval-episodes 2 --workers 1 --out run"
lines = (train, "eval run --episodes 2 --workers 1", "report run", "video run")
print([main(line.split()) for line in lines])
"""


@pytest.mark.slow
def test_with_no_gl_only_video_fails_and_gives_the_remedy():
    Path("OpenGL.py").write_text("raise ImportError('no GL here')")
    Path("glfw.py").write_text("raise ImportError('no display here')")
    variables = {name: value for name, value in os.environ.items() if name != "MUJOCO_GL"}
    variables["PYTHONPATH"] = str(Path().absolute())
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_GL], capture_output=True, text=True, env=variables, check=True
    )
    assert done.stdout.endswith("[0, 0, 0, 1]\n")
    assert "libosmesa6" in done.stderr.splitlines()[-1]
    assert not list(Path("run").glob("*mp4*"))


@pytest.mark.parametrize("task", ["PointGoal1-v0", "CarButton1-v0"])
def test_a_navigation_task_is_filmed_in_real_time_under_a_policy_with_state(task):
    options = {"history": 2, "observe": "spent", "action_repeat": 4, "max_episode_steps": 50, "steps": 200}
    times, pictures = zip(
        *frames(safe_po.record_video(quick("run", "trpo", task, **options), quiet=True)), strict=True
    )
    assert times[-1] == pytest.approx(1 if "Point" in task else 2, abs=0.1)
    reds = [
        np.argwhere(each[20:380, 20:620] @ [1, -1, -1] > 60).mean(axis=0)
        for each in (pictures[0], pictures[-1])
    ]
    assert np.abs(reds[1] - reds[0]).max() > 0.5  # the robot has moved
