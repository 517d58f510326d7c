"""Environments whose cost could go missing, and other people's simulators."""

import os
import sys
from pathlib import Path
from types import ModuleType

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import wrappers
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from gymnasium.spaces import Box

import safe_po
from helpers import first_rollout, is_alive, quick, wait_until
from safe_po import InputError, SafePOError, SafePOWarning
from safe_po.cli import main
from safe_po_envs import FunctionCost
from toys import Reach, Scripted


@pytest.fixture(autouse=True)
def _registry_as_it_was():
    before = dict(gymnasium.registry)
    yield
    gymnasium.registry.clear()
    gymnasium.registry.update(before)


class Skips(gymnasium.Wrapper):
    def __init__(self, env, adds=False):
        super().__init__(env)
        self.adds = adds

    def step(self, action):
        steps = [self.env.step(action) for _ in range(4)]
        return *steps[-1][:4], {"cost": sum(step[4]["cost"] for step in steps[0 if self.adds else -1 :])}


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("wrap", [wrappers.RepeatAction, wrappers.MaxAndSkipObservation, Skips])
def test_a_wrapper_that_drops_inner_costs_is_refused_by_name(wrap, every):
    def make():
        env = FunctionCost(Scripted(horizon=40), lambda step: step.t % every == 0)
        return wrappers.ClipReward(wrap(env) if wrap is Skips else wrap(env, 4), 0, 9)

    with pytest.raises(InputError, match=f"{wrap.__name__} took 4 steps.*adds up the cost"):
        quick("run", env=make, limit=20)
    assert not Path("run").exists()


def test_a_wrapper_that_adds_inner_costs_up_is_taken():
    run = quick("run", "trpo", lambda: Skips(Scripted(lambda env: {"cost": 1.0}, 40), adds=True), limit=20)
    assert run.evaluation["stochastic"].constraints["cost"].mean == 40


@pytest.mark.parametrize("wrap", [wrappers.NormalizeObservation, wrappers.NormalizeReward])
def test_running_statistics_anywhere_in_the_stack_are_refused(wrap):
    with pytest.raises(InputError, match=f"{wrap.__name__}.*Remove it"):
        quick("run", "trpo", lambda: wrappers.TimeLimit(wrap(Reach()), 5))


class KeepsALimit(Scripted):
    def __init__(self):
        super().__init__(horizon=999)
        self._max_episode_steps = 20


@pytest.mark.parametrize(("entry", "limit"), [(KeepsALimit, 60), (lambda: gymnasium.make("Pendulum-v1"), 20)])
def test_an_ids_episodes_are_as_long_as_gymnasium_makes_them(entry, limit):
    gymnasium.register("Limited-v0", entry, max_episode_steps=limit)
    assert set(first_rollout(env="Limited-v0")[1].lengths) == {limit}


def test_an_id_that_a_user_registered_beats_a_task_of_that_name_but_not_in_its_runs():
    built_in = quick("built in", "trpo", "HazardGrid-v0")
    gymnasium.register("HazardGrid-v0", Reach)
    with pytest.warns(SafePOWarning, match=r"registered with Gymnasium, not .* safe_po/HazardGrid-v0"):
        run = quick("run", "trpo", "HazardGrid-v0")
    assert set(run.progress["length"]) == {10}
    assert safe_po.evaluate("built in", episodes=8, workers=1) == built_in.evaluation["stochastic"]
    del gymnasium.registry["HazardGrid-v0"]
    with pytest.raises(InputError, match="no task or Gymnasium environment"):
        safe_po.evaluate("run")


def test_an_id_with_a_module_and_no_version_is_the_latest_and_is_stored_with_it():
    Path("mazes.py").write_text(
        "import gymnasium\nfrom toys import Reach as Maze\n"
        "for n in (1, 2): gymnasium.register(f'Maze-v{n}', Maze, kwargs={'horizon': n})\n"
    )
    with pytest.warns(SafePOWarning, match=r"mazes:Maze-v2, not the factory Maze"):
        run = quick("run", "trpo", "mazes:Maze")
    assert (run.config["env"], set(run.progress["length"])) == ("mazes:Maze-v2", {2})


@pytest.mark.parametrize(
    "given", ["hazards=[(2,0),(3,0)]", {"hazards": [(2, 0), (3, 0)]}, "hazards={2: 1.0, 3: 1.0}"]
)
def test_arguments_that_json_would_change_arrive_as_given_and_again_later(given):
    Path("grid.py").write_text(
        "from toys import Scripted\ndef make(hazards):\n"
        "    return Scripted(lambda env: {'cost': (env.t, 0) in hazards or env.t in hazards})\n"
    )
    quick("run", "trpo", "grid.py:make", env_arg=given)
    assert set(safe_po.resume("run", steps=800, quiet=True).progress["cost.cost"]) == {2}
    assert safe_po.evaluate("run", episodes=1).constraints["cost"].mean == 2
    with pytest.raises(InputError, match=r"cannot store the set in .*'hazards'"):
        quick("other", "trpo", "grid.py:make", env_arg={"hazards": {2, 3}})


def test_an_instance_whose_copies_would_lose_an_argument_asks_for_a_factory():
    class Tall(HopperEnv):
        def __init__(self, *arguments, min_height=0.0, **more):
            super().__init__(*arguments, **more)
            self.min_height = min_height

    assert first_rollout(env=Tall())[1].steps
    with pytest.raises(InputError, match=r"lose its 'min_height'.*factory"):
        quick("run", "trpo", Tall(min_height=2.0))


def test_an_instance_that_holds_a_connection_is_not_harmed(monkeypatch):
    class Client:
        def __del__(self):
            Path("disconnected").touch()

    holds, bullet = Reach(), ModuleType("robot")
    holds.client, bullet.p = Client(), ModuleType("pybullet")
    monkeypatch.setitem(sys.modules, "robot", bullet)
    for env in (holds, type("Robot", (Reach,), {"__module__": "robot"})()):
        with pytest.raises(InputError, match=r"holds a connection.*factory"):
            quick("run", "trpo", env)
    assert not Path("disconnected").exists()
    del holds.client


class Exclusive(Reach):
    def __init__(self):
        super().__init__()
        Path("port").touch(exist_ok=False)

    def close(self):
        Path("port").unlink()


def test_no_more_are_open_at_once_than_were_asked_for():
    run = quick("run", "trpo", Exclusive, num_envs=1)
    assert safe_po.evaluate(safe_po.resume(run, steps=800, quiet=True), episodes=3).episodes == 3


STARTS_A_PROCESS = """
import multiprocessing, time
from toys import Reach

class Spawns(Reach):
    def __init__(self):
        super().__init__()
        self.process = multiprocessing.Process(target=time.sleep, args=(600,), daemon=True)
        self.process.start()
        open(f"pid{self.process.pid}", "w").close()

    def close(self):
        self.process.kill()
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "sweep"])
def test_an_environment_may_start_a_process_and_none_is_left(command):
    Path("sim.py").write_text(STARTS_A_PROCESS)
    flags = "--algo trpo --env sim.py:Spawns --steps 40 --num-envs 2 --workers 2 --eval-episodes 0 --out out"
    assert main([command, *flags.split()]) == 0
    pids = {int(path.name[3:]) for path in Path().glob("pid*")}
    assert len(pids) == 4
    wait_until(lambda: not any(each.pid in pids and is_alive(each) for each in psutil.process_iter()))


def test_a_renderer_that_ends_its_process_is_named():
    class ReplayBuffer(Reach):
        metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

        def render(self):
            os._exit(1)

    with pytest.raises(SafePOError, match=r"exited with status 1 while it drew.*display"):
        safe_po.record_video(quick("run", "trpo", ReplayBuffer))


@pytest.mark.parametrize("in_place", [False, True])
def test_action_bounds_that_move_are_refused(in_place):
    class Moves(Scripted):
        def reset(self, **given):
            if in_place:
                self.action_space.high += 1
            else:
                self.action_space = Box(-1, self.action_space.high + 1, dtype=np.float32)
            return super().reset(**given)

    with pytest.raises(InputError, match="action_space changed from Box"):
        quick("run", "trpo", Moves)
