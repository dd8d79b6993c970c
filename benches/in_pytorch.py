"""Checks exported optimizers in plain PyTorch, on a task that optforge does not contain.

The model is a byte-level transformer with GELU and PyTorch's own layers, and the text is Python's standard
library. All optimizers get the same tuning on validation text, and are scored on other seeds and test text.

Usage: optforge export forged2 --to torch > forged2.py && python benches/in_pytorch.py forged2.py muon soap
"""

import argparse
import math
import runpy
import statistics
import sys
import sysconfig
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pytorch_optimizer import SOAP
from torch import nn
from torch.overrides import TorchFunctionMode

WIDTH = 64
BLOCK_COUNT = 2
CONTEXT_LENGTH = 64
BATCH_SIZE = 8
STEP_COUNT = 500
WARMUP_STEP_COUNT = 30
SEEDS = (1, 2, 3)
#: The hyperparameters in the order of their line searches, with the factor of one move.
LINE_SEARCHES = [("lr", 2), ("other_factor", 3), ("momentum_rate", 2), ("weight_decay", 3), ("lr", 1.4)]


def load_windows() -> Any:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = torch.frombuffer(bytearray(b"".join(file.read_bytes() for file in files)), dtype=torch.uint8)
    rows = (
        text[: len(text) - len(text) % (CONTEXT_LENGTH + 1)]
        .long()
        .clamp(max=127)
        .view(-1, CONTEXT_LENGTH + 1)
    )
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]


TEST, VALIDATION, TRAIN = load_windows().tensor_split([512, 1024])


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(128, WIDTH)
        self.positions = nn.Embedding(CONTEXT_LENGTH, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(BLOCK_COUNT)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 128))

    def forward(self, rows: Any) -> Any:
        x = self.tokens(rows[:, :-1]) + self.positions.weight
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT_LENGTH)
        for block in self.blocks:
            x = block(x, mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), rows[:, 1:].flatten())


class Hyperparameters(NamedTuple):
    lr: float = 0.01
    weight_decay: float = 0.1
    #: One minus the momentum.
    momentum_rate: float = 0.15
    #: The factor on `lr` for tensors other than the hidden matrices.
    other_factor: float = 1.0


class WidenedProducts(TorchFunctionMode):
    """Computes products of bfloat16 matrices in float32, and rounds the result as a bfloat16 kernel does.

    Without it, `torch.optim.Muon` takes most of the time on a CPU that has no bfloat16 instructions.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("matmul", "addmm") and args[0].dtype == torch.bfloat16:
            return func(*(tensor.float() for tensor in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})


class Muon(torch.optim.Muon):
    def step(self, closure: Any = None) -> Any:
        with WidenedProducts():
            return super().step(closure)


#: It takes the model, the group of hidden matrices and the group of other tensors.
OptimizerFactory = Callable[[nn.Module, list[Any], Hyperparameters], list[Any]]


def create_adamw(model: nn.Module, groups: list[Any], setting: Hyperparameters) -> list[Any]:
    return [torch.optim.AdamW(groups, betas=(1 - setting.momentum_rate, 0.99))]


def create_muon(model: nn.Module, groups: list[Any], setting: Hyperparameters) -> list[Any]:
    muon = Muon(groups[:1], momentum=1 - setting.momentum_rate, adjust_lr_fn="match_rms_adamw")
    return [muon, *create_adamw(model, groups[1:], setting)]


def create_soap(model: nn.Module, groups: list[Any], setting: Hyperparameters) -> list[Any]:
    """It refreshes its bases in every step, which is stronger than its default of every tenth."""
    return [SOAP(groups, betas=(1 - setting.momentum_rate, 0.99), precondition_frequency=1)]


def create_exported(path: str, model: nn.Module, groups: list[Any], setting: Hyperparameters) -> list[Any]:
    return [runpy.run_path(path)["Forged"](groups, module=model, momentum_rate=setting.momentum_rate)]


PEERS: dict[str, OptimizerFactory] = {"adamw": create_adamw, "muon": create_muon, "soap": create_soap}
#: The exports' directions have entries of about 1, and the peers' of about 0.3.
EXPORT_START = Hyperparameters(lr=0.003, weight_decay=0.3)


def compute_schedule(step: int) -> float:
    return min((step + 1) / WARMUP_STEP_COUNT, (STEP_COUNT - step) / (STEP_COUNT - WARMUP_STEP_COUNT))


@cache
def train_model(factory: OptimizerFactory, seed: int, setting: Hyperparameters) -> float:
    """Returns the loss on validation text for seed 0, and on test text for other seeds."""
    if setting.momentum_rate > 1:
        return math.inf
    torch.manual_seed(seed)
    model = Model()
    matrices = [tensor for tensor in model.blocks.parameters() if tensor.ndim == 2]
    others = [tensor for tensor in model.parameters() if all(tensor is not matrix for matrix in matrices)]
    groups = [
        {"params": tensors, "lr": setting.lr * factor, "weight_decay": setting.weight_decay / factor}
        for tensors, factor in [(matrices, 1), (others, setting.other_factor)]
    ]
    optimizers = factory(model, groups, setting)
    schedulers = [torch.optim.lr_scheduler.LambdaLR(optimizer, compute_schedule) for optimizer in optimizers]
    for rows in TRAIN[torch.randperm(len(TRAIN))[: STEP_COUNT * BATCH_SIZE]].split(BATCH_SIZE):
        model.zero_grad()
        model(rows).backward()
        for stepper in optimizers + schedulers:
            stepper.step()
    with torch.no_grad():
        loss = float(model(TEST if seed else VALIDATION).nan_to_num(torch.inf))
    print(f"seed {seed}, {setting}: {loss:.4f}", file=sys.stderr)
    return loss


def tune_hyperparameters(factory: OptimizerFactory, best: Hyperparameters) -> Hyperparameters:
    """Moves each hyperparameter up, or else down, for as long as the validation loss falls."""
    compute_loss = partial(train_model, factory, 0)
    for name, factor in LINE_SEARCHES:
        start = best
        for move in (factor, 1 / factor):
            while True:
                moved = best._replace(**{name: getattr(best, name) * move})
                if compute_loss(moved) >= compute_loss(best):
                    break
                best = moved
            if best != start:
                break
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help=f"{', '.join(PEERS)}, or an export with a `momentum_rate`")
    print(f"{sum(tensor.numel() for tensor in Model().parameters())} parameters; PyTorch {torch.__version__}")
    for name in parser.parse_args().names:
        factory = PEERS.get(name) or partial(create_exported, name)
        setting = tune_hyperparameters(factory, Hyperparameters() if name in PEERS else EXPORT_START)
        losses = [train_model(factory, seed, setting) for seed in SEEDS]
        summary = f"{statistics.mean(losses):.4f} ± {statistics.stdev(losses):.4f}"
        print(f"| {name} | {setting} | {summary} |", flush=True)


if __name__ == "__main__":
    main()
