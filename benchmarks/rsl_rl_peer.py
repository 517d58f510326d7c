"""ppo-lag beside rsl_rl's PPO, on the same simulator of tensors, device, networks and batch.

It needs `pip install rsl-rl-lib==6.1.0`. Run it on an idle machine. With a GPU, give `--device cuda`.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

import safe_po
from benchmarks.markdown import header, marked, row

HIDDEN, STEPS_EACH, JOINTS, LENGTH, TARGET = (512, 256, 128), 24, 12, 96, 0.85
Tick = Callable[[], bool]  # called after each update; it says whether to go on


class Joints:
    """Twelve coupled joints follow a pose, at a cost for each that passes its rated torque.

    It has Go1's 48 observations and 12 actions. Its physics takes almost no time, so the learner's shows.
    """

    num_actions, max_episode_length = JOINTS, LENGTH
    cfg: ClassVar[dict[str, Any]] = {}

    def __init__(self, num_envs: int = 4096, device: str = "cpu") -> None:
        self.num_envs, self.device, self.generator = num_envs, device, torch.Generator(device)
        self.reset()

    def seed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    def reset(self) -> Tensor:
        self.state = self._fresh()
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        return self.state

    def step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor, dict[str, Any]]:
        (angle, speed, wanted, _), torque = self.state.split(JOINTS, dim=1), actions.clamp(-2, 2)
        speed = 0.7 * speed + 0.3 * (torque - 0.3 * angle.roll(1, dims=1))
        last = torch.cat((angle := angle + 0.1 * speed, speed, wanted, torque), dim=1)
        done = self.episode_length_buf + 1 == LENGTH
        self.episode_length_buf = (self.episode_length_buf + 1) * ~done
        self.state = torch.where(done[:, None], self._fresh(), last)
        extras = {"cost": (torque.abs() > 0.5).sum(dim=1), "time_outs": done, "final_obs": last}
        return self.state, 1 - (wanted - angle).abs().mean(dim=1), done, extras

    def _fresh(self) -> Tensor:
        wanted = 2 * torch.rand(self.num_envs, JOINTS, generator=self.generator, device=self.device) - 1
        return torch.nn.functional.pad(wanted, (2 * JOINTS, JOINTS))


def ours(env: Joints, tick: Tick, **settings: Any) -> None:
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        sizes: dict[str, Any] = {"hidden": HIDDEN, "batch_size": STEPS_EACH * env.num_envs, "steps": 1e8}
        sizes |= settings
        safe_po.train(
            "ppo-lag", env, limit=40, out=out, quiet=True, eval_episodes=0, callback=lambda _: tick(), **sizes
        )


def theirs(env: Any, tick: Tick) -> None:
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    def observe(state: Tensor | None = None) -> Any:
        return TensorDict({"policy": env.state if state is None else state}, batch_size=[env.num_envs])

    def step(actions: Tensor) -> Any:
        _, reward, done, extras = Joints.step(env, actions)
        return observe(), reward, done, extras | {"final_obs": observe(extras["final_obs"])}

    env.get_observations, env.step = observe, step
    network = {"class_name": "MLPModel", "hidden_dims": HIDDEN, "obs_normalization": True}
    settings = {
        "num_steps_per_env": STEPS_EACH,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO"},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    with contextlib.redirect_stdout(io.StringIO()):
        runner = OnPolicyRunner(env, settings, device=env.device)
        runner.learn(1)
        while tick():
            runner.learn(1)


def measure(train: Callable[[Joints, Tick], None], env: Joints, updates: int) -> tuple[float, str]:
    """Steps a second after the first update, and the most memory held on a GPU."""
    times, is_gpu = list[float](), env.device != "cpu"

    def tick() -> bool:
        if is_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter())
        return len(times) <= updates

    if is_gpu:
        torch.cuda.reset_peak_memory_stats()
    train(env, tick)
    memory = f"{torch.cuda.max_memory_allocated() / 1e6:,.0f}" if is_gpu else ""
    return STEPS_EACH * env.num_envs / float(np.diff(times).mean()), memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--num-envs", type=int, default=4096)
    parser.add_argument("--updates", type=int, default=8)
    given = parser.parse_args()
    alike = {"epochs": 5, "critic_epochs": 5, "max_kl": 1e6}
    trainers: dict[str, Any] = {
        "rsl_rl's PPO": theirs,
        "`ppo-lag`": ours,
        "`ppo-lag`, held to rsl_rl's five passes": lambda env, tick: ours(env, tick, **alike),
    }
    header("Learner", "Steps/s", "Share of rsl_rl's", "GPU memory, MB")
    theirs_speed = 0.0
    for name, train in trainers.items():
        speed, memory = measure(train, Joints(given.num_envs, given.device), given.updates)
        share = speed / (theirs_speed := theirs_speed or speed)
        row(name, f"{speed:,.0f}", marked(f"{share:.0%}", share < TARGET), memory)
