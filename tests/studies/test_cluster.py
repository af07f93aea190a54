"""Every scheduler and worker here is started by the test, on loopback."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster

import gatecrash
from gatecrash import InputError
from gatecrash.data.named import NAMED
from gatecrash.studies import cluster, runner
from gatecrash.studies.graphs import load_graph
from gatecrash.studies.runner import run_study
from gatecrash.studies.spec import GraphSpec, Study

MODELS = [{"kind": kind, "hidden": 8, "epochs": 20} for kind in ("gcn", "gat")]
AUDITS = {
    "name": "audits",
    "graphs": ["demo"],
    "models": MODELS,
    "surrogates": MODELS[:1],
    "attacks": [{"attack": attack, "steps": 20} for attack in ("pgd", "r-nia")],
    "budgets": [{"nodes": 8, "edges": 30, "features": "box"}],
}
FLIPS = {
    "name": "flips",
    "task": "flip",
    "graphs": ["demo"],
    "models": MODELS[:1],
    "attacks": [{"attack": "g-faker", "steps": 2}],
    "budgets": [{"nodes": 1, "edges": 3, "features": "zero"}],
    "pairs": 3,
    "seeds": [0],
}
STUDY = Study.model_validate({"grid": [AUDITS, FLIPS]})


@pytest.fixture(autouse=True)
def small_demo(graph, monkeypatch):
    monkeypatch.setitem(NAMED, "demo", lambda: graph)


@pytest.fixture
def two_workers(tmp_path):
    """A client of a real scheduler, and the processes of its workers by name."""
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": cluster.NO_DASHBOARD}
    # By default, all would keep calling a dead worker for half a minute.
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
    with impatient, LocalCluster(n_workers=0, **settings) as local, Client(local, set_as_default=False) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--host=127.0.0.1"]
        command += ["--no-nanny", "--nthreads=2", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        environment = os.environ | {"PYTHONPATH": str(Path(gatecrash.__file__).parents[1]), "OMP_NUM_THREADS": "2"}
        environment["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "3s"
        workers = {name: subprocess.Popen([*command, f"--name={name}"], cwd=tmp_path, env=environment) for name in "ab"}
        try:
            client.wait_for_workers(2, timeout=120)
            yield client, workers
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def untimed(outcomes):
    return [(o.cell, {name: value for name, value in o.figures.items() if "seconds" not in name}) for o in outcomes]


def test_a_study_that_loses_a_worker_gives_the_serial_results(two_workers, monkeypatch, tmp_path):
    client, workers = two_workers
    serial = run_study(STUDY, tmp_path / "serial")
    # Some models are stored already, and have to reach the workers from here.
    run_study(Study.model_validate({"grid": [AUDITS | {"attacks": ["random"], "seeds": [1]}]}), tmp_path / "out")
    killed, write = [], cluster.write_atomically

    def kill_a_busy_worker(path, content):
        write(path, content)
        busy = [address for address, tasks in client.processing().items() if tasks]
        if busy and not killed:
            killed.append(client.scheduler_info()["workers"][busy[0]]["name"])
            workers[killed[0]].kill()

    monkeypatch.setattr(cluster, "write_atomically", kill_a_busy_worker)
    monkeypatch.setattr(runner, "run_batch", lambda *_: pytest.fail("A cell ran outside the cluster."))
    assert untimed(run_study(STUDY, tmp_path / "out", scheduler=client.scheduler.address)) == untimed(serial)
    assert workers[killed[0]].wait() != 0
    here, there = ({p.name: p.read_bytes() for p in (tmp_path / out / "models").iterdir()} for out in ("serial", "out"))
    assert here == there
    assert len(here) == 9


def test_a_local_cluster_listens_on_loopback_alone():
    me = psutil.Process()
    before = me.children(recursive=True)
    with cluster._connected(1, None):
        processes = [me, *(child for child in me.children(recursive=True) if child not in before)]
        hosts = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}


def test_a_store_travels_as_its_path(graph, tmp_path):
    gatecrash.convert(graph, tmp_path / "store")
    sent = pickle.dumps(load_graph(GraphSpec(source=str(tmp_path / "store"))))
    assert len(sent) < graph.x.numel() / 10
    assert pickle.loads(sent).x.equal(graph.x)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"Cannot reach a Dask scheduler at 'tcp://127\.0\.0\.1"):
            run_study(STUDY, tmp_path, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"workers": 0}, "workers must be"),
        ({"threads": 0}, "threads must be"),
        ({"scheduler": " "}, "needs an address"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "Choose between"),
        ({"workers": 2}, r"pip install 'gatecrash\[cluster\]'"),
    ],
)
def test_bad_options_and_a_missing_extra_are_named(options, why, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=why):
        run_study(STUDY, tmp_path, **options)
