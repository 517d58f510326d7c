import threading

import pandas
import pytest

import safe_po
from safe_po import InputError
from safe_po.training.supervisor import Supervisor
from toys import Reach

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
SMALL = {"hidden": (32, 32), "minibatch": 32}


def agent(**options):
    given = {"limit": 5, "steps": 600, "eval_episodes": 4, "out": "run", "quiet": True} | SMALL | options
    return safe_po.Agent("sac-lag", Reach.observation_space, Reach.action_space, **given)


def play(agent, seed):
    env = Reach()
    obs, truncated = env.reset(seed=seed)[0], False
    while not truncated:
        obs, reward, _, truncated, info = env.step(agent.act(obs))
        agent.observe(obs, reward, False, truncated, info)


def finish(agent, first=0):
    while not agent.done:
        play(agent, first := first + 1)
    return agent.run


def test_an_agent_acts_and_observes_while_an_update_is_stuck(monkeypatch):
    is_free, advance = threading.Event(), Supervisor.advance
    monkeypatch.setattr(Supervisor, "advance", lambda *given: is_free.wait(60) and advance(*given))
    with agent() as learning:
        for seed in range(65):  # the last five come after the steps are used up
            play(learning, seed)
        with pytest.raises(InputError, match="No batch has been learnt from"):
            learning.run  # noqa: B018
        is_free.set()
        run = finish(learning, 100)
    assert run.progress["steps"].iloc[-1] == 650
    assert run.evaluation["deterministic"].episodes == 4


def test_an_agent_that_asks_whether_it_is_done_repeats_itself():
    first, second = (finish(agent(out=out)).path / "policy.safetensors" for out in "ab")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("stop", [1, 35, 60, 63])
def test_no_episode_of_an_agent_is_lost_at_a_stop(stop):
    with agent() as stopped:
        for seed in range(stop):
            assert not stopped.done
            play(stopped, seed)
    played, resumed = stop, agent(resume=True)
    while not resumed.done:
        play(resumed, played := played + 1)
    assert played == 68
    assert len(pandas.read_csv("run/episodes.csv")) == 60


def test_an_agents_first_episodes_are_not_replaced_unasked():
    with agent() as stopped:
        play(stopped, 0)
    with pytest.raises(InputError, match="resume=True"):
        agent()
    assert finish(agent(overwrite=True)).progress["steps"].iloc[-1] == 600


def test_a_failed_update_is_raised_as_itself(monkeypatch):
    def fail(*_):
        raise safe_po.SafePOError("The disk is full.")

    monkeypatch.setattr(Supervisor, "advance", fail)
    with pytest.raises(safe_po.SafePOError, match="disk is full"), agent() as failing:
        finish(failing)
