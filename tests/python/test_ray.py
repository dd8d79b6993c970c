"""A real Ray cluster on loopback: a head that trains nothing, and two worker nodes."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import local_ray
import numpy as np
import optforge
import pytest
import ray
from optforge.ray import Cluster
from ray.cluster_utils import Cluster as LocalCluster

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "cluster.py"
NODE_OPTIONS = {"node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}
# The GPUs are logical: Ray schedules them, and nothing uses them.
WORKER_OPTIONS = {"num_cpus": 1, "num_gpus": 1, **NODE_OPTIONS}


# Every Python process of the cluster runs this at its start.
NETWORK_GUARD = """
import os, sys

def refuse_other_addresses(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "", "localhost", "127.0.0.1", "::1"):
        with open(os.path.join(os.path.dirname(__file__), "refused.txt"), "a") as log:
            print(event, host, sys.argv[0], file=log)
        raise OSError(f"the tests may not contact {host}")

sys.addaudithook(refuse_other_addresses)
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    guard_directory = tmp_path_factory.mktemp("guard")
    (guard_directory / "sitecustomize.py").write_text(NETWORK_GUARD)
    (guard_directory / "refused.txt").touch()
    with pytest.MonkeyPatch.context() as patch, local_ray.omit_api_server():
        patch.setenv("PYTHONPATH", str(guard_directory), prepend=os.pathsep)
        nodes = LocalCluster(
            initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **NODE_OPTIONS}
        )
        for _ in range(2):
            nodes.add_node(**WORKER_OPTIONS)
        yield nodes
    ray.shutdown()
    nodes.shutdown()
    assert (guard_directory / "refused.txt").read_text() == ""


def query_rows(run, query, name="run.sqlite"):
    with closing(sqlite3.connect(Path(run) / name)) as connection:
        return connection.execute(query).fetchall()


def test_cluster_example_survives_the_loss_of_a_worker_and_of_the_driver(nodes, monkeypatch):
    local = optforge.search(programs=900)
    tuning_job_count = min(query_rows(local, "SELECT count(*) FROM jobs")[0][0], 2 * 48 * 2 * 6)
    monkeypatch.setenv("RAY_ADDRESS", nodes.address)
    monkeypatch.setenv("OPTFORGE_CACHE", "another-cache")
    command = [sys.executable, EXAMPLE_PATH, "run", "900"]

    def wait_until_job_count(driver, search_job_count):
        count_query = "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM programs)"
        while (
            not Path("run/run.sqlite").exists()
            or query_rows("run", count_query)[0][0] < tuning_job_count + search_job_count
        ):
            assert driver.poll() is None
            time.sleep(0.05)

    with subprocess.Popen(command) as driver:
        wait_until_job_count(driver, 60)
        nodes.remove_node(next(iter(nodes.worker_nodes)), allow_graceful=False)
        wait_until_job_count(driver, 400)
        driver.kill()
    assert query_rows("run", "SELECT count(*) FROM programs") < query_rows(
        local, "SELECT count(*) FROM programs"
    )
    nodes.add_node(**WORKER_OPTIONS)
    subprocess.run(command, check=True)
    assert optforge.Run("run").results == local.results
    assert query_rows("run", "SELECT * FROM programs") == query_rows(local, "SELECT * FROM programs")


def test_every_stage_runs_on_data_that_only_the_driver_has(nodes, monkeypatch):
    x = np.random.default_rng(0).normal(size=(600, 3))
    options = {"data": (x, x[:, 0] * x[:, 1]), "hidden": [4], "batch": 8, "steps": 10, "programs": 100}
    cluster = Cluster(nodes.address)
    sent_sizes = []
    put = ray.put
    monkeypatch.setattr(ray, "put", lambda value: sent_sizes.append(len(value)) or put(value))
    distributed = optforge.discover(cluster=cluster, **options).results
    monkeypatch.setenv("OPTFORGE_CACHE", "another-cache")
    local = optforge.discover(**options).results
    assert len(sent_sizes) == 1 and all(
        distributed[stage] == local[stage] for stage in ("search", "funnel", "best")
    )
    assert distributed["validation"]["comparisons"] == local["validation"]["comparisons"]


def test_cluster_shares_the_baseline_cache(nodes):
    options = {"suite": "tiny", "baselines": ["adamw"], "trials": 2, "seeds": 2, "precision": 0.5}
    expected = optforge.validate("adamw", cluster=Cluster(nodes.address), **options)
    job_count = query_rows("cache", "SELECT count(*) FROM jobs", "baselines.sqlite")[0][0]
    assert optforge.validate("adamw", **options).results[0].loss == expected.results[0].loss
    assert query_rows("cache", "SELECT count(*) FROM jobs", "baselines.sqlite") == [(job_count,)] != [(0,)]


@pytest.mark.parametrize("gpus_per_job", [0, 1])
def test_evaluator_runs_on_workers_and_a_dead_workers_trial_is_repeated(nodes, tmp_path, gpus_per_job):
    def compute_loss(trial):
        (tmp_path / f"process-{os.getpid()}").write_text(str(len(ray.get_gpu_ids())))
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return 1 + trial.seed % 7
        os._exit(1)

    cluster = Cluster(nodes.address, gpus_per_job=gpus_per_job)
    result = optforge.evaluate("sgd", evaluator=compute_loss, seeds=8, cluster=cluster)
    assert (
        result.fitness
        == optforge.evaluate("sgd", evaluator=lambda trial: 1 + trial.seed % 7, seeds=8).fitness
    )
    paths = list(tmp_path.glob("process-*"))
    assert not result.failures and len(paths) >= 2 and tmp_path / f"process-{os.getpid()}" not in paths
    assert {path.read_text() for path in paths} == {str(gpus_per_job)}


def test_evaluator_that_always_fails_on_workers_is_an_error(nodes, monkeypatch):
    cluster = Cluster(nodes.address, gpus_per_job=0)
    with pytest.raises(optforge.EvaluatorError, match="ZeroDivisionError"):
        optforge.evaluate("sgd", evaluator=lambda trial: 1 / 0, seeds=1, cluster=cluster)
    monkeypatch.setattr(optforge._ray_jobs, "MAX_ATTEMPT_COUNT", 2)
    with pytest.raises(RuntimeError, match="task `lambda`: a job failed on 2 worker"):
        optforge.evaluate("sgd", evaluator=lambda trial: os._exit(1), seeds=1, cluster=cluster)


def test_evaluator_stays_on_the_driver_by_default(nodes):
    process_ids = []
    optforge.evaluate(
        "sgd", evaluator=lambda trial: process_ids.append(os.getpid()) or 1, cluster=Cluster(nodes.address)
    )
    assert set(process_ids) == {os.getpid()}


def test_torch_back_end_gives_the_local_result_on_gpu_workers(nodes):
    options = {"suite": "tiny", "backend": "torch", "device": "cpu", "seeds": 2}
    distributed = optforge.evaluate("muon", cluster=Cluster(nodes.address, gpus_per_job=1), **options)
    assert distributed == optforge.evaluate("muon", threads=1, **options)
    for value, expected in [(3, "no node has more than 1 GPU"), (1.5, "a fraction"), (-1, "a fraction")]:
        with pytest.raises(ValueError, match=expected):
            Cluster(gpus_per_job=value)


def test_every_node_is_on_loopback(nodes):
    Cluster(nodes.address)
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
