/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane: the team of threads that runs it, its memory and its counts. */
#ifndef TUTTI_CUDA_KERNEL_LANE_CUH
#define TUTTI_CUDA_KERNEL_LANE_CUH

#include "cuda/kernel/abi.h"
#include "cuda/kernel/cell.cuh"
#include "cuda/kernel/errand.cuh"

/* Each of a team's warps has a job between barriers, so that a fence holds up nothing else. */
enum lane_job {
    LANE_SPEAKS,
    LANE_LISTENS,
    LANE_PREPARES, /* and so does the next */
};

/* Each thread has its own copy. Lanes are dealt to blocks first, to use the most SMs. */
struct lane {
    const tutti_gpu_view &view;
    const int thread;
    const unsigned team;
    const unsigned index;
    char *const memory; /* this lane's, in rank 0's segment */
    uint64_t calls;
    uint64_t flagged;
    bool alive; /* may differ between threads until they vote */

    /* A copy for a slow path, which is cheaper to make anew than to pass. */
    DEV_INLINE lane(const tutti_gpu_view &of, uint64_t number)
        : view(of), thread((int)(dev_thread() % TUTTI_TEAM)), team(dev_thread() / TUTTI_TEAM),
          index(team * dev_blocks() + dev_block()), memory(of.window + offset()), calls(number),
          flagged(0), alive(true)
    {
    }

    DEV_INLINE explicit lane(const tutti_gpu_view &of) : lane(of, 0)
    {
        resume(fetch());
    }

    /* Of its memory, in a segment. */
    DEV_INLINE unsigned offset() const
    {
        return dev_block() * view.block_stride + team * view.lane_stride;
    }

    static DEV_INLINE unsigned teams()
    {
        return dev_blocks() * (dev_threads() / TUTTI_TEAM);
    }

    /* What earlier launches have left. Work between fetching and resuming hides the trip. */
    struct legacy {
        dev_vector counts;
        uint64_t dead;
    };

    DEV_INLINE legacy fetch() const
    {
        dev_await_stream();
        return {dev_peek_pair_if(true, reinterpret_cast<dev_vector *>(counts())),
                dev_peek(&view.state->dead)};
    }

    DEV_INLINE void resume(const legacy &left)
    {
        calls = dev_pin(left.counts.low);
        flagged = dev_pin(left.counts.high);
        alive = !dev_pin(left.dead);
    }

    /* Follows a barrier, so every thread has read the counts and finished its work. */
    DEV_INLINE void leave() const
    {
        if (thread != 0)
            return;
        dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(counts()), {calls, flagged});
        sign_off();
    }

    /* The same, for a launch that has not changed the counts. */
    DEV_INLINE void sign_off() const
    {
        /* Pairs with the acquire in the kernel tutti_gate. */
        if (thread == 0 && view.counted)
            dev_count(&view.state->finished);
    }

    /* A barrier, after which the threads agree on whether the lane is alive. */
    DEV_INLINE bool sync()
    {
        alive = !dev_team_sync<TUTTI_TEAM>(!alive);
        return alive;
    }

    /* Does a job for each rank, this one included. If they are few, a thread has one at most. */
    template <bool few, typename work> DEV_INLINE void for_ranks(lane_job job, work serve) const
    {
        const unsigned peer = thread - job * TUTTI_WARP;
        if constexpr (few) {
            if (peer < (unsigned)view.ranks)
                serve((int)peer);
        } else {
            DEV_LOOP
            for (int next = peer < TUTTI_WARP ? (int)peer : view.ranks; next < view.ranks;
                 next += TUTTI_WARP)
                serve(next);
        }
    }

    DEV_INLINE tutti_gpu_counts *counts() const
    {
        return reinterpret_cast<tutti_gpu_counts *>(view.state + 1) + index;
    }

    DEV_INLINE tutti_gpu_line *line(int owner, int writer) const
    {
        return reinterpret_cast<tutti_gpu_line *>(memory +
                                                  (uint64_t)(unsigned)owner * view.segment) +
               writer;
    }

    DEV_INLINE uint64_t *scales() const
    {
        const unsigned offset = team * view.table_length * TUTTI_SHARED_PER_ENTRY;
        return reinterpret_cast<uint64_t *>(dev_shared() + offset);
    }

    /* An input and an output for each rank. */
    DEV_INLINE uint64_t *offers() const
    {
        return scales() + view.table_length;
    }

    DEV_INLINE tutti_gpu_move *table(int table) const
    {
        const unsigned entries = (1 + table) * view.table_length;
        return reinterpret_cast<tutti_gpu_move *>(scales()) + entries;
    }

    DEV_INLINE errand errand_of(const tutti_gpu_call &op) const
    {
        return {view.state, calls, op.signature};
    }
};

#endif
