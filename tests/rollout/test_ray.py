"""Against a real cluster of two nodes, in a network namespace that has only loopback.

The nodes see an empty folder where the user's project is, so whatever they use must have travelled.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

import toys
from benchmarks.outcome import outcome
from helpers import SAFE_PO, wait_until
from safe_po import InputError, sweep, train
from safe_po.rollout import ray_bundle as bundle
from safe_po.rollout.ray_bundle import Bundle

HEAD, CLIENT = "127.0.0.2:6379", "ray://127.0.0.2:10001"
RAY = str(Path(sys.executable).with_name("ray"))
PROJECT = {
    "parts/toys.py": Path(toys.__file__).read_text(),
    "parts/horizon.txt": "10",
    "parts/task.py": """
import os, time
from pathlib import Path
from toys import Reach

class Gated(Reach):
    steps = 0

    def step(self, action):
        # A process on a node with a gate waits at it, so that the test can kill the node midway.
        Gated.steps += 1
        if Gated.steps == 1500 and "GATE" in os.environ:
            Path(os.environ["GATE"]).touch()
            time.sleep(600)
        time.sleep(0.002 * ("GATE" in os.environ))
        return super().step(action)

def make():
    return Gated(horizon=int((Path(__file__).parent / "horizon.txt").read_text()))
""",
    "costs.py": "def push(step):\n    return float(step.action[0] > 0)\n",
}
FLAGS = [
    *("--algo", "cpo", "--env", "parts/task.py:make", "--cost", "costs:push", "--limit", "cost=5"),
    *("--limit", "push=6", "--steps", "4000", "--batch-size", "400", "--eval-episodes", "8"),
]


class Cluster:
    def __init__(self, scratch):
        self.scratch, self.project, self._nodes = scratch, scratch / "project", []
        for name, text in PROJECT.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)
        # Even with usage statistics off, the head asks cloud metadata addresses unless this file exists.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        self._environment = os.environ | {
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "RAY_USAGE_STATS_ENABLED": "0",
            "GRPC_ENABLE_FORK_SUPPORT": "0",  # or the server that Ray forks for a client sometimes dies
        }
        self._environment |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "0"}
        holder = [
            "unshare",
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            "ip link set lo up && echo up && exec cat",
        ]
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"up\n"

    def start(self, *command, env=None, **options):
        inside = ["nsenter", f"--target={self._holder.pid}", "--user", "--net", "--preserve-credentials"]
        options = {"cwd": self.project, "text": True, "env": self._environment | (env or {})} | options
        return subprocess.Popen([*inside, *command], **options)

    def run(self, *command, meanwhile=lambda process: None):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            meanwhile(process)
            printed = process.communicate(timeout=400)
        finally:
            process.kill()
        assert process.returncode == 0, printed
        assert "Traceback" not in printed[1]
        return printed

    def add_node(self, *flags, env=None):
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.project]
        own = ["--block", "--num-cpus=1", "--object-store-memory=100000000", "--disable-usage-stats"]
        address = f"--node-ip-address=127.0.0.{2 + len(self._nodes)}"
        log = self.scratch / f"node{len(self._nodes)}.log"
        with log.open("w") as file:
            node = self.start(
                *hide, RAY, "start", *own, address, *flags, env=env, cwd="/", stdout=file, stderr=file
            )
        self._nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node

    def add_doomed_node(self):
        """Returns what kills it, once work is well under way there."""
        gate = self.scratch / f"gate{len(self._nodes)}"
        node = self.add_node(f"--address={HEAD}", env={"GATE": str(gate)})

        def doom(process):
            wait_until(lambda: gate.exists() or process.poll() is not None, 300)
            kill(node)

        return doom

    def close(self):
        for process in (*self._nodes, self._holder):
            kill(process)


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()


@pytest.fixture(scope="module")
def cluster():
    can_isolate = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not can_isolate or subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        pytest.skip("needs Linux's user and network namespaces, and iproute2")
    with TemporaryDirectory(prefix="ray") as scratch:  # a short path, since Ray's sockets lie under it
        started = Cluster(Path(scratch))
        try:
            links, _ = started.run("ip", "-json", "link")
            assert {link["ifname"] for link in json.loads(links) if "UP" in link["flags"]} == {"lo"}
            started.run(RAY, "get-auth-token", "--generate")  # into the scratch home, which all here share
            started.add_node("--head", "--include-dashboard=false", "--ray-client-server-port=10001")
            yield started
        finally:
            started.close()


@pytest.mark.slow
def test_a_sweep_that_loses_a_node_gives_the_local_results(cluster):
    command = [*SAFE_PO, "sweep", *FLAGS, "--seeds", "0", "1"]
    _, told = cluster.run(*command, "--out", "remote", "--ray", HEAD, meanwhile=cluster.add_doomed_node())
    assert "was lost with its node" in told
    cluster.run(*command, "--out", "local")
    local, remote = (sorted((cluster.project / name).glob("*/seed*")) for name in ("local", "remote"))
    assert len(local) == 2
    assert list(map(outcome, remote)) == list(map(outcome, local))
    stored = [json.loads((runs[0] / "config.json").read_text()) | {"workers": 0} for runs in (local, remote)]
    assert stored[0] == stored[1]
    assert (cluster.project / "remote/report/index.html").exists()
    cluster.run(*SAFE_PO, "resume", remote[0], "--steps", "4400")


@pytest.mark.slow
def test_a_run_that_loses_a_workers_node_gives_the_local_result_through_ray_client(cluster):
    command = [*SAFE_PO, "train", *FLAGS]
    _, told = cluster.run(*command, "--out", "spread", "--ray", CLIENT, meanwhile=cluster.add_doomed_node())
    assert "worker was lost" in told
    cluster.run(*command, "--out", "here", "--workers", "1")
    assert outcome(cluster.project / "spread") == outcome(cluster.project / "here")


def test_an_address_where_nothing_answers_is_refused_at_once():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        for call in (train, sweep):
            with pytest.raises(InputError, match="No Ray cluster answers"):
                call("cpo", toys.HOPPER, ray=address, out="out")
    assert not Path("out").exists()


def test_ray_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="pip install"):
        train("cpo", toys.HOPPER, ray="auto")


def test_only_the_users_own_visible_files_travel_up_to_a_limit(monkeypatch):
    names = ["code/cost.py", "code/meshes/leg.stl", "robot/robot.xml"]
    left = ["code/.env", "code/.git/x", "code/venv/pyvenv.cfg", "code/runs/a/progress.csv", "other/x.py"]
    for path in map(Path, names + left):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("12345")
    code = [
        "code/cost.py:f",
        "numpy.linalg:norm",
        "info:cost",
        toys.HOPPER,
        "safety_gymnasium:X-v0",
        json.loads,
    ]
    assert set(Bundle.of(code, ["robot/robot.xml", "text", 3]).contents) == {
        Path(name).resolve() for name in names
    }
    monkeypatch.setattr(bundle, "MAX_BYTES", 9)
    with pytest.raises(InputError, match="folder of its own"):
        Bundle.of(code, [])
