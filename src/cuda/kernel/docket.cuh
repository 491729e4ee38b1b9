/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds where peers have mapped the registered buffers of a captured launch. The host may change
 * that at any moment, and a rank's lanes must all make the same offer. Reads of the host's memory
 * also wait for one another. So the first lane reads the records once, and leaves the answers in
 * the docket.
 */
#ifndef TUTTI_CUDA_KERNEL_DOCKET_CUH
#define TUTTI_CUDA_KERNEL_DOCKET_CUH

#include "cuda/kernel/lane.cuh"

/* A buffer that the call does not use has no record, and passes. */
DEV_INLINE dev_vector docket_fetch(const tutti_gpu_staged &op, int side, int peer)
{
    const auto *cells = reinterpret_cast<const dev_vector *>(op.records[side]);
    return cells ? dev_peek_pair_if(true, cells + peer) : cell_pack(0, op.serials[side]);
}

DEV_INLINE void docket_enter(const tutti_gpu_staged &op, int ranks, int thread)
{
    auto *found = reinterpret_cast<dev_vector *>(op.found);
    bool missing = false;
    DEV_LOOP
    for (int peer = thread; peer < ranks; peer += TUTTI_TEAM) {
        const dev_vector input = docket_fetch(op, 0, peer);
        const dev_vector output = docket_fetch(op, 1, peer);
        missing |= !cell_has(input, op.serials[0]) || !cell_has(output, op.serials[1]);
        dev_poke_pair_if(true, found + peer,
                         {(uint64_t)op.call.input + cell_payload(input),
                          (uint64_t)op.call.output + cell_payload(output)});
    }
    if (dev_team_sync<TUTTI_TEAM>(missing) && thread == 0)
        dev_poke(op.found, TUTTI_NO_OFFER);
}

DEV_INLINE void docket_enter_send(const tutti_gpu_transfer &send, uint64_t *found)
{
    const dev_vector cell =
        dev_peek_pair_if(true, reinterpret_cast<const dev_vector *>(send.record) + send.peer);
    dev_poke(found, cell_has(cell, send.serial) ? (uint64_t)send.input + cell_payload(cell) : 0);
}

DEV_INLINE tutti_gpu_docket *docket_of(const tutti_gpu_batch &args)
{
    return reinterpret_cast<tutti_gpu_docket *>(reinterpret_cast<char *>(args.view.state) +
                                                args.docket_offset);
}

/* Begins a turn. After the team's next barrier, it can read the answers. */
DEV_INLINE void docket_open(const lane &self, const tutti_gpu_batch &args)
{
    tutti_gpu_docket *docket = docket_of(args);
    if (self.index > 0) {
        /* Pairs with the release below. */
        while (self.thread == 0 && dev_acquire(&docket->turn) % 2 == 0)
            dev_relax();
        return;
    }
    const uint64_t turn = dev_peek(&docket->turn) + 1;
    if (self.thread == 0) {
        dev_poke(&docket->begun, turn);
        /* Pairs with the fence in tutti_loans_outlast(): it sees this turn, or we its change. */
        dev_fence();
    }
    dev_team_sync<TUTTI_TEAM>(false);
    const char *items = reinterpret_cast<const char *>(args.items);
    DEV_LOOP
    for (unsigned at = 0; at < args.collective_bytes;) {
        const auto *op = reinterpret_cast<const tutti_gpu_staged *>(items + at);
        at += op->call.size;
        if (op->call.size >= sizeof(*op) && op->found)
            docket_enter(*op, args.view.ranks, self.thread);
    }
    const auto *transfer =
        reinterpret_cast<const tutti_gpu_transfer *>(items + args.collective_bytes) + self.thread;
    if ((unsigned)self.thread < args.transfers && transfer->route == TUTTI_ROUTE_CITED)
        docket_enter_send(*transfer, docket->sends + self.thread);
    dev_team_sync<TUTTI_TEAM>(false);
    if (self.thread == 0)
        dev_release(&docket->turn, turn);
}

/* Follows a barrier. The turn ends with the last lane's calls, and so with the peers'. */
DEV_INLINE void docket_close(const lane &self, const tutti_gpu_batch &args)
{
    tutti_gpu_docket *docket = docket_of(args);
    if (self.thread != 0)
        return;
    dev_count(&docket->through);
    if (self.index > 0)
        return;
    /* Pairs with the count above. */
    while (dev_acquire(&docket->through) < lane::teams())
        dev_relax();
    const uint64_t turn = dev_peek(&docket->turn) + 1;
    dev_poke(&docket->through, 0);
    dev_poke(&docket->turn, turn);
    /* Pairs with the copy in tutti_loans_outlast(). */
    dev_release(&docket->begun, turn);
}

#endif
