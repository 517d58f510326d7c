"""What a report concludes from runs whose figures are known."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import safe_po
from helpers import quick
from logs import write_peer, write_run
from safe_po import InputError, compare
from toys import Scripted

OVER, CLOSE = (60, 80) * 20, (20, 29) * 20


def write_group(algo, scores, **options):
    for seed, score in enumerate(scores):
        write_run(
            f"runs/{algo}-{len(list(Path('runs').glob('*')))}", algo=algo, seed=seed, score=score, **options
        )


def test_each_figure_of_a_run_on_worked_numbers():
    write_run("run", episodes=[0] * 16 + [25, 30, 40, 65], batches=[45, 20, 35, 25, 5], discount=0.9)
    (group,) = compare("run").groups
    figures = group.runs[0].constraints["cost"]
    sampled, deterministic, training = figures.stochastic, figures.deterministic, figures.training
    assert (sampled.mean, sampled.undiscounted_mean, sampled.violation_rate) == (8, 16, 0.15)
    assert (sampled.mean_excess, sampled.worst_episode, sampled.cvar, sampled.longest_stretch) == (
        3,
        65,
        52.5,
        7,
    )
    assert (deterministic.mean, deterministic.mean_excess, deterministic.violation_rate) == (4, 0.375, 0.05)
    assert (training.cost_per_step, training.mean_excess, training.share_over) == (2 * 26 / 100, 6, 0.4)
    assert (training.cumulative_excess, training.inside_from, training.final_cost) == (30 * 10, 3000, 5)
    assert "limit 25, discounted at 0.9" in str(compare("run"))


def test_a_trained_runs_figures_agree_with_its_episodes():
    env = Scripted(
        lambda env: {"cost": float(3 <= env.t < 8 or env.t > 17), "terminated": env.t > 30 * env.luck}
    )
    run = quick("run", env=env, limit=3, discount=0.9, eval_episodes=30)
    figures = compare(run).groups[0].runs[0].constraints["cost"]
    episodes = np.genfromtxt("run/episodes.csv", delimiter=",", names=True)
    assert figures.training.cost_per_step == pytest.approx(
        episodes["cost_undiscountedcost"].sum() / episodes["length"].sum()
    )
    assert figures.stochastic.longest_stretch == 5


def test_runs_that_differ_in_seed_device_and_folder_pool_and_another_limit_does_not():
    for seed, device in enumerate(["cpu", "cuda", "cuda:1"]):
        write_run(f"runs/{device}/deep", seed=2 - seed, device=device, workers=seed + 1, score=10.0 * seed)
    write_run("runs/other", limit=30)
    groups = {group.label: group for group in compare("runs").groups}
    assert {label: group.seeds for label, group in groups.items()} == {
        "cpo (limit=25)": [0, 1, 2],
        "cpo (limit=30)": [0],
    }
    returns = groups["cpo (limit=25)"].return_["stochastic"]
    assert (returns.values, returns.mean, returns.iqm) == ([20, 10, 0], 10, 10)
    assert returns.ci == pytest.approx((10 - 24.841, 10 + 24.841), abs=1e-3)
    assert [group.rank for group in groups.values()] == [1, 1]  # each of its own problem


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"provider": "safety_gymnasium"}, "provider=safety_gymnasium"),
        ({"env_arg": {"threshold": 9}}, "threshold=9"),
        ({"discount": 0.5}, "discount.cost=0.5"),
        ({"max_kl": 0.5}, "max_kl=0.5"),
        ({"label": "wide"}, "(wide)"),
        ({"squash": True}, "(squash)"),
        ({"steps": 9000}, "stopped at=3000"),
    ],
)
def test_any_other_difference_parts_the_runs_and_is_in_the_label(change, label):
    write_run("runs/a")
    write_run("runs/b", seed=1, **change)
    labels = {group.seeds[0]: group.label for group in compare("runs").groups}
    assert label in labels[1]
    assert label not in labels[0]


def test_labels_show_a_changed_setting_of_one_algorithm_and_not_its_own_default():
    write_run("runs/a", margin=0.25, env_arg={"threshold": 1})
    write_run("runs/b", algo="trpo-lag", margin=0.4, env_arg={"threshold": 1.0})
    assert {group.label for group in compare("runs").groups} == {"cpo", "trpo-lag"}
    write_run("runs/c", algo="ppo-lag", margin=0, env_arg={"threshold": 1})
    assert "ppo-lag (margin=0)" in {group.label for group in compare("runs").groups}


def test_factories_of_one_name_are_different_environments():
    for file in ("hopper", "cart"):
        write_run(f"runs/{file}", provider="user", env=f"/code/{file}.py:make_env", env_name="make_env")
    assert [group.env for group in compare("runs").groups] == ["cart.py:make_env", "hopper.py:make_env"]


def test_a_watched_cost_does_not_part_rivals():
    quick("runs/a", "cpo", limit=50, eval_episodes=30)
    quick("runs/b", "trpo", limit={"cost": 50}, cost="info:second", eval_episodes=30)
    assert sorted(group.rank for group in compare("runs").groups) == [1, 2]


def test_a_cost_just_over_its_limit_is_not_rounded_down_to_it():
    assert "25.03" in str(compare(write_run("run", episodes=[25.03] * 40)))


def test_divergence_is_told():
    run = write_run("run", episodes=CLOSE)
    edit("evaluation.json", lambda text: text.replace('"diverged": 0', '"diverged": 6'))(run)
    assert compare(run).groups[0].standing == "undecided; 6 episodes diverged"


def test_a_costs_file_counts_by_its_content_and_not_its_folder():
    for seed, (folder, digest) in enumerate([("/a", "1111"), ("/b", "1111"), ("/a", "2222")]):
        run = write_run(f"runs/{seed}", seed=seed, files={f"{folder}/mine.py:f": digest})
        config = (run / "config.json").read_text()
        (run / "config.json").write_text(config.replace("info:cost", f"{folder}/mine.py:f"))
    assert sorted(group.seeds for group in compare("runs").groups) == [[0, 1], [2]]


def test_only_groups_that_met_the_limit_on_every_seed_are_ranked():
    write_group("trpo", [900, 910, 920], episodes=OVER)
    write_group("close", [800, 810, 820], episodes=CLOSE)
    write_group("cpo", [500, 510, 520])
    write_group("ppo-lag", [400, 500, 600])
    write_group("trpo-lag", [300, 301, 302])
    write_group("new", [200, 201])
    write_group("lucky", [700, 701])
    write_run("runs/unlucky", algo="lucky", seed=2, score=702, episodes=OVER)
    write_group("free", [1000], limit=None)
    comparison = compare("runs")
    found = [
        (group.algo, group.rank, group.standing, group.seeds_met.get("stochastic"))
        for group in comparison.groups
    ]
    assert found == [
        ("cpo", 1, "highest return that met", 3),
        ("ppo-lag", 2, "gap to 1st: within the noise", 3),
        ("trpo-lag", 3, "gap to 1st: beyond the noise", 3),
        ("new", 4, "gap to 1st: too few seeds to tell", 2),
        ("trpo", None, "not met", 0),
        ("close", None, "undecided", 0),
        ("lucky", None, "not met", 2),
        ("free", None, "no limit", None),
    ]
    assert comparison.groups[0].return_given_up == 490
    (conclusion,) = comparison.conclusions
    for part in (
        "on all 3 seeds, with return 510",
        "over ppo-lag",
        "too few seeds to tell it from new",
        "490",
    ):
        assert part in conclusion.text


def test_no_winner_is_named_when_no_group_met_the_limit():
    write_group("cpo", [1, 2, 3], episodes=CLOSE)
    assert compare("runs").conclusions[0].text.startswith("No run was shown to meet every limit.")


def test_a_repeated_seed_or_folder_counts_once():
    shutil.copytree(write_run("runs/a"), "runs/b")
    Path("runs/loop").symlink_to(Path("runs").absolute())
    comparison = compare("runs", ["runs/a", "runs/a/config.json"])
    assert (comparison.groups[0].seeds, [run.path for run in comparison.skipped]) == ([0], ["runs/b"])


@pytest.mark.slow
@pytest.mark.parametrize("library", ["OmniSafe", "SafePO"])
def test_a_peers_logs_are_grouped_marked_and_given_no_verdict(library):
    write_peer("runs/a", library, 0)
    before_any_episode = edit("progress.csv", lambda text: text.replace("0.0,7,200.0", "nan,nan,nan"))
    before_any_episode(write_peer("runs/b", library, 1, costs=(7, 40, 30)))
    write_peer("runs/c", library, 2, costs=(1, 2))
    write_run("runs/ours")
    comparison = compare("runs", out="report")
    ours, peer = comparison.groups
    assert (peer.label, peer.seeds, peer.rank, peer.seeds_met) == (f"{library} PPOLag", [0, 1], None, {})
    assert (ours.env, ours.rank, peer.standing) == (peer.env, 1, "training log, no evaluation")
    training = peer.constraints["cost"].figures["training"]
    assert (training["final_cost"].values, training["mean_excess"].values) == ([20, 30], [30.5 / 3, 10])
    assert "unfinished, at 4,000 of 6,000" in comparison.skipped[0].reason
    assert "training log, with no evaluation" in Path("report/summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("library", ["OmniSafe", "SafePO"])
@pytest.mark.parametrize(
    ("old", "new"), [("50.5", ""), ("50.5", "#N/A"), ("50.5", "inf"), ("0.0,50.5,200.0,2000.0\n", "")]
)
def test_a_peers_log_that_lost_a_costly_row_never_reads_as_safe(library, old, new):
    edit("progress.csv", lambda text: text.replace(old, new))(write_peer("run", library))
    with pytest.raises(InputError, match=r"in row 2|skips epochs"):
        compare("run")


def edit(name, change):
    def apply(run):
        (run / name).write_text(change((run / name).read_text()))

    return apply


def unfinish(run):
    (run / "evaluation.json").unlink()
    edit("config.json", lambda text: text.replace('"steps": 3000', '"steps": 9000'))(run)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (unfinish, "unfinished, at 3,000 of 9,000 steps"),
        (lambda run: (run / "evaluation.json").unlink(), "has no evaluation.json"),
        (lambda run: (run / "config.json").unlink(), "Cannot read config.json"),
        (lambda run: (run / "progress.csv").write_bytes(b"\xff\xfe\x00"), "not UTF-8"),
        (
            edit("config.json", lambda text: text.replace('"format_version": 1', '"format_version": 7')),
            "format version 7",
        ),
        (edit("config.json", lambda text: text[:50]), "not valid JSON"),
        (edit("config.json", lambda text: text.replace('"seed": 1', '"seed": []')), "damaged at 'seed'"),
        (edit("config.json", lambda text: text.replace('"limit": 25', '"limit": 99')), "of other limits"),
        (edit("config.json", lambda text: '{"model": 1}'), "none of safe_po's"),
        (edit("evaluation.json", lambda text: text.replace("10.0", "NaN")), "evaluation.json is damaged"),
        (edit("evaluation.json", lambda text: text.replace('"met"', "null")), "evaluation.json is damaged"),
        (edit("progress.csv", lambda text: ""), "progress.csv is damaged"),
        (edit("progress.csv", lambda text: text[: text.rindex("3,3000")]), "ends at step 2,000"),
        (edit("progress.csv", lambda text: text[: text.rindex("3,3000") + 6]), "no finite 'length' in row 4"),
        (
            edit("progress.csv", lambda text: text.replace(",2000,", ',"2,000",')),
            "'2,000' in row 3 of 'steps'",
        ),
        (
            edit("progress.csv", lambda text: text.replace("2,2000", "2,500")),
            "sorted, repeated or reformatted",
        ),
        (edit("progress.csv", lambda text: f"My results\n{text}"), "more cells than its first line"),
    ],
)
def test_a_run_that_cannot_be_read_is_listed_and_the_rest_are_reported(damage, reason):
    write_group("cpo", [1, 2, 3])
    damage(Path("runs/cpo-1"))
    comparison = compare("runs")
    assert comparison.groups[0].seeds == [0, 2]
    assert [(run.path, reason in run.reason) for run in comparison.skipped] == [("runs/cpo-1", True)]
    with pytest.raises(InputError, match="no finished, readable run"):
        compare("runs/cpo-1")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: (
            text.partition("\n")[0].replace(",", ";")
            + "\n"
            + text.partition("\n")[2].replace(",", ";").replace(".", ",")
        ),
        lambda text: text.upper().replace("\n", ",\n") + ",,,\n\n",
        lambda text: text.replace("\n", ",notes\n"),
        lambda text: text.replace(",3000,", ",3.00E+03,"),
    ],
    ids=[
        "BOM and CRLF",
        "semicolons",
        "tabs",
        "decimal commas",
        "capitals and empty cells",
        "notes",
        "exponents",
    ],
)
def test_a_log_saved_by_a_spreadsheet_reads_the_same(save):
    log = write_run("run", batches=[40.5, 30.25, 10]) / "progress.csv"
    before = compare("run").to_dict()
    log.write_bytes(save(log.read_text()).encode())
    assert compare("run").to_dict() == before


@pytest.mark.slow
def test_a_run_with_no_evaluation_or_no_cost_is_reported_without_a_verdict():
    quick("runs/a", "trpo", limit=5, eval_episodes=0)
    quick("runs/b", "trpo", "Pendulum-v1", max_episode_steps=10)
    texts = [conclusion.text for conclusion in compare("runs", out="report").conclusions]
    assert ["none of its runs has a limit" in texts[0], "training logs only" in texts[1]] == [True, True]


@pytest.mark.slow
def test_the_stored_run_of_format_1_is_reported():
    (group,) = compare(Path(__file__).parents[1] / "fixtures" / "format_1", out="report").groups
    assert group.runs[0].constraints["x_velocity"].stochastic.longest_stretch is None


def test_reporting_imports_nothing_from_a_run():
    run = write_run("run", env=f"{Path('run').absolute()}/trap.py:make", network="trap:Net")
    for folder in (run, Path()):
        (folder / "trap.py").write_text("open('sprung', 'w').close()")
    safe_po.compare(run, out="report")
    assert not Path("sprung").exists()
    assert "trap" not in sys.modules
    assert json.loads(Path("report/summary.json").read_text())["groups"][0]["seeds"] == [0]


@pytest.mark.slow
def test_how_a_run_was_evaluated_never_splits_a_group():
    write_run("runs/a", seed=0, score=10)
    write_run(
        "runs/b", seed=1, score=20, eval_episodes=60, episodes=(10, 20) * 30, metric=["x"], track=["wandb"]
    )
    assert [(group.seeds, group.rank) for group in compare("runs").groups] == [([0, 1], 1)]
    (write_run("runs/c", seed=2, eval_episodes=0) / "evaluation.json").unlink()
    (group,) = compare("runs", out="report").groups
    assert (group.rank, group.standing) == (None, "undecided; 1 seed not evaluated")
    assert (group.return_["stochastic"].values, group.return_["stochastic"].mean) == ([10, 20, None], 15)


def test_each_kind_of_limit_is_its_own_comparison_of_its_own_figure():
    for name, kind in {"mean": {}, "chance": {"chance": 0.9}, "tail": {"tail": 0.3}}.items():
        write_run(f"runs/{name}", episodes=(10, 30) * 20, **kind)
    comparison = compare("runs")
    found = {cost.kind: cost.figures for group in comparison.groups for cost in group.constraints.values()}
    assert {kind: each["stochastic"]["value"].mean for kind, each in found.items()} == {
        "mean": 20,
        "chance": 0.5,
        "tail": 30,
    }
    assert found["tail"]["training"]["mean_excess"].mean == pytest.approx((35 + 20) / 3)
    assert [each.verdict for each in comparison.conclusions] == ["not met", "met", "met"]
