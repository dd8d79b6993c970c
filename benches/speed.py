"""Times optforge's command line beside JAX and PyTorch, in one run, on one pinned core.

Usage: python benches/speed.py [mlp] [shapes] [models] [candidates] [export] [threads] [mutation]

With OPTFORGE_INSTRUCTION_SET=avx2, optforge and its peers use no wider instructions.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))
# The libraries size their thread pools and select their kernels as they are imported.
os.sched_setaffinity(0, CORES[-1:])
os.environ["JAX_PLATFORMS"] = "cpu"
if os.environ.get("OPTFORGE_INSTRUCTION_SET") == "avx2":
    os.environ["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
    os.environ |= {
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
    }

import jax  # noqa: E402
import torch  # noqa: E402
from peers import TimedCall, create_optimizers, create_torch_run, prepare_jax_run  # noqa: E402
from timing import (  # noqa: E402
    ROOT,
    ROUND_COUNT,
    compare_programs,
    load_export,
    measure_minimums,
    measure_seconds,
    run_optforge,
)
from workloads import IRREGULAR_MLPS, IRREGULAR_MODELS, LANGUAGE_MODELS, MLPS, Workload, create_builtin  # noqa: E402

PROGRAMS = ["adamw", "muon", "forged", "soap", "kl_shampoo"]
TRANSCENDENTAL = str(ROOT / "benches/programs/transcendental.opt")
UNDERFLOW = str(ROOT / "benches/programs/underflow.opt")
SUITES = ["default", "funnel-10x", "funnel-100x", "quick", "full"]


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def measure_peak_flops() -> float:
    command = ["cargo", "bench", "--quiet", "--package", "optforge-kernels", "--bench", "peak"]
    return 1e9 * float(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)


def print_ratios(workloads: list[Workload], programs: list[str], directory: Path) -> None:
    """Prints the step time and the fraction of the peak with the first program, and each program's ratio."""
    peak_flops = measure_peak_flops()
    names = [f"`{Path(program).stem}`" for program in programs]
    print_header("workload", "µs per step", f"of {peak_flops / 1e9:.0f} GFLOP/s", *names)
    for workload in workloads:
        times = compare_programs(programs, workload, directory)
        seconds = times[0].optforge
        has_flop_count = workload.get_model()[0] in ("Mlp", "Transformer")
        print_row(
            workload.label,
            f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}",
            f"{workload.count_flops() / seconds / peak_flops:.0%}" if has_flop_count else "",
            *(f"{pair.xla / pair.optforge:.2f}x" for pair in times),
        )


def benchmark_mlp(directory: Path) -> None:
    workloads = [workload._replace(label=f"{name}: {workload.label}") for name, workload in MLPS.items()]
    print_ratios(workloads, [*PROGRAMS, "shampoo", TRANSCENDENTAL, UNDERFLOW], directory)


def benchmark_shapes(directory: Path) -> None:
    programs = ["adamw", "muon", "soap", "shampoo", UNDERFLOW]
    print_ratios(IRREGULAR_MLPS + IRREGULAR_MODELS, programs, directory)


def benchmark_models(directory: Path) -> None:
    """The transformers and CNNs of the built-in suites, and larger language models."""
    suites = {suite["name"]: suite["tasks"] for suite in run_optforge("list")["suites"]}
    workloads = [
        create_builtin(f"{label}, `{name}`", task)
        for kind, label in [("Cnn", "CNN"), ("Transformer", "transformer")]
        for name in SUITES
        for task in suites[name]
        if kind in task["model"]
    ]
    print_ratios(workloads + LANGUAGE_MODELS, PROGRAMS, directory)


def benchmark_candidates(directory: Path) -> None:
    """Whole training runs of a new program, which JAX has to compile."""
    exported = load_export("adamw", "optax", directory)["forged"]
    print_header("workload", "ms per training run", "JAX", "PyTorch", "ratio")
    for name, workload in MLPS.items():
        optimizer = create_optimizers("adamw", exported, workload)[0]
        step_seconds = compare_programs(["adamw"], workload, directory)[0].optforge
        seconds = step_seconds * workload.task["steps"]
        cold_run = partial(compile_and_run, prepare_jax_run(workload, optimizer))
        peers = measure_minimums([cold_run, create_torch_run(workload)])
        print_row(name, *(f"{time * 1e3:.1f}" for time in [seconds, *peers]), f"{min(peers) / seconds:.1f}x")


def compile_and_run(create_run: Callable[[], TimedCall]) -> None:
    create_run()()


def benchmark_export(directory: Path) -> None:
    """The exported `adamw` against PyTorch's AdamW, on few and many, small and large tensors."""
    exported = load_export("adamw", "torch", directory)["Forged"]
    for count, side in [(4, 32), (200, 32), (12, 256), (24, 1024)]:
        tensors = [torch.randn(side, side) for _ in range(count)]
        for tensor in tensors:
            tensor.grad = torch.randn_like(tensor)
        optforge_time, reference = measure_minimums(
            [exported(tensors).step, torch.optim.AdamW(tensors, foreach=True).step]
        )
        print(
            f"export, {count} tensors of {side}x{side}: {optforge_time * 1e3:.2f} ms, "
            f"{optforge_time / reference:.2f}x AdamW's"
        )


def benchmark_threads(directory: Path) -> None:
    """The same search, from an empty cache, on one core and on two."""

    def time_search(count: int) -> float:
        os.sched_setaffinity(0, CORES[-count:])
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            os.environ["OPTFORGE_CACHE"] = scratch
            options = ["--programs", 3000, "--threads", count, "--out", f"{scratch}/run"]
            return measure_seconds(lambda: run_optforge("search", *options))

    ratios = [time_search(1) / time_search(2) for _ in range(3)]
    os.sched_setaffinity(0, CORES[-1:])
    print(f"two threads: {statistics.median(ratios):.2f}x one")


def benchmark_mutation(_: Path) -> None:
    subprocess.run(["cargo", "bench", "--quiet", "--bench", "mutation"], cwd=ROOT, check=True)


def main() -> None:
    benchmarks = {
        "mlp": benchmark_mlp,
        "shapes": benchmark_shapes,
        "models": benchmark_models,
        "candidates": benchmark_candidates,
        "export": benchmark_export,
        "threads": benchmark_threads,
        "mutation": benchmark_mutation,
    }
    if not set(sys.argv[1:]) <= set(benchmarks):
        sys.exit(__doc__)
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    print(f"JAX {jax.__version__}, PyTorch {torch.__version__}, the fastest of {ROUND_COUNT} rounds")
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory))


if __name__ == "__main__":
    main()
