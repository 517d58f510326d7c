"""The collector for built-in tasks: the network, the sampling and the task's step are one compiled loop."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from safe_po.ops import Array
from safe_po.policies.actor import Layers
from safe_po.rollout.collector import Collector
from safe_po.rollout.noise import BLOCK
from safe_po.rollout.player import CompiledPlayer
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Rollout
from safe_po_envs.compiled import DIVERGED, GOES_ON, TERMINATED, step
from safe_po_envs.jit import compiled, jitable
from safe_po_envs.physics import mujoco_log
from safe_po_envs.step import PhysicsWanted


class CompiledCollector(Collector):
    """Plays one environment after another, while its data is in cache. The base plays other policies."""

    envs: Any

    @mujoco_log()
    def collect(self, request: Request, watch: Any = None) -> Rollout:
        if not watch and self._suits(request) and not (self._costs and self._costs.is_stepwise):
            with suppress(PhysicsWanted):
                return self._whole_episodes(request)
            self._costs.is_stepwise = True  # type: ignore[union-attr]  # a cost reads each step's physics
        return super().collect(request, watch)

    def _player(self, request: Request, observed: Any) -> Any:
        if not self._suits(request):
            return super()._player(request, observed)
        return CompiledPlayer(CompiledPolicy(self.envs, request, self._numbers), self.envs, observed)

    def _suits(self, request: Request) -> bool:
        memory = request.actor.memory
        has_more_inputs = memory.history > 1 or memory.horizon or memory.spent or self._problem.critic_info
        return isinstance(request.actor.network, Layers) and not (has_more_inputs or request.expert)

    def _whole_episodes(self, request: Request) -> Rollout:
        policy, episodes, diverged = CompiledPolicy(self.envs, request, self._numbers), [], []
        kept = slice(None if request.keeps_steps else 0)
        for index in np.flatnonzero(self._numbers < request.num_envs)[:, None]:
            taken = length = 0
            # An environment starts another episode if at least half of it should fit into the quota.
            while not taken or taken + (request.typical_length or length) / 2 <= request.quota:
                obs = self.envs.reset(index.item(), policy.rngs[index.item()])[None]
                parts, length = list[Any](), 0
                while not parts or (parts[-1][-1][-1] == GOES_ON and length < self.envs.horizon):
                    parts.append(policy.play(index, obs, length, self.envs.horizon - length))
                    obs, length = parts[-1][3][-1:], length + len(parts[-1][0])
                seen, samples, actions, *results = map(np.concatenate, zip(*parts, strict=True))
                signals, metrics = self._measure_episode(index, seen, actions, results)
                standing, taken = results[-1][-1], taken + length
                steps = seen[:, kept], samples[:, kept], signals
                episode = *steps, [length], [standing == TERMINATED], obs, metrics, self._numbers[index]
                diverged.append(length) if standing == DIVERGED else episodes.append(episode)
        columns = zip(*episodes, strict=True) if episodes else ([np.asarray(each)[:0]] for each in episode)
        *arrays, owners = map(np.concatenate, columns)
        return Rollout(*arrays, np.array(diverged, int), owners=owners)  # type: ignore[call-arg]

    def _measure_episode(
        self, index: Array, seen: Array, actions: Array, results: Any
    ) -> tuple[Array, Array]:
        """Each step's reward and costs, and the episode's metrics."""
        if not (self._costs or self._problem.metrics):  # the task has reported all that is needed
            return results[1][:, [0, *map(self.envs.info_columns.get, self._keys)]], np.zeros((1, 0))
        t, outcome = np.arange(len(seen)), self.envs.outcome(*results)
        signals = self._signals(index.repeat(len(t)), t, seen, actions, outcome, t + 1 >= self.envs.horizon)
        return signals, self._metrics.finish(index)


class _Weights(NamedTuple):
    parameters: Array  # each layer's weight [in, out] and then its bias, flat, with the scaling folded in
    widths: Array
    is_single: bool  # samples are rounded to float32
    squashed: bool
    bounds: Array  # the actions' centres, half ranges, lows and highs
    repeat: int
    wait: Array  # for each environment, the steps for which it still holds its sample
    held: Array


class CompiledPolicy:
    """The built-in Gaussian policy as the compiled loop takes it, with a stream of noise per environment."""

    def __init__(self, envs: Any, request: Request, numbers: Array) -> None:
        actor: Any = request.actor
        layers = actor.network.scaling.folded_into(actor.network.layers)
        head, count = actor.head, len(numbers)
        self._envs, self._dtype, motors = envs, actor.network.layers[0][0].dtype, head.dimensions
        self._std = None if request.deterministic else np.exp(actor.log_std)
        self.rngs = [np.random.default_rng((*request.stream, each)) for each in numbers.tolist()]
        self._noise, self._used = np.zeros((count, BLOCK, motors)), np.full(count, BLOCK)
        self._weights = _Weights(
            np.concatenate([part.ravel() for layer in layers for part in layer], dtype=np.float64),
            np.array([len(layers[0][0]), *(len(bias) for _, bias in layers)]),
            bool(self._dtype == np.float32),
            head.squashed,
            np.array([head.centre, head.half_range, head.low, head.high], np.float64),
            actor.memory.action_repeat,
            np.zeros((count, 1)),
            np.zeros((count, motors)),
        )

    def play(self, indices: Array, obs: Array, t: Any, room: int) -> tuple[Array, ...]:
        """Take up to `room` steps in each of those environments, which are at step `t` of their episodes.

        It returns each step's observation, sample and action, and what the task made of that step.
        """
        self._weights.wait[indices[t == 0]] = 0
        for index in indices[self._used[indices] == BLOCK].tolist():
            if self._std is not None:
                draws = self.rngs[index].standard_normal(self._noise.shape[1:], np.float32)
                self._noise[index] = self._std * draws
            self._used[index] = 0
        counts = np.minimum(room, BLOCK - self._used[indices])
        seen, samples = np.empty((most := counts.sum(), obs.shape[1])), np.empty((most, self._noise.shape[2]))
        actions = np.empty(samples.shape, self._envs.action_space.dtype)
        rows = seen, samples, actions, *self._envs.blank(most)
        steps = _play(self._envs.state, self._weights, indices, obs, self._noise, self._used, counts, *rows)
        return seen[:steps], samples[:steps].astype(self._dtype), *(each[:steps] for each in rows[2:])


@compiled
def _play(
    state: Any,
    policy: _Weights,
    indices: Array,
    first: Array,
    noise: Array,
    used: Array,
    counts: Array,
    seen: Array,
    samples: Array,
    actions: Array,
    obs: Array,
    reports: Array,
    standings: Array,
) -> int:
    """Fills in the rows from `seen` on, and returns their number."""
    hidden, row, bounds = np.empty((2, policy.widths.max())), 0, policy.bounds
    for place, index in enumerate(indices):
        for taken in range(counts[place]):
            for feature, value in enumerate(obs[row - 1] if taken else first[place]):
                seen[row, feature] = hidden[0, feature] = value
            if policy.wait[index, 0] < 1:
                means = _forward(policy.parameters, policy.widths, hidden[0], hidden[1])
                for motor in range(samples.shape[1]):
                    sample = means[motor] + noise[index, used[index], motor]
                    policy.held[index, motor] = np.float32(sample) if policy.is_single else sample
                policy.wait[index, 0] = policy.repeat
            policy.wait[index, 0] -= 1
            for motor in range(samples.shape[1]):
                samples[row, motor] = sample = policy.held[index, motor]
                action = bounds[0, motor] + bounds[1, motor] * (_tanh(sample) if policy.squashed else sample)
                actions[row, motor] = min(max(action, bounds[2, motor]), bounds[3, motor])
            standings[row] = step(state, index, actions[row], obs[row], reports[row])
            used[index] += 1
            row += 1
            if standings[row - 1] != GOES_ON:
                break
    return row


@jitable
def _forward(parameters: Array, widths: Array, inputs: Array, outputs: Array) -> Array:
    """The two buffers take turns. Each inner loop runs along a row, so it uses SIMD with no reordered sum."""
    for depth in range(len(widths) - 1):
        size, width = widths[depth], widths[depth + 1]
        if depth:
            for unit in range(size):
                inputs[unit] = _tanh(inputs[unit])
        layer = parameters[: (size + 1) * width].reshape(size + 1, width)
        for unit in range(width):
            outputs[unit] = layer[size, unit]
        for feature in range(size):
            value = inputs[feature]
            for unit in range(width):
                outputs[unit] += value * layer[feature, unit]
        parameters, inputs, outputs = parameters[layer.size :], outputs, inputs
    return inputs


@jitable
def _tanh(x: Any) -> float:
    """Within 1e-12, in a form that uses SIMD: Lambert's continued fraction at x/8, then three doublings."""
    x = min(max(x, -20.0), 20.0) / 8
    square = x * x
    top = x * (135135 + square * (17325 + square * (378 + square)))
    bottom = 135135 + square * (62370 + square * (3150 + 28 * square))
    for _ in range(3):
        top, bottom = 2 * top * bottom, top * top + bottom * bottom
    return top / bottom
