/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's side of muster.h. It is one team, and never waits. */
#ifndef TUTTI_CUDA_KERNEL_MUSTER_CUH
#define TUTTI_CUDA_KERNEL_MUSTER_CUH

#include "cuda/kernel/header.cuh"
#include "cuda/kernel/muster.h"

DEV_INLINE void muster_report(lane &self, const tutti_muster_call &args)
{
    tutti_muster_roll *mine = args.rolls + self.view.rank;
    uint64_t *given = mine->given + self.thread;
    uint64_t *needed = mine->needed + self.thread;
    if (self.thread == 0 && args.closes) {
        errand_poke_signature(&mine->call, args.call);
        dev_poke(&mine->number, self.calls);
        dev_poke(&mine->open, 0);
    }
    self.sync();
    /* These pair with the acquires in muster_run(): a gate is closed before its counts change. */
    if (args.gives[self.thread])
        dev_release(given, dev_peek(given) + args.gives[self.thread]);
    if (args.needs[self.thread])
        dev_release(needed, dev_peek(needed) + args.needs[self.thread]);
    self.sync();
}

DEV_INLINE void muster_run(lane &self, const tutti_muster_call &args)
{
    const int peer = self.thread % TUTTI_MUSTER_RANKS;
    muster_report(self, args);
    /* Pairs with this fence on other ranks, and with the one in tutti_muster_interrupt(). */
    dev_fence();
    DEV_LOOP
    for (int rank = 0; rank < self.view.ranks; rank++) {
        tutti_muster_roll *roll = args.rolls + rank;
        const int opposite = tutti_muster_opposite(self.thread, rank);
        const bool lacks =
            peer < self.view.ranks && dev_acquire(roll->needed + self.thread) >
                                          dev_acquire(args.rolls[peer].given + opposite);
        if (!dev_team_sync<TUTTI_TEAM>(lacks) && self.thread == 0)
            dev_poke(&roll->open, 1);
    }
    if (self.thread == 0 && errand_is_called_off({self.view.state, 0, {}}))
        dev_poke(&args.rolls[self.view.rank].open, 1);
}

#endif
