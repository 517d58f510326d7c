"""MuJoCo Playground's real RSLRLBraxWrapper, over toy physics."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mujoco_playground._src.mjx_env import MjxEnv, State
from mujoco_playground._src.wrapper_torch import RSLRLBraxWrapper

import safe_po
from safe_po import Constraint, InputError

COUNT, HORIZON = 32, 10


class Toy(MjxEnv):
    """Its start is a random number. Under 0.04, the episode ends in a fall at its fifth step."""

    action_size, xml_path, mj_model, mjx_model = 1, "", None, None

    def __init__(self):
        pass

    def observe(self, data):
        return {"state": data, "privileged_state": jnp.zeros(7)}

    def reset(self, rng):
        data, zero = jnp.array([jax.random.uniform(rng), 0.0]), jnp.zeros(())
        return State(data, self.observe(data), zero, zero, {"cost": zero}, {})

    def step(self, state, action):
        data = state.data + jnp.array([0.0, 1.0])
        fell = 1.0 * ((data[0] < 0.04) & (data[1] == 5))
        return state.replace(
            data=data, obs=self.observe(data), reward=data[0], done=fell, metrics={"cost": fell}
        )


def wrapped(action_repeat=1):
    return RSLRLBraxWrapper(Toy(), COUNT, 1, HORIZON, action_repeat)


def test_its_episodes_are_distinct_and_its_policy_sees_the_state_alone():
    limits = [
        Constraint("cost", limit=0, chance=0.01),
        Constraint("steps", cost=lambda step: step.next_obs[1] - step.obs[1], limit=12),
    ]
    run = safe_po.train(
        "cpo", wrapped, constraints=limits, steps=4000, eval_episodes=416, quiet=True, out="run"
    )
    result = run.evaluation["deterministic"]
    assert len(set(result.return_.values)) == 416
    assert result.constraints["cost"].value == pytest.approx(0.04, abs=0.025)
    assert [each.verdict for each in result.constraints.values()] == ["not met", "met"]
    assert result.constraints["steps"].values == result.lengths
    assert np.abs(run.policy.act(np.zeros((50, 2)), deterministic=False)).max() <= 1
    trained_on = np.genfromtxt("run/episodes.csv", delimiter=",", skip_header=1)[:, 1]
    assert len(set(trained_on)) == len(trained_on) > 10 * COUNT


def test_hundreds_of_environments_log_the_costs_that_their_starts_imply():
    """So many play fixed-length rollouts, and their JAX arrays reach torch through DLPack."""
    env = RSLRLBraxWrapper(Toy(), 512, 1, HORIZON, 1)
    safe_po.train("ppo-lag", env, limit=0.5, steps=20_000, eval_episodes=0, quiet=True, out="run")
    logged = np.genfromtxt("run/episodes.csv", delimiter=",", names=True)
    fell = logged["return_"] / logged["length"] < 0.04
    assert fell.any()
    assert (logged["costcost"] == fell).all()
    assert (logged["length"] == np.where(fell, 5, HORIZON)).all()


def test_its_own_action_repeat_is_refused():
    with pytest.raises(InputError, match="action_repeat=1"):
        safe_po.check(wrapped(action_repeat=2))
