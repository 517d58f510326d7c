"""Playing episodes in this process, and writing them as MP4."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from PIL import Image
from pydantic import Field

from safe_po.api import opengl
from safe_po.api.cameras import SIZE, Camera, camera_for, require_safe_rendering
from safe_po.api.controllers import as_run
from safe_po.api.evaluate import episode_seed
from safe_po.api.overlay import Overlay
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.planning.replay import ReplayPlan, on_plant, plan_replay
from safe_po.rollout.collector import Collector
from safe_po.rollout.episode_seeds import episode_request
from safe_po.rollout.request import Request, Stream
from safe_po.rollout.workers import open_collector
from safe_po.runs import files
from safe_po.settings.constraints import Constraint
from safe_po.settings.fields import Count, checked
from safe_po.system.display import open_display
from safe_po.system.errors import InputError, SafePOError
from safe_po_envs.batch import Envs
from safe_po_envs.bridge import catalogue

MAX_EPISODES = 100
_MAX_FPS = 30
_SECONDS_PER_STEP = 0.1  # where there is no simulated time


def record_video(
    run: Any,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    episodes: int = 1,
    episode: int | str | None = None,
    plant: Any = None,
    deterministic: bool = False,
    best: bool = False,
    seed: int | None = None,
    env: Any = None,
    env_arg: Any = None,
    max_episode_steps: int | None = None,
    constraints: Sequence[Constraint] | None = None,
    cost: Any = None,
    limit: Any = None,
    discount: Any = None,
    network: Any = None,
    shield: Any = None,
    quiet: bool = False,
) -> Path:
    """Film a run's policy or a controller, and return the file's path. The options are `evaluate`'s."""
    if find_spec("av") is None:
        raise InputError("Recording a video needs PyAV. Install it, and try again: pip install av")
    episodes = checked("--episodes", Annotated[Count, Field(le=MAX_EPISODES)], episodes)
    given = {"env": env, "env_arg": env_arg, "seed": seed, "max_episode_steps": max_episode_steps}
    given |= {
        "constraints": constraints,
        "cost": cost,
        "limit": limit,
        "discount": discount,
        "network": network,
        "shield": shield,
    }
    with as_run(run, given | {"plant": plant}) as (opened, given, is_kept):
        plan, deterministic = plan_replay(opened, best, given), deterministic or opened._is_controller
        mode = "deterministic" if deterministic else "sampled"
        name = files.VIDEO.format(policy="best" if best else "last", actions=mode)
        if is_kept and out is None:
            path = opened.path / name
        else:
            path = files.free_path("controller.mp4" if out is None else out, ".mp4", overwrite)
        streams = ((plan.settings.seed, Stream.EVALUATION, first) for first in range(episodes))
        requests = [Request(plan.actor, stream, 1, deterministic=deterministic) for stream in streams]
        if episode is not None:
            requests = [
                episode_request(plan.actor, episode_seed(plan, episode, deterministic, best), deterministic)
            ]
        _film(plan, requests, mode, path, quiet)
    return path


def _film(plan: ReplayPlan, requests: Sequence[Request], mode: str, path: Path, quiet: bool) -> None:
    """The last environment of each request is filmed."""
    with (
        _filmable(plan, requests[0].num_envs - 1) as collector,
        _movie(path, Overlay.size(plan.problem.costs)) as add_frame,
        open_display(quiet) as display,
    ):
        display.begin(f"filming {mode} actions", len(requests), "episodes")
        for number, request in enumerate(requests, start=1):
            overlay = Overlay(plan.problem.costs, f"episode {number}, {mode} actions")
            with closing(_Take(collector.envs, plan.problem.env, overlay, add_frame)) as take:
                on_plant(plan, partial(collector.collect, watch=take.watch))(request)
                take.finish()
            display.advance(number)


class _Take:
    """One episode's frames, in real time: steps shorter than a frame share one."""

    def __init__(
        self, envs: Envs, env: EnvSpec, overlay: Overlay, add_frame: Callable[[Image.Image, float], None]
    ) -> None:
        self._envs, self._env, self._overlay, self._add_frame = envs, env, overlay, add_frame
        self._camera: Camera | None = None
        self._seconds = 0.0  # since the last frame

    def watch(self, signals: Array) -> None:
        self._camera = self._camera or camera_for(getattr(self._envs, "parts", [self._envs])[0], self._env)
        self._overlay.count(signals[0])
        self._seconds += self._envs.physics(0)[2] or _SECONDS_PER_STEP
        if self._seconds >= 1 / _MAX_FPS:
            self.finish()

    def finish(self) -> None:
        if self._camera and self._seconds:
            self._add_frame(self._overlay.frame(self._camera.picture()), self._seconds)
            self._seconds = 0.0

    def close(self) -> None:
        if self._camera:
            self._camera.close()


@contextmanager
def _filmable(plan: ReplayPlan, number: int) -> Iterator[Collector]:
    env = plan.problem.env
    if plan.problem.facts.num_envs:
        raise InputError(
            f"{env.name} is a batch, which cannot be filmed. Give one such environment with --env."
        )
    if env.provider in ("user", "gymnasium"):
        require_safe_rendering(replace(plan.problem, has_plants=False))
    with ExitStack() as stack:
        if env.provider == catalogue.PROVIDER:  # it draws in its own process
            stack.enter_context(opengl.for_new_processes())
            view = {"render_mode": "rgb_array", "camera_name": "track", "width": SIZE[0], "height": SIZE[1]}
            env = replace(env, arguments=view | env.arguments)
        yield stack.enter_context(
            closing(open_collector(replace(plan.problem, env=env, metrics=()), [number]))
        )


@contextmanager
def _movie(path: Path, size: tuple[int, int]) -> Iterator[Callable[[Image.Image, float], None]]:
    """Gives a function that adds a frame lasting so many seconds. The file appears once it is whole."""
    import av

    draft, clock = path.with_name(f".{path.name}.partial"), 0.0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("h264", rate=_MAX_FPS, options={"preset": "veryfast"})
            stream.width, stream.height = size

            def add_frame(image: Image.Image, seconds: float) -> None:
                nonlocal clock
                frame = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
                frame.pts, clock = math.floor(clock * _MAX_FPS + 1e-6), clock + max(seconds, 1 / _MAX_FPS)
                container.mux(stream.encode(frame))

            yield add_frame
            container.mux(stream.encode())
        draft.replace(path)
    except OSError as error:
        raise SafePOError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    finally:
        draft.unlink(missing_ok=True)
