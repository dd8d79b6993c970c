"""Times one step of exported optimizers beside their peers, on the tensors of GPT-2 with 124M parameters.

Usage: python benches/exported_step.py [--device cuda] [--blocks 12] [--repetitions 3]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import optforge
import torch
from pytorch_optimizer import SOAP

WIDTH, VOCABULARY_SIZE, CONTEXT_LENGTH = 768, 50257, 1024
#: The default number of steps between two refreshes of the peer's bases.
SOAP_PERIOD = 10
CUDA_WARMUP_STEP_COUNT = 3

OptimizerFactory = Callable[[list[Any], list[Any]], list[Any]]


def create_tensors(block_count: int, device: str) -> list[list[Any]]:
    """Returns the hidden matrices, and all other tensors."""
    matrices = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)] * block_count
    vectors = [(rows,) for rows, _ in matrices] + [(WIDTH,)] * (4 * block_count + 2)
    others = [(VOCABULARY_SIZE, WIDTH), (CONTEXT_LENGTH, WIDTH), *vectors]
    return [
        [torch.nn.Parameter(0.02 * torch.randn(shape, device=device)) for shape in shapes]
        for shapes in (matrices, others)
    ]


def create_exported(program: str, matrices: list[Any], others: list[Any], **options: Any) -> list[Any]:
    groups = [{"params": matrices, "matrix": True}, {"params": others, "matrix": False}]
    return [optforge.Program(program).to_torch()(groups, **options)]


def create_adamw(matrices: list[Any], others: list[Any], **options: Any) -> list[Any]:
    return [torch.optim.AdamW(matrices + others, **options)]


def create_muon(matrices: list[Any], others: list[Any]) -> list[Any]:
    return [torch.optim.Muon(matrices), *create_adamw([], others, fused=True)]


def create_soap(matrices: list[Any], others: list[Any], period: int) -> list[Any]:
    return [SOAP(matrices, precondition_frequency=period), *create_adamw([], others, fused=True)]


def create_periodic_soap() -> str:
    """Returns the built-in `soap`, with its bases refreshed as rarely as the peer's are by default."""
    source = optforge.Program("soap").source
    for side in ("left", "right"):
        call = f"refine_basis({side}_basis, {side})"
        source = source.replace(call, f"if_every({SOAP_PERIOD}, {call}, {side}_basis)")
    return source


class TimedOptimizer:
    """An optimizer with tensors of its own, and the measurements of its steps."""

    def __init__(self, factory: OptimizerFactory, block_count: int, device: str, is_compiled: bool) -> None:
        matrices, others = create_tensors(block_count, device)
        self.device = device
        self.tensors = matrices + others
        steps = [optimizer.step for optimizer in factory(matrices, others)]
        self.steps = [torch.compile(step) for step in steps] if is_compiled else steps
        #: On CUDA, the last timing's temporaries as a fraction of the parameters' size.
        self.temporary_fraction = torch.nan

    def time_steps(self, count: int) -> float:
        """Returns the mean seconds of `count` steps."""
        for tensor in self.tensors:
            tensor.grad = torch.randn_like(tensor)
        backend = torch.get_device_module(self.device)
        backend.synchronize()
        if self.device != "cpu":
            torch.cuda.reset_peak_memory_stats()
        start_time = time.perf_counter()
        for step in self.steps * count:
            step()
        backend.synchronize()
        seconds = (time.perf_counter() - start_time) / count
        if self.device != "cpu":
            temporary_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
            self.temporary_fraction = temporary_bytes / sum(tensor.nbytes for tensor in self.tensors)
        return seconds


def time_alternately(optimizers: list[TimedOptimizer], step_count: int, repetition_count: int) -> list[float]:
    """Returns each optimizer's median seconds. They alternate, so that a drift in speed affects all alike."""
    for optimizer in optimizers:
        optimizer.time_steps(1 if optimizer.device == "cpu" else CUDA_WARMUP_STEP_COUNT)
    timings = [
        [optimizer.time_steps(step_count) for optimizer in optimizers] for _ in range(repetition_count)
    ]
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--blocks", type=int, default=12)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("names", nargs="*", help="the cases to run; by default all")
    arguments = parser.parse_args()
    # Without bfloat16 instructions, a step of torch.optim.Muon takes a CPU minutes.
    muon_step_count = 1 if arguments.device == "cpu" else 10
    exported_muon = partial(create_exported, "muon")
    cases: dict[str, tuple[OptimizerFactory, OptimizerFactory, int]] = {
        "muon": (exported_muon, create_muon, muon_step_count),
        "muon-float32": (
            partial(exported_muon, orthogonalize_dtype=torch.float32),
            create_muon,
            muon_step_count,
        ),
        "muon-compiled": (exported_muon, create_muon, muon_step_count),
        "soap": (partial(create_exported, "soap"), partial(create_soap, period=1), 1),
        "soap-periodic": (
            partial(create_exported, create_periodic_soap()),
            partial(create_soap, period=SOAP_PERIOD),
            SOAP_PERIOD,
        ),
    }
    print(f"PyTorch {torch.__version__} on {arguments.device}, {arguments.blocks} blocks")
    print("| case | exported, ms | peer, ms | ratio | temporaries | the peer's |\n|---|---|---|---|---|---|")
    for name in arguments.names or cases:
        exported, peer, step_count = cases[name]
        sizes = (arguments.blocks, arguments.device)
        optimizers = [
            TimedOptimizer(exported, *sizes, is_compiled=name.endswith("compiled")),
            TimedOptimizer(peer, *sizes, is_compiled=False),
        ]
        seconds, peer_seconds = time_alternately(optimizers, step_count, arguments.repetitions)
        times = f"{1e3 * seconds:.1f} | {1e3 * peer_seconds:.1f} | {seconds / peer_seconds:.2f}"
        fractions = " | ".join(f"{optimizer.temporary_fraction:.2f}" for optimizer in optimizers)
        print(f"| {name} | {times} | {fractions} |", flush=True)


if __name__ == "__main__":
    main()
