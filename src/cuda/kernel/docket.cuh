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

DEV_INLINE tutti_gpu_docket *docket_of(const tutti_gpu_view &view)
{
    return reinterpret_cast<tutti_gpu_docket *>(reinterpret_cast<char *>(view.state) +
                                                view.docket_offset);
}

/* A buffer that the call does not use has no record, and passes. */
DEV_INLINE dev_vector docket_fetch(const uint64_t *record, uint32_t serial, int peer)
{
    const auto *cells = reinterpret_cast<const dev_vector *>(record);
    return cells ? dev_peek_pair_if(true, cells + peer) : cell_pack(0, serial);
}

DEV_INLINE void docket_enter(const lane &self, const tutti_gpu_call &call,
                             const tutti_gpu_citation &citation)
{
    auto *found = reinterpret_cast<dev_vector *>(citation.found);
    bool missing = false;
    DEV_LOOP
    for (int peer = self.thread; peer < self.view.ranks; peer += TUTTI_TEAM) {
        const dev_vector input = docket_fetch(citation.records[0], citation.serials[0], peer);
        const dev_vector output = docket_fetch(citation.records[1], citation.serials[1], peer);
        missing |= !cell_has(input, citation.serials[0]) || !cell_has(output, citation.serials[1]);
        dev_poke_pair_if(true, found + peer,
                         {(uint64_t)call.input + cell_payload(input),
                          (uint64_t)call.output + cell_payload(output)});
    }
    if (dev_team_sync<TUTTI_TEAM>(missing) && self.thread == 0)
        dev_poke(citation.found, TUTTI_NO_OFFER);
}

DEV_INLINE void docket_enter_sends(const lane &self, const tutti_gpu_transfer *transfers,
                                   unsigned count)
{
    if ((unsigned)self.thread < count && transfers[self.thread].route == TUTTI_ROUTE_CITED) {
        const tutti_gpu_transfer &send = transfers[self.thread];
        const dev_vector cell = docket_fetch(send.record, send.serial, send.peer);
        dev_poke(docket_of(self.view)->sends + self.thread,
                 cell_has(cell, send.serial) ? (uint64_t)send.input + cell_payload(cell) : 0);
    }
    dev_team_sync<TUTTI_TEAM>(false);
}

DEV_INLINE void docket_enter_batch(const lane &self, const tutti_gpu_batch &batch)
{
    const char *items = reinterpret_cast<const char *>(batch.items);
    DEV_LOOP
    for (unsigned at = 0; at < batch.collective_bytes;) {
        const auto *op = reinterpret_cast<const tutti_gpu_staged *>(items + at);
        at += op->call.size;
        if (op->call.size >= sizeof(*op) && op->citation.found)
            docket_enter(self, op->call, op->citation);
    }
    docket_enter_sends(self,
                       reinterpret_cast<const tutti_gpu_transfer *>(items + batch.collective_bytes),
                       batch.channels.cited);
}

/* Begins a turn, in which the first lane makes the entries. Ends with a barrier. */
template <typename work> DEV_INLINE void docket_open(const lane &self, work enter)
{
    tutti_gpu_docket *docket = docket_of(self.view);
    if (self.index == 0) {
        if (self.thread == 0) {
            dev_poke(&docket->begun, dev_peek(&docket->turn) + 1);
            /* Pairs with the fence in tutti_loans_outlast(): it sees this turn, or we its change.
             */
            dev_fence();
        }
        dev_team_sync<TUTTI_TEAM>(false);
        enter();
        if (self.thread == 0)
            dev_count(&docket->turn);
    }
    /* Pairs with the count above. */
    while (self.thread == 0 && dev_acquire(&docket->turn) % 2 == 0)
        dev_relax();
    dev_team_sync<TUTTI_TEAM>(false);
}

/* Follows a barrier. The turn ends with the last of so many lanes, and so with the peers' calls. */
static DEV_OUTLINE void docket_close(const tutti_gpu_view *view, unsigned lanes)
{
    const lane self(*view, 0);
    tutti_gpu_docket *docket = docket_of(*view);
    if (self.thread != 0)
        return;
    dev_count(&docket->through);
    if (self.index > 0)
        return;
    /* Pairs with the count above. */
    while (dev_acquire(&docket->through) < tutti_min(lanes, lane::teams()))
        dev_relax();
    const uint64_t turn = dev_peek(&docket->turn) + 1;
    dev_poke(&docket->through, 0);
    dev_poke(&docket->turn, turn);
    /* For tutti_loans_outlast(). It vouches only for what the lanes have seen, so it needs no
     * fence. */
    dev_poke(&docket->begun, turn);
}

#endif
