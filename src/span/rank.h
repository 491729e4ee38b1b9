/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of the span executor share. */
#ifndef TUTTI_SPAN_RANK_H
#define TUTTI_SPAN_RANK_H

#include "net/segment.h"
#include "span/ferry.h"
#include "span/mail.h"
#include "span/near.h"
#include "span/span.h"
#include "util/yield.h"

enum {
    /* Chunks of a collective that are under way together. Each has its share of working memory. */
    SPAN_CHUNKS = 4,
    /* Transfers divide the same memory into slots: half for sends, and half for receives. */
    SPAN_SLOTS = 48,
    SPAN_PIECE = 512 * 1024,
    /* All that a one-sided span has. */
    SPAN_SIDED_BYTES = 8 * 1024 * 1024,
};

/* One program, under way. */
struct span_flight {
    struct tutti_program program;
    struct tutti_request *requests; /* by op */
    size_t capacity;
    const struct tutti_call *call;
    char *bases[TUTTI_SPACES];
    uint64_t *scales;
    struct tutti_request model; /* for its requests */
    struct span_chain *chain;   /* of a transfer */

    size_t worked;           /* ops that the copies and folds have got past */
    size_t sent;             /* that the sends have */
    size_t settled;          /* that are over */
    uint64_t *tickets;       /* by op; 0 if the mover has no part in it */
    uint64_t scratch_ticket; /* of the latest work that writes working memory */
};

/* The transfers of a batch with one peer and direction. */
struct span_chain {
    const struct tutti_call *call;
    const struct tutti_call *end;
    struct tutti_request next; /* describes the call's next piece */
    bool opened;               /* the call has its number */
    uint64_t at;               /* bytes of it that have been started */
    int flights;
};

struct tutti_span {
    struct tutti_member *member;
    struct tutti_map *map;
    struct tutti_mail mail;
    struct tutti_near_setup near;
    struct span_ferry ferry;
    struct tutti_bench bench;
    const struct tutti_wire *wire;
    char path[32]; /* between hosts */
    struct tutti_segment segment;
    uint64_t scratch; /* bytes for one chunk */
    char *share;      /* this rank's working memory on the host */
    char *gpu_share;  /* and on its GPU, or NULL */
    void *enrolment;  /* of gpu_share, while the far link has it */
    bool reaches_gpu; /* the far link does, on all ranks of this host */
    bool crowded;     /* there are more ranks than processors */
    struct tutti_yields yields;
    bool one_sided;
    struct tutti_sided *sided; /* then takes the batches */
    atomic_bool silent;        /* it has failed, and its links have stopped */

    struct tutti_batch batch;
    bool unfed;
    size_t begun; /* collectives of the batch */
    struct tutti_route route;
    struct tutti_signature routed;
    struct tutti_seat seat;
    bool programmed; /* the first flight still has the only program of that route and seat */
    uint64_t chunks; /* of the route, that have been started */
    struct span_flight flights[SPAN_SLOTS];
    uint64_t flying; /* a bit for each */
    struct span_chain *chains;
    size_t chain_count;
    size_t chain_capacity;
    int chains_of[2]; /* that the batch has for receives, and for sends */

    struct tutti_stall stall; /* since is 0 while things move */
    uint64_t reviewed;        /* nanoseconds into the stall */
    uint64_t probed;
};

/* run.c. Failing tells the peers, and drops the batch. */
int tutti_span_fail(struct tutti_span *span, int status);
struct tutti_seat tutti_span_seat(const struct tutti_span *span, const struct tutti_call *call,
                                  bool small);

/* flight.c. Takes off with its program and model set, in working memory from an offset on. */
int tutti_flight_start(struct tutti_span *span, struct span_flight *flight,
                       const struct tutti_call *call, uint64_t offset, uint64_t room);
int tutti_flight_advance(struct tutti_span *span, struct span_flight *flight);
/* Whether nothing is left but works that the mover has. */
bool tutti_flight_is_handed_over(const struct span_flight *flight);
/* The requests that have been started and are not done, one by one from *index on; then NULL. */
const struct tutti_request *tutti_flight_waits(const struct span_flight *flight, size_t *index);
/* Whether a request is of the hop that the flight has got to, or of an earlier one. */
bool tutti_flight_is_at(const struct span_flight *flight, size_t index);

/* chain.c */
int tutti_chains_create(struct tutti_span *span);
int tutti_chains_advance(struct tutti_span *span);

#endif
