# SPDX-License-Identifier: BSD-3-Clause
"""Parallel trainings, each of which must reach the weights that one process reaches alone."""

import torch
import torch.distributed as dist
from cases import RANK, RANKS, expect
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, parallel
from torch_world import DEVICE, world_case

STEPS = 5
BATCH = 64
WIDTH = 96
TOLERANCE = 2e-5


def make_block():
    return nn.Sequential(nn.Linear(WIDTH, 1024), nn.Tanh(), nn.Linear(1024, WIDTH))


def make_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(*(make_block() for _ in range(RANKS))).to(DEVICE)


def weights(model):
    wholes = (
        p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()
    )
    return torch.cat([whole.detach().flatten() for whole in wholes])


def train(model, part=0, parts=1, step=None):
    """Trains on one part of each batch. A step stands in for the forward and backward pass."""
    generator = torch.Generator().manual_seed(1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    for _ in range(STEPS):
        inputs = torch.randn(BATCH, WIDTH, generator=generator)[part::parts].to(DEVICE)
        optimizer.zero_grad()
        if step:
            step(inputs, inputs.sin())
        else:
            nn.functional.mse_loss(model(inputs), inputs.sin()).backward()
        optimizer.step()
    return model


def check(model, choose=lambda model: model):
    """choose() gives the part of a whole model that this rank has."""
    alone = weights(choose(train(make_model())))
    error = (weights(model) - alone).abs().max().item()
    expect(error <= TOLERANCE, f"the weights are {error:.2g} from those of one process")
    unshared = weights(choose(train(make_model(), RANK, RANKS)))
    apart = (unshared - alone).abs().max().item()
    expect(
        apart > 50 * TOLERANCE, f"a rank that shares nothing is only {apart:.2g} off"
    )


def shard(model, mesh):
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    return model


def split_tensors(model, mesh):
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    for block in model:
        parallel.parallelize_module(block, mesh, plan)
    return model


@world_case()
def ddp():
    # The ranks start from different weights, so the broadcast has to work as well.
    model = nn.parallel.DistributedDataParallel(make_model(RANK), bucket_cap_mb=1)
    check(train(model, RANK, RANKS))
    mine = weights(model)
    everyone = [torch.empty_like(mine) for _ in range(RANKS)]
    dist.all_gather(everyone, mine)
    expect(all(map(mine.equal, everyone)), "the ranks' weights differ in their bits")


@world_case()
def fsdp2():
    mesh = init_device_mesh(DEVICE.type, (RANKS,))
    check(train(shard(make_model(), mesh), RANK, RANKS))


@world_case(eager=True)
def fsdp2_with_replicas():
    mesh = init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("copies", "shards"))
    check(train(shard(make_model(), mesh), RANK, RANKS))


@world_case()
def tensor_parallel():
    mesh = init_device_mesh(DEVICE.type, (RANKS,), mesh_dim_names=("tensors",))
    check(train(split_tensors(make_model(), mesh)))


@world_case(eager=True)
def tensor_parallel_with_fsdp2():
    mesh = init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("data", "tensors"))
    model = shard(split_tensors(make_model(), mesh["tensors"]), mesh["data"])
    check(train(model, mesh["data"].get_local_rank(), 2))


def check_pipeline(kind):
    block = make_model()[RANK]
    stage = pipelining.PipelineStage(block, RANK, RANKS, DEVICE)
    schedule = kind(stage, n_microbatches=8, loss_fn=nn.functional.mse_loss)

    def step(inputs, targets):
        arguments = [inputs] if stage.is_first else []
        schedule.step(*arguments, target=targets if stage.is_last else None)

    check(train(block, step=step), lambda model: model[RANK])


@world_case()
def pipeline_gpipe():
    check_pipeline(pipelining.ScheduleGPipe)


@world_case(eager=True)
def pipeline_1f1b():
    check_pipeline(pipelining.Schedule1F1B)
