/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that one group makes on one communicator. */
#ifndef TUTTI_PLAN_BATCH_H
#define TUTTI_PLAN_BATCH_H

#include "plan/call.h"

/*
 * The collectives come first, in the order of their calls. The transfers follow in chains: those
 * with one peer and direction stand together, in order, the program's own messages after those that
 * have a guise. Chains progress independently.
 */
struct tutti_batch {
    struct tutti_call *calls;
    size_t collectives;
    size_t count;
    struct tutti_batch *next; /* the stage that follows, or NULL */
};

/* Makes a batch of calls in place, joining each send to oneself with its receive. */
int tutti_batch_arrange(struct tutti_call *calls, size_t count, int rank,
                        struct tutti_batch *batch);

/*
 * A collective that is made of transfers must not be overtaken by a later one, since a peer may
 * have grouped its calls otherwise. So each such pair parts a group into stages, a batch for each.
 */
size_t tutti_batch_count_stages(const struct tutti_call *calls, size_t count);

/* Makes the first stage's batch, and the others in later. Messages are in the last. */
int tutti_batch_arrange_stages(struct tutti_call *calls, size_t count, int rank,
                               struct tutti_batch *batch, struct tutti_batch *later);

/* Puts transfers back in chains. */
void tutti_batch_sort(struct tutti_call *calls, size_t count);

TUTTI_INLINE bool tutti_batch_same_chain(const struct tutti_call *a, const struct tutti_call *b)
{
    return a->kind == b->kind && a->peer == b->peer;
}

#endif
