import importlib.util
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import local_ray  # noqa: F401 (it must be imported before any test imports Ray)
import pytest

BUILD_DIRECTORY = (
    Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target")).absolute() / "release"
)
os.environ["JAX_PLATFORMS"] = "cpu"
# Compilation dominates the tests of JAX. This keeps XLA's own rewrites, and skips those of LLVM.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
os.environ["HF_HUB_OFFLINE"] = "1"
# The tensors are tiny, so more threads would only add synchronization.
os.environ["OMP_NUM_THREADS"] = "1"
# A shell's background job starts with SIGINT ignored, so the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Each test works in an empty directory, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPTFORGE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def run_json(tmp_path_factory):
    """Runs a program that `cargo test` has built, and parses what it prints."""
    environment = os.environ | {"OPTFORGE_CACHE": str(tmp_path_factory.mktemp("cache"))}

    def run(program, *arguments):
        process = subprocess.run(
            [BUILD_DIRECTORY / program, *arguments], check=True, stdout=subprocess.PIPE, env=environment
        )
        return json.loads(process.stdout)

    return run


@pytest.fixture
def argument(tmp_path):
    """A PROGRAM argument for a built-in's name, a whole source, or the lines of a body."""

    def create_argument(program):
        if program.isidentifier():
            return program
        if not program.startswith("def"):
            program = f"def train(w, g, v1, v2, lr):\n{program}\nreturn update, v1, v2"
        path = tmp_path / "program.opt"
        path.write_text(program, encoding="utf-8")
        return path

    return create_argument


@pytest.fixture
def export(run_json, argument, tmp_path, monkeypatch):
    """Exports a program, imports the file, and returns the optimizer in it."""

    def import_export(program, target):
        path = tmp_path / f"exported_{uuid.uuid4().hex}.py"
        result = run_json(
            "optforge", "export", argument(program), "--to", target, "--name", "Exported", "--json"
        )
        path.write_text(result["source"], encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        return module.Exported

    return import_export
