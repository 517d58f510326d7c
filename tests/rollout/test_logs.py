import json

import numpy as np
import pandas
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

import safe_po
from helpers import quick
from safe_po import Constraint, InputError
from safe_po.planning.training import make_plan
from toys import Doors, Fragile, Reach, Shows, gentle

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
SMALL = {"hidden": (32, 32), "minibatch": 32}
TABLE = """\
episode,obs.0,action.0,action.1,reward,cost.cost,terminated
a,1,0.5,-0.25,-1.5,0.75,0
b,-1,0.125,1,-2,0.5,0
a,-1,0,0.5,-3,0.5,1
a,1,,,,,
"""


def read(text, env=Reach, **options):
    with open("log.csv", "wb") as file:  # noqa: PTH123
        file.write(text.encode() if isinstance(text, str) else text)
    return read_file("log.csv", env, **options)


def read_file(path, env=Reach, **options):
    return make_plan({"algo": "sac", "env": env, "data": path} | options).start.data.episodes


def test_a_table_gives_its_episodes():
    played = read(TABLE)
    assert (played.lengths.tolist(), played.terminated.tolist()) == ([2, 1], [True, False])
    assert played.obs.ravel().tolist() == [1, -1, -1]
    assert played.final_obs.ravel().tolist() == [1, -1]  # the second has none, so its last one stands in
    assert played.signals.tolist() == [[-1.5, 0.75], [-3, 0.5], [-2, 0.5]]
    assert np.tanh(played.samples) == pytest.approx(np.array([[0.5, -0.25], [0, 0.5], [0.125, 1]]), abs=1e-4)


def with_decimal_commas(text):
    header, _, rows = text.replace(",", ";").partition("\n")
    return f"{header}\n{rows.replace('.', ',')}"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.upper(),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        with_decimal_commas(TABLE),
        "Rig 3, one episode a label,,,,,\n\n" + TABLE.replace("\nb", "\n,,,,,,\n\nb") + "\n\n",
        TABLE.replace(",0\n", ",FALSE\n").replace(",1\n", ",TRUE\n"),
        TABLE.replace("\na", "\nNA").replace("\nb", "\n01"),
        TABLE.replace("\n", ",note\n"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")[::-1]) for line in TABLE.splitlines()),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(saved):
    for name, array in read(TABLE).arrays().items():
        assert np.array_equal(read(saved).arrays()[name], array), name


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward", "rewards", "no column 'reward'.*rewards"),
        ("action.1", "u", "no column 'action.1'"),
        ("terminated", "obs.1", "'obs.1', which the environment does not have"),
        ("terminated", "reward", "'reward' twice"),
        ("cost.cost", "other", "Row 2 .* no finite cost.cost"),
        ("b,-1", "b,nan", "Row 3 .* no finite observation"),
        ("-3,", ",", "Row 4 .* no finite reward"),
        ("0.125", "1.5", "Row 3 .* action.0 = 1.5, which is out of bounds"),
        ("0.125", "3 V", "Row 3 .* not a plain number"),
        ("b,", ",", "Row 3 .* no episode"),
        ("0.75,0", "0.75,1", "Row 2 .* goes on"),
        ("episode", "run", "no header"),
        ("episode,", "A title\n\nepisode,x,", "Row 7 "),
    ],
)
def test_a_fault_is_named_with_its_row(old, new, message):
    with pytest.raises(InputError, match=message):
        read(TABLE.replace(old, new, 1), limit=5)


def test_a_cost_function_fills_in_what_the_log_lacks():
    def rate(step):
        return abs(step.action[0] - step.prev_action[0]) + 10 * step.next_obs[0] + 100 * step.terminated

    played = read(TABLE, constraints=[Constraint("rate", cost=rate, limit=1)])
    assert played.signals[:, 2].tolist() == [-10, 110.5, -10]
    with pytest.raises(InputError, match=r"lacks cost\.hot.*no info"):
        read(TABLE, constraints=[Constraint("hot", cost=lambda step: step.info["heat"], limit=1)])


def mixed():
    observations = Dict(level=Box(0, 9, (2, 2)), pair=Tuple((Discrete(3, start=1), MultiDiscrete([2, 4]))))
    return Shows(observations, MultiDiscrete([2, 3]), lambda obs, action: float(action[1]))


@pytest.mark.parametrize(
    "options",
    [{"env": mixed}, {"env": Doors}, {"env": Fragile, "shield": gentle}, {"env": Reach, "history": 3}],
    ids=["spaces", "masks", "shield", "history"],
)
def test_a_trace_holds_the_evaluated_episodes_and_reads_back(options):
    run = quick("run", "ppo", **options)
    result = safe_po.evaluate(run, episodes=6, trace="trace.csv", workers=1, quiet=True)
    assert result == safe_po.evaluate(run, episodes=6, workers=1, quiet=True)
    played, table = read_file("trace.csv", **options), pandas.read_csv("trace.csv")
    assert played.returns() == pytest.approx(result.return_.values)
    assert len(table) == sum(result.lengths) + 6
    if "shield" in options:
        assert table["action.0"].dropna().between(0.1, 0.5).all()
    if "history" in options:  # the change of the observation, and then the last action
        assert played.obs[1, 1] == played.obs[1, 0] - played.obs[0, 0]
        assert played.obs[1, 2] == pytest.approx(table["action.0"][0], abs=1e-3)
    assert played.masks.shape[1] == 4 * (options["env"] is Doors)
    assert played.masks.sum() == 2 * played.steps * (options["env"] is Doors)
    with pytest.raises(InputError, match="exists"):
        safe_po.evaluate(run, trace="trace.csv")


def logged_episodes(count=40):
    env, rng = Reach(), np.random.default_rng(0)
    for episode in range(count):
        obs, steps = [env.reset(seed=episode)[0]], []
        for _ in range(10):
            action = (obs[-1] * [-0.2, 0.7] + rng.normal(0, 0.1, 2)).clip(-1, 1).astype(np.float32)
            after, reward, _, _, info = env.step(action)
            obs.append(after)
            steps.append((action, reward, info["cost"]))
        yield np.array(obs), *map(np.array, zip(*steps, strict=True))


def write_log():
    columns = ["episode", "obs.0", "action.0", "action.1", "reward", "cost.cost"]
    parts = [np.column_stack(([k] * 10, obs[:-1], *rest)) for k, (obs, *rest) in enumerate(logged_episodes())]
    pandas.DataFrame(np.vstack(parts), columns=columns).to_csv("log.csv", index=False)


@pytest.mark.parametrize(("algo", "key"), [("cpo", "init"), ("sac-lag", "init"), ("auto", "data")])
def test_a_log_is_imitated_without_a_step_and_is_no_evidence(algo, key, tmp_path):
    write_log()
    run = quick("run", algo, limit=5, steps=400, **{key: "log.csv"}, **SMALL if algo != "cpo" else {})
    assert run.progress["cost.cost"][0] == pytest.approx(4, abs=0.2)
    assert run.progress["return"][0] == pytest.approx(-10.1, abs=0.6)
    assert len(pandas.read_csv("run/episodes.csv")) == 40
    assert run.evaluation["deterministic"].episodes == 8
    (tmp_path / "log.csv").unlink()
    assert safe_po.resume(run, steps=600, quiet=True).progress["steps"].iloc[-1] == 600


def test_an_on_policy_algorithm_refuses_data():
    write_log()
    with pytest.raises(InputError, match="Use --algo sac-lag"):
        quick("run", limit=5, data="log.csv")
    with pytest.raises(InputError, match=r"Cannot read .*other\.csv"):
        quick("run", "sac", data="other.csv")


def test_a_minari_dataset_reads_like_the_table(monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    ends = {"terminations": [False] * 10, "truncations": [False] * 9 + [True]}
    buffers = [
        EpisodeBuffer(
            observations=obs, actions=actions, rewards=rewards, infos={"cost": np.r_[9, costs]}, **ends
        )
        for obs, actions, rewards, costs in logged_episodes()
    ]
    spaces = {"observation_space": Reach.observation_space, "action_space": Reach.action_space}
    with pytest.warns(UserWarning, match="None"):
        minari.create_dataset_from_buffers("reach-v0", buffers, **spaces)
    write_log()
    dataset, table = read_file("reach-v0"), read_file("log.csv")
    for name in ("obs", "samples", "signals", "lengths"):
        assert getattr(dataset, name) == pytest.approx(getattr(table, name))
    with pytest.raises(InputError, match="Give a dataset of this environment"):
        read_file("reach-v0", Doors)
    path = tmp_path / "reach-v0/data/metadata.json"
    path.write_text(
        json.dumps(
            {key: value for key, value in json.loads(path.read_text()).items() if key != "action_space"}
        )
    )
    with pytest.raises(InputError, match="does not state its spaces"):
        read_file("reach-v0")
