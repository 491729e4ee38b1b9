/* SPDX-License-Identifier: BSD-3-Clause */
/* A kernel's side of tally.h. */
#ifndef TUTTI_CUDA_KERNEL_TALLY_CUH
#define TUTTI_CUDA_KERNEL_TALLY_CUH

#include "cuda/kernel/lane.cuh"

/* A kernel that has stored to host memory takes longer to end, so few of them do. */
enum {
    TALLY_NANOSECONDS = 1000000
};

static DEV_OUTLINE void tally_tell(const tutti_gpu_view *view, const tutti_gpu_digest *digest,
                                   uint64_t number, dev_vector totals)
{
    tutti_gpu_news *news = &dev_load<tutti_gpu_status *>(&view->state->status)->news;
    dev_poke(&digest->tally->told, dev_nanoseconds());
    errand_poke_signature(&news->latest, digest->first);
    dev_poke(&news->number, number);
    dev_poke(&news->bytes, totals.high);
    dev_poke(&news->calls, totals.low);
}

/* It is made after the lane has fetched its counts, so that its loads travel with those. */
struct tally {
    const tutti_gpu_digest &digest;
    const bool kept; /* by this thread */
    dev_vector *const words;
    const dev_vector before;
    const uint64_t told;

    DEV_INLINE tally(const lane &self, const tutti_gpu_digest &of)
        : digest(of), kept(of.tally && self.index == 0 && self.thread == TUTTI_TEAM - 1),
          words(reinterpret_cast<dev_vector *>(of.tally)), before(dev_peek_pair_if(kept, words)),
          told(dev_peek_pair_if(kept, words + 1).low)
    {
    }

    DEV_INLINE void add(const lane &self, uint64_t number) const
    {
        if (!kept)
            return;
        const dev_vector after = {before.low + digest.calls, before.high + digest.bytes};
        dev_poke_pair_if(true, words, after);
        if (__builtin_expect(dev_nanoseconds() - told >= TALLY_NANOSECONDS, 0))
            tally_tell(&self.view, &digest, number, after);
    }
};

#endif
