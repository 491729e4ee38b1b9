/* SPDX-License-Identifier: BSD-3-Clause */
/* A kernel's side of tally.h. */
#ifndef TUTTI_CUDA_KERNEL_TALLY_CUH
#define TUTTI_CUDA_KERNEL_TALLY_CUH

#include "cuda/kernel/lane.cuh"

/* A kernel that has stored to host memory takes longer to end, so few of them do. */
enum {
    TALLY_NANOSECONDS = 1000000
};

/* This comes first, so that its loads travel with the lane's own. */
DEV_INLINE void tally_add(const lane &self, const tutti_gpu_digest &digest)
{
    if (!digest.tally || self.index != 0 || self.thread != TUTTI_TEAM - 1)
        return;
    auto *pair = reinterpret_cast<dev_vector *>(digest.tally);
    const dev_vector before = dev_peek_pair_if(true, pair);
    const uint64_t told = dev_peek(&digest.tally->told);
    const uint64_t now = dev_nanoseconds();
    const dev_vector after = {before.low + digest.calls, before.high + digest.bytes};
    dev_poke_pair_if(true, pair, after);
    if (now - told < TALLY_NANOSECONDS)
        return;
    tutti_gpu_news *news = &dev_load<tutti_gpu_status *>(&self.view.state->status)->news;
    dev_poke(&digest.tally->told, now);
    errand_poke_signature(&news->latest, digest.first);
    dev_poke(&news->number, self.calls + 1);
    dev_poke(&news->bytes, after.high);
    dev_poke(&news->calls, after.low);
}

#endif
