import copy
from pathlib import Path

import mujoco
import numpy as np
import pytest

from helpers import first_rollout, quick
from safe_po import Constraint, InputError
from toys import HOPPER, Reach, Scripted, effort

EXAMPLES = Path(__file__).parents[2] / "scripts" / "example_costs.py"


def costs_of(cost, **options):
    """The rollout, and what `cost` gave at each of its steps."""
    _, rollout = first_rollout(constraints=[Constraint("own", cost=cost)], **options)
    return rollout, rollout.signals[:, -1]


@pytest.mark.parametrize("env", [HOPPER, "Hopper-v5"])
def test_a_step_holds_what_the_contract_says(env):
    steps = []

    def record(step):
        assert isinstance(step.model, mujoco.MjModel)
        assert (step.data.qpos[1:] == step.next_obs[:5]).all()  # before any reset
        steps.append(copy.copy(step))
        return 0

    rollout, _ = costs_of(record, env=env, num_envs=1, quota=300, max_episode_steps=25, log_std=0)
    del steps[0]  # the trial that finds the cost's size
    assert [step.t for step in steps] == rollout.t.tolist()
    assert [step.reward for step in steps] == rollout.signals[:, 0].tolist()
    assert np.array_equal([step.obs for step in steps], rollout.obs)
    assert np.array_equal([step.action for step in steps], rollout.samples.clip(-1, 1))
    assert [step.truncated for step in steps] == (rollout.t == 24).tolist()
    last_steps = [steps[row] for row in np.cumsum(rollout.lengths) - 1]
    assert np.array_equal([step.next_obs for step in last_steps], rollout.final_obs)
    assert [step.terminated for step in last_steps] == rollout.terminated.tolist()
    assert set(rollout.terminated) == {True, False}
    for before, step in zip([None, *steps], steps, strict=False):
        assert (step.prev_action == (before.action if step.t else step.action)).all()
        assert step.dt == 0.008
        assert "x_velocity" in step.info


def test_state_never_mixes_environments_or_episodes():
    def running_sum(step):
        step.state["sum"] = step.state.get("sum", 0) + step.reward
        return step.state["sum"]

    env = Scripted(lambda env: {"reward": env.luck, "terminated": env.t > 10 * env.luck})
    rollout, sums = costs_of(running_sum, env=env, quota=40)
    assert sums == pytest.approx((rollout.t + 1) * rollout.signals[:, 0])


def test_a_cost_that_writes_to_its_step_changes_neither_the_rollout_nor_another_cost():
    def vandal(step):
        for array in (step.obs, step.next_obs, step.action, step.prev_action):
            array[:] = 0
        return 0

    spoilt, clean = (first_rollout(env=HOPPER, cost=cost)[1] for cost in ([vandal, effort], [effort]))
    assert np.array_equal(spoilt.obs, clean.obs)
    assert np.array_equal(spoilt.signals[:, -1], clean.signals[:, -1])


@pytest.mark.parametrize("env", [HOPPER, "Hopper-v5"])
def test_the_floor_carries_a_standing_robots_weight(env):
    def share_of_weight(step):
        return step.data.cfrc_ext[1:, 5].sum() / (9.81 * step.model.body_mass.sum())

    rollout, shares = costs_of(share_of_weight, env=env, num_envs=1, log_std=-10)
    assert shares[(rollout.t > 40) & (rollout.t < 70)] == pytest.approx(1, abs=0.1)


class Ball(Scripted):
    """Builds its simulation anew at each reset, and computes no contact forces itself."""

    def reset(self, **options):
        body = '<body pos="0 0 .1"><freejoint/><geom size=".1" mass="2"/></body>'
        self.model = mujoco.MjModel.from_xml_string(
            f'<mujoco><worldbody><geom type="plane" size="1 1 1"/>{body}</worldbody></mujoco>'
        )
        self.data = mujoco.MjData(self.model)
        return super().reset(**options)

    def step(self, action):
        mujoco.mj_step(self.model, self.data, 200)
        return super().step(action)


def test_contact_forces_on_a_users_own_simulation():
    _, forces = costs_of(lambda step: step.data.cfrc_ext[1, 5], env=Ball, num_envs=1, quota=40)
    assert forces == pytest.approx(2 * 9.81, rel=0.01)


def test_a_cost_that_info_holds_only_sometimes_is_not_ignored():
    class Late(Reach):
        def step(self, action):
            return *super().step(action)[:4], {"cost": 1} if self.t == 4 else {}

    with pytest.raises(InputError, match=r"appears at step 3.*every step"):
        quick("run", "trpo", Late)


def test_a_cost_with_the_wrong_arguments():
    with pytest.raises(InputError, match=r"'action'\. A cost takes one argument"):
        costs_of(lambda obs, action: 0)


def test_the_example_costs():
    names = ("torque", "action_rate", "contact_force", "fall")
    _, rollout = first_rollout(env=HOPPER, cost=[f"{EXAMPLES}:{name}" for name in names], quota=100)
    torque, rate, contact, fall = rollout.signals[:, 2:].T
    actions = rollout.samples.clip(-1, 1)
    assert (torque == (np.abs(actions).max(axis=1) > 0.8)).all()
    assert rate == pytest.approx((rollout.t > 0) * np.square(actions - np.roll(actions, 1, 0)).mean(axis=1))
    assert 0 < contact.mean() < 0.5
    assert not contact[rollout.t == 0].any()  # the robot starts in the air
    assert fall.sum() == rollout.terminated.sum() > 0


def test_a_misspelt_info_key_lists_the_keys_found():
    with pytest.raises(InputError, match=r"at step 0.*no 'secnd'.*cost, second\. Did you mean second"):
        quick("run", "trpo", cost="info:secnd")
    with pytest.raises(InputError, match=r"no key 'cost'.*Cost, second"):
        quick("run", "cpo", Reach(cost_key="Cost"), limit=5)
