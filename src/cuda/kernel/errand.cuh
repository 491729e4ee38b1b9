/* SPDX-License-Identifier: BSD-3-Clause */
/* The slow paths of every wait: reports to the host, its verdicts, and holding a stream. */
#ifndef TUTTI_CUDA_KERNEL_ERRAND_CUH
#define TUTTI_CUDA_KERNEL_ERRAND_CUH

#include "cuda/kernel/device.cuh"
#include "cuda/kernel/layout.h"

/* A call, as the slow paths know it. */
struct errand {
    tutti_gpu_state *state;
    uint64_t number;
    tutti_signature signature;
};

DEV_INLINE void errand_poke_signature(tutti_signature *to, tutti_signature signature)
{
    dev_poke(&to->bytes, signature.bytes);
    dev_poke(&to->form, signature.form);
}

DEV_INLINE tutti_gpu_status *errand_status(const errand &call)
{
    return dev_load<tutti_gpu_status *>(&call.state->status);
}

/* Carries out the host's verdict, and says whether there was one. */
DEV_INLINE bool errand_is_called_off(const errand &call)
{
    const uint64_t verdict = dev_peek(&errand_status(call)->verdict);
    if (verdict == TUTTI_TRAP)
        dev_trap();
    if (verdict != TUTTI_GO_ON)
        dev_poke(&call.state->dead, 1);
    return verdict != TUTTI_GO_ON;
}

/*
 * Reports a fault, then holds the stream: going on would hand garbage to a program that never asks.
 * Only the first lane takes part in every collective, and so knows its number. It finds every
 * mismatch, and the others hold the stream with TUTTI_NO_FAULT.
 */
static DEV_OUTLINE void errand_fail(errand call, tutti_gpu_fault fault, int peer,
                                    tutti_signature theirs)
{
    tutti_gpu_status *status = errand_status(call);
    if (fault != TUTTI_NO_FAULT && dev_claim(&call.state->claimed)) {
        dev_poke(&status->peer, (uint64_t)peer);
        dev_poke(&status->number, call.number);
        errand_poke_signature(&status->mine, call.signature);
        errand_poke_signature(&status->theirs, theirs);
        /* Pairs with the acquire in tutti_gpu_poll(). */
        dev_release(&status->fault, fault);
    }
    while (!errand_is_called_off(call))
        dev_nap(100000);
}

/* A peer at work on what was offered waits for nobody, so this is far more than it can take. */
constexpr uint64_t WITHDRAWAL_NANOSECONDS = 2000000000;

enum {
    WAIT_NO_SUSPECT = -1,
    WAIT_OVER = -2,
};

/*
 * The slow part of every wait. A peer that is gone may have left what we wait for, so it is first
 * only a suspect.
 */
static DEV_OUTLINE int wait_review(errand call, int peer, int suspect, bool speaks)
{
    tutti_gpu_status *status = errand_status(call);
    if (errand_is_called_off(call))
        return WAIT_OVER;
    tutti_gpu_peer_status *awaited = tutti_gpu_status_of(status, peer);
    if (suspect == peer) {
        errand_fail(call, TUTTI_FAULT_LOST, peer, call.signature);
        return WAIT_OVER;
    }
    dev_poke(&status->waiting, 1);
    if (speaks) {
        errand_poke_signature(&awaited->call, call.signature);
        dev_poke(&awaited->waited, call.number);
    }
    /* Pairs with the release in watch_peers(). */
    return dev_acquire(&awaited->gone) ? peer : WAIT_NO_SUSPECT;
}

struct patience {
    unsigned polls = 0;
    int suspect = WAIT_NO_SUSPECT;

    /* Follows a poll that found nothing. */
    DEV_INLINE bool is_due()
    {
        dev_relax();
        return __builtin_expect(++polls % DEV_POLLS == 0, 0);
    }

    /* Returns false if the call is to be given up. */
    DEV_INLINE bool pause(const errand &call, int peer, bool speaks)
    {
        return !is_due() || (suspect = wait_review(call, peer, suspect, speaks)) != WAIT_OVER;
    }
};

#endif
