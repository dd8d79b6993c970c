"""Distributed training gives the result of one process, or the export refuses it."""

import subprocess
import sys
from pathlib import Path

from sample_programs import EXTRAPOLATED
from torch_training import CLIPPED

OTHER_PROGRAMS = [
    "soap",
    "shampoo",
    "adafactor",
    "prodigy",
    # A sum over all tensors spans a rule that gathers its matrices and one that keeps its shards.
    "v1 = v1 + g; x = if_matrix(orthogonalize(v1), v1); update = 0.1 * x / global_norm(x) * cosine_sim(g, w)",
]


def test_two_ranks_match_one_process_or_are_refused(export, tmp_path):
    paths = [
        sys.modules[export(name, "torch").__module__].__file__
        for name in ("adamw", "muon", CLIPPED, EXTRAPOLATED, *OTHER_PROGRAMS)
    ]
    command = [sys.executable, Path(__file__).with_name("two_ranks.py"), tmp_path / "rendezvous"]
    ranks = [subprocess.Popen([*command, str(rank), *paths]) for rank in range(2)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
