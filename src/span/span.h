/* SPDX-License-Identifier: BSD-3-Clause */
/* The executor of a communicator that spans several islands. */
#ifndef TUTTI_SPAN_SPAN_H
#define TUTTI_SPAN_SPAN_H

#include "net/bootstrap.h"
#include "net/link.h"
#include "net/roster.h"
#include "plan/batch.h"
#include "span/near.h"

/* What the ranks know once they have met. */
struct tutti_meeting {
    struct tutti_member *member;
    const struct tutti_secret *secret; /* of this communicator alone */
    struct tutti_bootstrap *world;     /* of all ranks */
    struct tutti_bootstrap *near;      /* of this host's, in rank order; NULL for a lone rank */
    const int *host_of;                /* by rank; hosts are numbered as their first ranks come */
    const bool *on_gpu;                /* by rank */
    bool shm_disable;                  /* without peer access, the ranks of a host talk over TCP */
    int machine_ranks;                 /* that share this rank's processors, on whatever host */
    bool one_sided;                    /* the span is for such calls alone (sided.h) */
};

struct tutti_span;

/* What a GPU rank adds to its span. */
struct tutti_span_gpu {
    const char *bus;
    struct tutti_shares window; /* has no base unless all ranks of the host have peer access */

    /* As in tutti_fabric_setup. */
    int (*device)(void *context, struct tutti_region *region);
    void *context;
};

/* The memory that a span shares with the ranks of its host. */
struct tutti_span_memory {
    struct tutti_region all;
    struct tutti_region share; /* this rank's part of it */
    char *bounce;              /* 4 x TUTTI_SMALL_BYTES, for a GPU rank's small calls */
    size_t gpu_bytes;          /* that a GPU rank needs on its GPU */
};

/* These two are collective over the world. gpu is NULL for a host rank. */
int tutti_span_create(const struct tutti_meeting *meeting, int pod, struct tutti_span **spanp);
int tutti_span_connect(struct tutti_span *span, const struct tutti_meeting *meeting,
                       const struct tutti_span_gpu *gpu, int status);

/* Ends all traffic, but keeps the links for their registrations. Nothing may be driving the span.
 */
void tutti_span_halt(struct tutti_span *span);

/*
 * While no call is under way, the NICs can let go of the working memory on the GPU, and later take
 * what is mapped in its place. Both do nothing without GPUDirect.
 */
void tutti_span_withdraw_gpu(struct tutti_span *span);
int tutti_span_offer_gpu(struct tutti_span *span, const struct tutti_span_gpu *gpu);

/* Closing ends all traffic, and leaves the memory until the span is destroyed. Both accept NULL. */
void tutti_span_close(struct tutti_span *span, enum tutti_presence how);
void tutti_span_destroy(struct tutti_span *span);

struct tutti_span_memory tutti_span_memory(const struct tutti_span *span);
struct tutti_link *tutti_span_link(struct tutti_span *span);
const char *tutti_span_path(const struct tutti_span *span);
bool tutti_span_is_crowded(const struct tutti_span *span);

/* The nanoseconds that the cost model expects a batch to take. */
uint64_t tutti_span_estimate(const struct tutti_span *span, const struct tutti_batch *batch);

/* Whether a call stays in host memory. */
bool tutti_span_is_small(const struct tutti_span *span, const struct tutti_call *call);

/*
 * Takes a batch, which must last until the span is no longer busy. Without a mover its buffers are
 * the processor's.
 */
void tutti_span_start(struct tutti_span *span, const struct tutti_batch *batch,
                      struct tutti_mover *mover);
bool tutti_span_is_busy(const struct tutti_span *span);
/* Whether the batch is done once the mover has finished the works that it has. */
bool tutti_span_is_handed_over(const struct tutti_span *span);

/*
 * The same for collectives whose buffers are not ready: until it is fed, the span only greets and
 * receives. Declines if a receive could go straight to the mover's buffers.
 */
bool tutti_span_start_early(struct tutti_span *span, const struct tutti_batch *batch,
                            struct tutti_mover *mover);
void tutti_span_feed(struct tutti_span *span);

/* Does all that needs no waiting, and sets *moved if that was anything. A failure ends the batch.
 */
int tutti_span_advance(struct tutti_span *span, bool *moved);

/* Lets the links tidy up after a batch, while its rank is busy with something else. */
void tutti_span_rest(struct tutti_span *span);

/* Follows an advance that found nothing to do, and fails as that does. */
int tutti_span_review(struct tutti_span *span, uint64_t now);

/* Runs the batches of several host ranks side by side until each is done or has failed. */
int tutti_span_finish(struct tutti_span *const *spans, size_t count);

/* Wakes the thread in tutti_span_finish(), so that it sees an abort. */
void tutti_span_interrupt(struct tutti_span *span);

#endif
