# SPDX-License-Identifier: BSD-3-Clause
"""JAX with a process for each device: explicit collectives, and those that XLA derives."""

import os

import cases
import jax
import numpy as np
from cases import RANK, RANKS, case, expect
from jax import lax
from jax import numpy as jnp
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")
COORDINATOR = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
jax.config.update("jax_default_matmul_precision", "highest")
jax.distributed.initialize(
    COORDINATOR, RANKS, RANK, local_device_ids=[0], coordinator_bind_address=COORDINATOR
)
LINE = Mesh(np.array(jax.devices()), ("i",))
GRID = Mesh(np.array(jax.devices()).reshape(2, 2), ("rows", "columns"))
COUNTS = (4 * 257, 4 * 500_001)


def data(count, dtype=np.float32):
    """A row for each rank, of whole numbers whose reductions are exact."""
    return np.random.default_rng(count).integers(4, size=(RANKS, count)).astype(dtype)


def place(array, mesh, spec):
    sharding = NamedSharding(mesh, spec)
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def check(what, function, inputs, wanted, mesh=LINE):
    """Gives each rank its row of the inputs, and compares the result with its row of wanted."""
    spec = P(mesh.axis_names)
    mapped = jax.shard_map(
        lambda rows: function(rows[0])[None],
        mesh=mesh,
        in_specs=spec,
        out_specs=spec,
        check_vma=False,
    )
    shard = jax.jit(mapped)(place(inputs, mesh, spec)).addressable_shards[0]
    expect(
        np.array_equal(np.asarray(shard.data), np.asarray(wanted)[shard.index]),
        f"{what} of {inputs.shape[1]} {inputs.dtype}",
    )


def reductions_of(row):
    folds = (lax.psum, lax.pmax, lax.pmin)
    return jnp.stack([fold(row, "i") for fold in folds])


@case
def reductions():
    for count, dtype in zip((*COUNTS, 1), (jnp.bfloat16, np.float32, np.int32)):
        x = data(count, dtype)
        wanted = np.stack([x.sum(0, dtype), x.max(0), x.min(0)])
        check("reductions", reductions_of, x, [wanted] * RANKS)


@case
def all_gather():
    for x in map(data, COUNTS):
        check("all_gather", lambda row: lax.all_gather(row, "i"), x, [x] * RANKS)


@case
def psum_scatter():
    for x in map(data, COUNTS):
        wanted = x.sum(0).reshape(RANKS, -1)
        check(
            "a scatter", lambda row: lax.psum_scatter(row, "i", tiled=True), x, wanted
        )


@case
def all_to_all():
    for x in map(data, COUNTS):
        wanted = x.reshape(RANKS, RANKS, -1).swapaxes(0, 1).reshape(RANKS, -1)
        check(
            "a swap", lambda row: lax.all_to_all(row, "i", 0, 0, tiled=True), x, wanted
        )


@case
def permutations_in_a_loop():
    ring = [(rank, (rank + 1) % RANKS) for rank in range(RANKS)]

    def rotate(row):
        return lax.fori_loop(0, 7, lambda _, row: lax.ppermute(row, "i", ring) + 1, row)

    for x in map(data, COUNTS):
        check("ppermute", rotate, x, np.roll(x, 7, 0) + 7)


@case
def subgroups():
    def both(row):
        return jnp.stack([lax.psum(row, "rows"), lax.psum(row, "columns")])

    for x in map(data, COUNTS):
        wanted = [
            [x[rank] + x[rank ^ 2], x[rank] + x[rank ^ 1]] for rank in range(RANKS)
        ]
        check("sums along each axis", both, x, wanted, GRID)


def train(first, second, inputs):
    def loss(weights):
        outputs = jnp.tanh(inputs @ weights[0]) @ weights[1]
        return jnp.mean((outputs - jnp.sin(inputs)) ** 2)

    def step(_, weights):
        return jax.tree.map(lambda w, g: w - 0.5 * g, weights, jax.grad(loss)(weights))

    return lax.fori_loop(0, 10, step, (first, second))


@case
def sharded_training():
    """Data parallel along the rows, and tensor parallel along the columns."""
    random = np.random.default_rng(1)
    shapes = {(64, 512): 8, (512, 64): 24, (256, 64): 1}
    arrays = [random.standard_normal(s, np.float32) / d for s, d in shapes.items()]
    specs = (P("rows", "columns"), P("columns", "rows"), P("rows"))
    placed = [place(array, GRID, spec) for array, spec in zip(arrays, specs)]
    together = jax.jit(train, out_shardings=NamedSharding(GRID, P()))(*placed)
    for got, alone, start in zip(together, jax.jit(train)(*arrays), arrays):
        error = np.abs(np.asarray(got) - np.asarray(alone)).max()
        expect(error < 2e-5, f"the weights are {error:.2g} from those of one process")
        expect(
            np.abs(np.asarray(alone) - start).max() > 2e-3, "the weights stood still"
        )


cases.main()
