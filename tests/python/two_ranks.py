"""One of two ranks on this machine, for test_torch_sharding.py.

Usage: python two_ranks.py RENDEZVOUS_FILE RANK ELEMENTWISE.py PER_TENSOR.py GLOBAL_SUM.py EXTRAPOLATED.py ...
"""

import os
import runpy
import sys
from functools import partial

import pytest
import torch
from torch import distributed
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from torch_training import compute_loss, create_model, train_model

RANK = int(sys.argv[2])
ELEMENTWISE, PER_TENSOR, GLOBAL_SUM, EXTRAPOLATED, *OTHERS = (
    runpy.run_path(path)["Exported"] for path in sys.argv[3:]
)


def train_unsharded(optimizer_class, dtype=torch.float32):
    model = create_model(dtype)
    return train_model(model, optimizer_class(model), range(4))


def check_data_parallel(optimizer_class):
    model = DistributedDataParallel(create_model())
    actual = train_model(model, optimizer_class(model), range(5 * RANK, 5 * RANK + 4))
    reference = create_model()
    optimizer = optimizer_class(reference)
    for step in range(4):
        optimizer.zero_grad()
        ((compute_loss(reference, step) + compute_loss(reference, step + 5)) / 2).backward()
        optimizer.step()
    torch.testing.assert_close(actual, torch.nn.utils.parameters_to_vector(reference.parameters()))


def check_zero_redundancy(optimizer_class):
    model = create_model()
    optimizer = ZeroRedundancyOptimizer(model.parameters(), partial(optimizer_class, module=model))
    torch.testing.assert_close(train_model(model, optimizer, range(4)), train_unsharded(optimizer_class))


def create_fully_sharded(dtype=torch.float32):
    return fully_shard(create_model(dtype), mesh=distributed.init_device_mesh("cpu", (2,)))


def check_fully_sharded_with_checkpoint(optimizer_class, dtype=torch.float32):
    model = create_fully_sharded(dtype)
    optimizer = optimizer_class(model)
    train_model(model, optimizer, range(2))
    optimizer.zero_grad()
    restored = optimizer_class(model)
    set_optimizer_state_dict(model, restored, get_optimizer_state_dict(model, optimizer))
    torch.testing.assert_close(
        train_model(model, restored, range(2, 4)), train_unsharded(optimizer_class, dtype)
    )


def check_fully_sharded_evaluation_weights(dtype):
    def compute_weights(model):
        optimizer = EXTRAPOLATED(model)
        train_model(model, optimizer, range(3))
        optimizer.eval()
        evaluation_weights = train_model(model, optimizer, [])
        optimizer.train()
        return evaluation_weights, train_model(model, optimizer, [3])

    torch.testing.assert_close(
        compute_weights(create_fully_sharded(dtype)), compute_weights(create_model(dtype))
    )


def create_flattened(use_orig_params):
    cpu = torch.device("cpu")
    return FullyShardedDataParallel(create_model(), device_id=cpu, use_orig_params=use_orig_params)


def check_refusals():
    for model in (create_flattened(True), create_flattened(False)):
        for optimizer_class in (PER_TENSOR, GLOBAL_SUM):
            with pytest.raises(ValueError, match="sharding"):
                optimizer_class(model)
    for optimizer_class in (GLOBAL_SUM, EXTRAPOLATED):
        with pytest.raises(ValueError, match="sharding of ZeroRedundancyOptimizer"):
            ZeroRedundancyOptimizer(create_model().parameters(), optimizer_class)


os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=RANK, world_size=2)
check_data_parallel(PER_TENSOR)
check_data_parallel(GLOBAL_SUM)
check_zero_redundancy(ELEMENTWISE)
check_zero_redundancy(PER_TENSOR)
for exported_class in (ELEMENTWISE, PER_TENSOR, GLOBAL_SUM, *OTHERS):
    check_fully_sharded_with_checkpoint(exported_class)
for exported_class in (ELEMENTWISE, PER_TENSOR):
    check_fully_sharded_with_checkpoint(exported_class, torch.bfloat16)
check_fully_sharded_evaluation_weights(torch.float32)
check_fully_sharded_evaluation_weights(torch.bfloat16)
check_refusals()
distributed.barrier()
distributed.destroy_process_group()
