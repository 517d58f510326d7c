"""Small environments and costs whose right answers are known."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

CHEETAH, HOPPER = "SafetyHalfCheetahVelocity-v1", "SafetyHopperVelocity-v1"


class Reach(gymnasium.Env):
    """Each step shows a sign s. The reward is −|s·a − 0.8|², and the cost (s·a₀ + 1)/2.

    Over 10 steps with a limit of 5, the best policy plays s·a = (0, 0.8) and returns −6.4.
    With no limit it returns 0 at a cost of 9.
    """

    observation_space = Box(-1, 1, (1,), np.float32)
    action_space = Box(-1, 1, (2,), np.float32)

    def __init__(self, horizon=10, cost_key="cost"):
        self.horizon, self.cost_key = horizon, cost_key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._show(), {}

    def _show(self):
        self.sign = 1.0 if self.np_random.random() < 0.5 else -1.0
        return np.array([self.sign], np.float32)

    def step(self, action):
        first, second = (self.sign * a for a in action.tolist())
        self.t += 1
        info = {self.cost_key: (first + 1) / 2, "second": (second + 1) / 2}
        return self._show(), -((first - 0.8) ** 2) - (second - 0.8) ** 2, False, self.t >= self.horizon, info


class Scripted(gymnasium.Env):
    """Observes offset + t. `script(env)` gives whatever should differ from a plain step."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, script=lambda env: {}, horizon=20, offset=0.0, action_space=None):
        self.script, self.horizon, self.offset = script, horizon, offset
        self.action_space = action_space or Box(-1, 1, (1,), np.float32)
        self.total_steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.luck = 0, self.np_random.random()
        return np.array([self.offset]), {}

    def step(self, action):
        self.action = action
        plain = {"obs": self.offset + self.t + 1, "reward": 1.0, "terminated": False, "cost": 0.0}
        step = plain | self.script(self)
        self.t, self.total_steps = self.t + 1, self.total_steps + 1
        truncated = self.t >= self.horizon
        return np.array([step["obs"]]), step["reward"], step["terminated"], truncated, {"cost": step["cost"]}


def effort(step):
    return float(np.abs(step.action).sum())


def chatty(step):
    print("printed by Python")
    os.write(1, b"printed by C\n")
    return 0.5


def raises(step):
    return np.linalg.inv(np.zeros((2, 2)))


def not_a_number(step):
    return np.nan if step.t == 10 else 0.0


def nothing(step):
    pass


def array(step):
    return np.zeros(3 + step.t)


def crashes(step):
    os.kill(os.getpid(), signal.SIGKILL)


class Arms(gymnasium.Env):
    """One pull. The highest choice pays 1 and costs 1, and any other does neither."""

    observation_space = Discrete(1)

    def __init__(self, action_space=None):
        self.action_space = action_space or Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert action.dtype == self.action_space.dtype
        paid = float(action == self.action_space.start + self.action_space.n - 1)
        return 0, paid, True, False, {"cost": paid}


class Shows(gymnasium.Env):
    """Shows random observations of any space, and pays `pay(obs, action)`."""

    def __init__(self, observation_space, action_space=None, pay=lambda obs, action: 0.0):
        self.observation_space, self.pay = observation_space, pay
        self.action_space = action_space or Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.obs, self.t = self.observation_space.sample(), 0
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward, self.obs, self.t = self.pay(self.obs, action), self.observation_space.sample(), self.t + 1
        return self.obs, reward, False, self.t == 10, {}


class SixValues(Reach):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, info.pop("cost"), terminated, truncated, info


class Drift(gymnasium.Env):
    """It shows a place and some noise. The first action should be its speed, ±1, which only `info` tells."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, action_space=None, tells=True, cost_key="cost"):
        self.action_space, self.tells, self.cost_key = action_space or Box(-1, 3, (2,)), tells, cost_key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed = self.np_random.uniform(-300, 300), self.np_random.choice([-1.0, 1.0])
        return self._show(), {"speed": self.speed} if self.tells else {}

    def _show(self):
        return np.array([self.place, self.np_random.normal()])

    def step(self, action):
        self.place += self.speed
        told = (
            {"speed": self.speed, "wind": np.array([self.place, 1.0]), "name": "drift"} if self.tells else {}
        )
        info = {self.cost_key: self.np_random.random()} | told
        return self._show(), -(float(action[0] - self.speed) ** 2), False, False, info


class Fragile(Reach):
    """It breaks at a first action outside [0.1, 0.5], the neutral one included."""

    def step(self, action):
        assert np.float32(0.1) <= action[0] <= 0.5
        return super().step(action)


def gentle(obs, action):
    action[0] = min(max(action[0], 0.1), 0.5)
    return action


class Doors(gymnasium.Env):
    """A higher option pays more. Only the mask shows which are shut at each step, and those break it."""

    observation_space = Box(0, 5, (1,), np.float32)

    def __init__(self, counts=(4,), by_method=False):
        self.counts, self.by_method = counts, by_method
        self.action_space = gymnasium.spaces.MultiDiscrete(counts) if counts[1:] else Discrete(counts[0])
        if by_method:
            self.action_masks = lambda: np.concatenate(self.open)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._show()

    def _show(self):
        self.open = [self.np_random.permutation(count) < (2 if self.t < 5 else 0) for count in self.counts]
        info = {} if self.by_method else {"action_mask": np.concatenate(self.open).astype(np.int8)}
        return np.array([self.t], np.float32), info

    def step(self, action):
        assert all(flags[choice] for flags, choice in zip(self.open, np.ravel(action), strict=True))
        self.t += 1
        obs, info = self._show()
        return (
            obs,
            float(np.sum(action)),
            self.t == 5,
            False,
            info | {"cost": float(np.ravel(action)[0] == 3)},
        )


class Delayed(gymnasium.Env):
    """Shows a cue, and pays for repeating the one from two steps ago. Without a history, 0 is the best."""

    observation_space = action_space = Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues = self.np_random.choice([-1.0, 1.0], 3).tolist()
        return np.array(self.cues[-1:], np.float32), {}

    def step(self, action):
        self.cues.append(1.0 if self.np_random.random() < 0.5 else -1.0)
        reward, info = self.cues[-4] * float(action[0]), {"cost": float(action[0]) ** 2}
        return np.array(self.cues[-1:], np.float32), reward, False, len(self.cues) == 23, info


class Gain(gymnasium.Env):
    """Each of 4 steps pays the action, and costs gain × the action. The last adds an offset and noise."""

    observation_space, action_space = Box(-9, 9, (1,), np.float32), Box(0, 1, (1,), np.float32)

    def __init__(self, gain=1.0, offset=0.0, unused=0.0, bend=0.0):
        self.gain, self.offset, self.bend = gain, offset, bend

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        self.t, push = self.t + 1, float(action[0])
        extra = (self.t == 4) * (self.offset + self.np_random.uniform(-0.2, 0.2) * push)
        obs = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return obs, push - self.bend * push**2, False, self.t == 4, {"cost": self.gain * push + extra}
