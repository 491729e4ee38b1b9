# SPDX-License-Identifier: BSD-3-Clause
# mypy: disable-error-code="import-not-found"
"""Steps of transformers, each checked against the whole model in one process."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn import functional
from torch_timing import World

HEAD = 64
DECODE_WIDTH = 2048
DECODE_LAYERS = 12
DECODE_BATCH = 8
CACHED_TOKENS = 128
TRAIN_WIDTH = 512
TRAIN_LAYERS = 6
TRAIN_BATCH = 4  # on each rank
TRAIN_TOKENS = 128
# Relative errors that are above those of rounding, and far below that of a missing rank.
BF16_TOLERANCE = 0.05
TF32_TOLERANCE = 0.01

Layer = dict[str, torch.Tensor]
# The dimension of each of a layer's tensors that the ranks divide.
SPLITS = {"query": 1, "keys": 1, "values": 1, "out": 0, "up": 1, "down": 0}


def is_close(got: torch.Tensor, expected: torch.Tensor, tolerance: float) -> bool:
    error = (got.float() - expected.float()).norm() / expected.float().norm()
    return bool(error < tolerance)


def make_layer(world: World, seed: int) -> Layer:
    width = DECODE_WIDTH
    generator = world.random(seed)

    def normal(*shape: int) -> torch.Tensor:
        values = torch.randn(shape, generator=generator, device=world.device)
        return (values / (shape[0] ** 0.5 if len(shape) == 2 else 1)).bfloat16()

    cache = (DECODE_BATCH, width // HEAD, CACHED_TOKENS, HEAD)
    return {
        "query": normal(width, width),
        "keys": normal(*cache),
        "values": normal(*cache),
        "out": normal(width, width),
        "up": normal(width, 4 * width),
        "down": normal(4 * width, width),
    }


def decode_token(
    layers: list[Layer], state: torch.Tensor, reduce: Callable[[torch.Tensor], object]
) -> torch.Tensor:
    for layer in layers:
        query = functional.rms_norm(state, [DECODE_WIDTH]) @ layer["query"]
        heads = functional.scaled_dot_product_attention(
            query.view(DECODE_BATCH, -1, 1, HEAD), layer["keys"], layer["values"]
        )
        update = heads.flatten(1) @ layer["out"]
        reduce(update)
        state = state + update
        hidden = functional.rms_norm(state, [DECODE_WIDTH]) @ layer["up"]
        update = functional.silu(hidden) @ layer["down"]
        reduce(update)
        state = state + update
    return state


def decode(world: World) -> None:
    # cuDNN would first compile a kernel for each shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    whole = [make_layer(world, seed) for seed in range(DECODE_LAYERS)]
    own = [
        {
            k: v.chunk(world.size, SPLITS[k])[world.rank].clone()
            for k, v in layer.items()
        }
        for layer in whole
    ]
    token = whole[0]["keys"].new_zeros(DECODE_BATCH, DECODE_WIDTH)
    decode_token(own, token, dist.all_reduce)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    # PyTorch's watchdog asks after events from another thread.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = decode_token(own, token, dist.all_reduce)
    token.normal_(generator=world.random(DECODE_LAYERS))
    seconds = world.time(graph.replay, 20)
    right = is_close(result, decode_token(whole, token, lambda _: None), BF16_TOLERANCE)
    world.record("tensor-parallel decoding step, in a graph", seconds, right)
    # NCCL cannot destroy a communicator that a graph holds.
    graph.reset()


def make_transformer(world: World) -> nn.Module:
    torch.manual_seed(0)
    width = TRAIN_WIDTH
    layers = [
        nn.TransformerEncoderLayer(
            width, width // HEAD, 4 * width, 0, batch_first=True, device=world.device
        )
        for _ in range(TRAIN_LAYERS)
    ]
    return nn.Sequential(*layers)


def gathered(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def gradients(model: nn.Module) -> torch.Tensor:
    return torch.cat([gathered(p.grad).flatten() for p in model.parameters()])


def train(world: World, name: str, model: nn.Module) -> None:
    torch.set_float32_matmul_precision("high")
    shape = (2, world.size * TRAIN_BATCH, TRAIN_TOKENS, TRAIN_WIDTH)
    batch = torch.randn(shape, generator=world.random(1), device=world.device)
    own = batch.chunk(world.size, 1)[world.rank].contiguous()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def backward(model: nn.Module, batch: torch.Tensor) -> None:
        model.zero_grad()
        functional.mse_loss(model(batch[0]), batch[1]).backward()

    def step() -> None:
        backward(model, own)
        optimizer.step()

    seconds = world.time(step, 3)
    alone = make_transformer(world)
    with torch.no_grad():
        for to, weight in zip(alone.parameters(), model.parameters(), strict=True):
            to.copy_(gathered(weight))
    backward(model, own)
    backward(alone, batch)
    right = is_close(gradients(model), gradients(alone), TF32_TOLERANCE)
    world.record(name, seconds, right)


def ddp(world: World) -> None:
    model = nn.parallel.DistributedDataParallel(make_transformer(world))
    train(world, "DDP step", model)


def fsdp(world: World) -> None:
    model = make_transformer(world)
    for module in [*model, model]:
        fully_shard(module)
    train(world, "FSDP step", model)
