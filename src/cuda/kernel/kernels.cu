/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels' entry points. */
#include "cuda/kernel/flagged.cuh"
#include "cuda/kernel/staged.cuh"
#include "cuda/kernel/transfer.cuh"

/* One small collective: the case in which every instruction counts. */
DEV_KERNEL(tutti_flagged, tutti_gpu_single)
{
    lane self(args.view);
    if (self.index < args.collective.plan.lanes)
        flagged(self, args.collective).run();
    else
        self.sync();
    self.leave();
}

/* Any collectives in order, then any transfers side by side. */
DEV_KERNEL(tutti_batch, tutti_gpu_batch)
{
    lane self(args.view);
    const auto *collectives = reinterpret_cast<const tutti_gpu_collective *>(args.items);
    DEV_LOOP
    for (unsigned i = 0; i < args.collectives; i++) {
        const tutti_gpu_collective &op = collectives[i];
        if (self.index >= op.plan.lanes)
            continue;
        if (op.plan.flagged)
            flagged(self, op).run();
        else
            staged(self, op).run();
    }
    if (args.transfers)
        transfers_run(self,
                      reinterpret_cast<const tutti_gpu_transfer *>(collectives + args.collectives),
                      args.channels);
    self.sync();
    self.leave();
}

/* PreMulSum with one rank, which has no memory of its own. */
DEV_KERNEL(tutti_scale, tutti_gpu_collective)
{
    const uint64_t scale = collective_scale(args);
    const uint64_t first = (uint64_t)dev_block() * dev_threads() + dev_thread();
    const uint64_t stride = (uint64_t)dev_blocks() * dev_threads();
    const bool aligned = ((uint64_t)args.input | (uint64_t)args.output) % 8 == 0;
    DEV_LOOP
    for (uint64_t at = 8 * first; at < args.plan.extent; at += 8 * stride) {
        const int bytes = (int)tutti_min(8, args.plan.extent - at);
        const bool whole = aligned && bytes == 8;
        fold_registers<1> words = {{{0}, {args.fold.identity}}, 1};
        words.word[0][0] =
            whole ? dev_load<uint64_t>(args.input + at) : word_load_bytes(args.input + at, bytes);
        words.fold(
            {{args.fold.identity, 0, TUTTI_METHOD_SCALE, (uint8_t)(args.fold.format & 15), 0, 0},
             &scale,
             1});
        if (whole)
            dev_store<uint64_t>(args.output + at, words.word[0][0]);
        else
            word_store_bytes(args.output + at, bytes, words.word[0][0]);
    }
}

/* Holds its stream until the counted launches on other streams, alive or destroyed, have ended. */
DEV_KERNEL(tutti_gate, tutti_gpu_gate)
{
    /* Pairs with the count in lane::leave(). */
    while (dev_acquire(&args.state->finished) < args.finished)
        dev_nap(500);
}

/* Passes a pattern each way between every two ranks: once by a store, once by a load. */
DEV_KERNEL(tutti_probe, tutti_gpu_probe)
{
    const tutti_gpu_view &view = args.view;
    const int peer = (int)dev_thread();
    auto *mine = reinterpret_cast<tutti_gpu_line *>(view.window + view.rank * view.segment) + peer;
    auto *theirs =
        reinterpret_cast<tutti_gpu_line *>(view.window + peer * view.segment) + view.rank;
    const uint64_t outgoing = 0xa5c3e1f00f1e3c5aULL + (uint64_t)(view.rank * view.ranks + peer);
    const uint64_t incoming = 0xa5c3e1f00f1e3c5aULL + (uint64_t)(peer * view.ranks + view.rank);
    if (!args.checks)
        dev_release(&theirs->unused, outgoing);
    else if (dev_acquire(&mine->unused) != incoming || dev_acquire(&theirs->unused) != outgoing)
        dev_poke(args.failed, (uint64_t)peer + 1);
}
