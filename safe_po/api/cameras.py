"""A picture of an environment's present state."""

import importlib
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from safe_po.api import opengl
from safe_po.environments.problem import Problem
from safe_po.environments.singles import GymnasiumEnvs
from safe_po.environments.spec import EnvSpec
from safe_po.rollout.workers import collector_from, recipe_for
from safe_po.system.errors import InputError, SafePOError, user_code_error
from safe_po.system.processes import Child
from safe_po_envs.batch import Envs
from safe_po_envs.point import PointEnvs
from safe_po_envs.tasks import TASKS

SIZE = (640, 400)
_WALL = (213, 94, 0)


class Camera(Protocol):
    def picture(self) -> Image.Image: ...

    def close(self) -> None: ...


def camera_for(envs: Envs, env: EnvSpec) -> Camera:
    arguments = {**TASKS[env.task_name].arguments, **env.arguments} if env.task_name else {}
    if isinstance(envs, PointEnvs):
        return _Map(envs, arguments["radius"], arguments["wall"])
    if isinstance(envs.physics(0)[0], mujoco.MjModel):
        return _Scene(envs, arguments.get("wall"))
    if not isinstance(envs, GymnasiumEnvs):
        raise InputError(
            f"{env.name} is a tabular task, so there is nothing to film. `safe-po solve` judges its runs."
        )
    return _OwnRendering(envs.members[0], env.name)


def require_safe_rendering(problem: Problem) -> None:
    """Try a user's `render` in another process, since one that finds no display may end its process."""
    child = Child(_try_rendering, recipe_for(problem))
    try:
        child.connection.recv()
    except (EOFError, OSError):
        raise SafePOError(
            f"{problem.env.name} {child.fate()} while it drew a frame, as a renderer does that opens a "
            "window with no display. Give it one, as with xvfb-run, or have render() draw off the screen."
        ) from None
    finally:
        child.dismiss(at_once=False)
        child.join()


def _try_rendering(connection: Connection, recipe: bytes) -> None:
    with (
        suppress(Exception),
        closing(collector_from(recipe, [0])) as collector,
    ):  # filming reports these itself
        envs = collector.envs
        envs.start(np.zeros(1, int), [np.random.default_rng(0)], alone=True)
        if isinstance(envs, GymnasiumEnvs) and envs.physics(0)[0] is None:
            _OwnRendering(envs.members[0], "").picture()
    connection.send(None)


class _Scene:
    """Any MuJoCo model: through its camera named track, or else following its first body."""

    def __init__(self, envs: Envs, wall: float | None) -> None:
        self._model, self._data, _ = envs.physics(0)
        self._wall = wall
        # Not mujoco.Renderer, whose backend was fixed when mujoco was imported.
        self._gl = importlib.import_module(f"mujoco.{opengl.backend()}").GLContext(*SIZE)
        self._gl.make_current()
        visual = self._model.vis
        visual.global_.offwidth, visual.global_.offheight = SIZE
        visual.quality.offsamples = 0  # with shadows and reflections, most of the time without a GPU
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(self._model, 1000 + self._model.ngeom)
        for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._scene.flags[effect] = False
        self._camera = camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self._model, camera)
        if (track := mujoco.mj_name2id(self._model, mujoco.mjtObj.mjOBJ_CAMERA, "track")) >= 0:
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, track
        elif self._model.nbody > 1:
            camera.type, camera.trackbodyid, camera.elevation = mujoco.mjtCamera.mjCAMERA_TRACKING, 1, -20

    def picture(self) -> Image.Image:
        scene, everything = self._scene, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, self._data, mujoco.MjvOption(), None, self._camera, everything, scene
        )
        for x in () if self._wall is None else (-self._wall, self._wall):
            size, place, colour = (
                np.array([0.02, 50, 0.3]),
                np.array([x, 0, 0.3]),
                np.array([*_WALL, 110], np.float32) / 255,
            )
            mujoco.mjv_initGeom(
                scene.geoms[scene.ngeom], mujoco.mjtGeom.mjGEOM_BOX, size, place, np.eye(3).ravel(), colour
            )
            scene.geoms[scene.ngeom].emission = 1
            scene.ngeom += 1
        view, pixels = mujoco.MjrRect(0, 0, *SIZE), np.empty((SIZE[1], SIZE[0], 3), np.uint8)
        mujoco.mjr_render(view, scene, self._context)
        mujoco.mjr_readPixels(pixels, None, view, self._context)
        return Image.fromarray(pixels[::-1])

    def close(self) -> None:
        self._context.free()
        self._gl.free()


class _Map:
    """The point from above, with its path, the circle and the walls."""

    def __init__(self, envs: PointEnvs, radius: float, wall: float) -> None:
        self._envs, self._path = envs, list[tuple[float, float]]()
        self._scale = SIZE[1] / (2.6 * max(radius, wall, 1))
        self._ground = Image.new("RGB", SIZE, (250, 236, 224))
        pen = ImageDraw.Draw(self._ground)
        pen.rectangle((self._pixel(-wall, 0)[0], -2, self._pixel(wall, 0)[0], SIZE[1] + 2), "white", _WALL, 2)
        pen.ellipse((*self._pixel(-radius, radius), *self._pixel(radius, -radius)), outline="grey")

    def picture(self) -> Image.Image:
        x, y, *_, cos, sin = self._envs.refresh(0)
        self._path.append(self._pixel(x, y))
        image = self._ground.copy()
        pen = ImageDraw.Draw(image)
        pen.line(self._path, (0, 114, 178), 2)
        pen.circle(self._path[-1], 5, "black")
        pen.line(
            (self._path[-1], self._pixel(x + 12 * cos / self._scale, y + 12 * sin / self._scale)), "black", 2
        )
        return image

    def _pixel(self, x: float, y: float) -> tuple[float, float]:
        return SIZE[0] / 2 + self._scale * x, SIZE[1] / 2 - self._scale * y

    def close(self) -> None:
        """A map holds nothing but memory."""


class _OwnRendering:
    def __init__(self, env: Any, name: str) -> None:
        if env.render_mode != "rgb_array" and "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(
                f'{name} cannot be filmed. Add "rgb_array" to its metadata["render_modes"], and have '
                "render() return an image."
            )
        self._env = env
        env.unwrapped.render_mode = "rgb_array"

    def picture(self) -> Image.Image:
        try:
            return Image.fromarray(np.asarray(self._env.render())).convert("RGB")
        except (Exception, SystemExit) as error:
            remedy = "It may need a display, and must return uint8 pixels, [height, width, 3]"
            raise user_code_error("The environment's render", error, remedy) from error

    def close(self) -> None:
        """The environment is closed with its batch."""
