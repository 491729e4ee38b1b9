/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of the host executor share: the memory's layout, and a rank's progress. */
#ifndef TUTTI_HOST_ISLAND_H
#define TUTTI_HOST_ISLAND_H

#include "host/fold.h"
#include "host/host.h"
#include "net/segment.h"
#include "plan/steps.h"
#include "util/sync.h"
#include "util/yield.h"

enum {
    HOST_CACHE_LINE = 64,
    /* Words with different writers stay this far apart: processors fetch lines in pairs. */
    HOST_LINE = 2 * HOST_CACHE_LINE,
    HOST_PAGE = 4096,
};

/* Bytes of a payload that shares the cache line of its signal. */
enum {
    HOST_NEAR = 32
};

enum {
    /* Calls of a group that may share the signal of the one before them (convoy.c). */
    HOST_FOLLOWERS = 32,
    /* A collective's signal is its round times this, plus the followers that it offers. */
    HOST_ROUND_STEP = 2 * HOST_FOLLOWERS,
};

/* Heads a slot. */
struct host_slot {
    uint64_t sequence; /* released once the rest of the slot is written */
    struct tutti_signature signature;
    union {
        uint64_t scale;
        uint64_t credit; /* beside a message: for the channel that runs the other way */
    };
    char near[HOST_NEAR];
    char data[];
};

enum {
    HOST_AWAKE = 0,
    HOST_AWAITS_ANY = -1, /* else the peer's rank plus one */
};

struct host_bell {
    alignas(HOST_LINE) atomic_uint rings;
    atomic_int awaits;
};

struct host_bells {
    alignas(HOST_LINE) atomic_int sleepers;
    struct host_bell of[];
};

enum {
    /* Up to here the fence that ends a stream costs more than a stream can save. */
    HOST_SMALL_POST = HOST_PAGE,
    HOST_HABITS = 5,
};

/* How a rank writes posts of one size (post.c). */
struct host_habit {
    uint32_t posts;
    bool streams;
    float costs[2]; /* nanoseconds a byte, through the cache and past it; 0 until timed */
};

/* Counts for one peer. A rank's own entry has the habits of its collectives. */
struct host_pair {
    uint64_t sent;     /* slots */
    uint64_t credited; /* the last credit seen */
    uint64_t received;
    uint64_t messages;
    bool gone; /* as of before the latest attempt to make progress */
    struct host_habit habits[HOST_HABITS];
};

struct host_collective {
    size_t index; /* in the batch */
    struct tutti_plan plan;
    struct tutti_steps steps;
    struct tutti_signature planned; /* the call that those two are for */
    struct tutti_signature signature;
    bool streams; /* the output bypasses the cache */
    char *kept; /* where the input goes as it is posted, or NULL if it is collected like the rest */
    uint64_t round;
    unsigned followers;      /* on offer */
    unsigned most_followers; /* for the rest of the batch */
    int awaited; /* the next peer whose signal is due, or TUTTI_EVERY_RANK while not waiting */
};

struct host_chain {
    const struct tutti_call *call;
    const struct tutti_call *end;
    uint64_t done; /* bytes of the call */
};

struct tutti_host {
    struct tutti_member *member;
    struct tutti_shape shape;
    struct tutti_segment segment;
    struct host_bells *bells;
    char *slots;
    size_t slot_stride;
    char *channels;
    size_t channel_stride;
    tutti_fold_fn fold;
    bool crowded; /* there are more ranks than processors */
    int spins;    /* tries before a wait reads the clock; most end sooner */
    struct tutti_yields yields;
    uint64_t brief; /* bytes in the largest piece of a brief call */
    uint64_t cache; /* bytes that fall to this rank, at all levels */

    uint64_t rounds; /* signalled so far */
    uint64_t collectives;
    uint64_t relayed; /* its parity is the place of a relayed plan's first chunk */
    struct host_pair *pairs;
    const void **operands;
    uint64_t *scales;

    struct tutti_batch batch;
    struct host_collective collective;
    struct host_chain *chains; /* the unfinished ones; at most two a peer */
    size_t chain_count;
    bool moved; /* since the flag was last cleared */
};

/* These do all that needs no waiting, or only a few spins if the thread drives this rank alone. */
int tutti_host_advance_collectives(struct tutti_host *host, bool alone);
int tutti_host_advance_transfers(struct tutti_host *host);

/* staged.c: a round returns whether it ends in a signal. If not, the call is done. */
void tutti_host_staged_begin(struct tutti_host *host, const struct tutti_call *call);
bool tutti_host_staged_round(struct tutti_host *host, const struct tutti_call *call);

/* convoy.c: the first returns how many followers it has posted. The second counts off those run. */
unsigned tutti_host_convoy_offer(struct tutti_host *host, const struct tutti_call *leader);
void tutti_host_convoy_collect(struct tutti_host *host, const struct tutti_call *leader);

void tutti_host_post_large(const struct tutti_host *host, struct host_pair *pair, char *to,
                           const char *from, uint64_t bytes);

/* Whether the current collective lacks a peer's signal. */
bool tutti_host_awaits(const struct tutti_host *host, int peer);

/* Turns from a peer that is late to one whose call differs, if there is one. */
void tutti_host_seek_mismatch(struct tutti_host *host);

void tutti_host_wake(struct tutti_host *host, int peer);

/* Wakes those who sleep for this rank, after a release. peer may be TUTTI_EVERY_RANK. */
TUTTI_INLINE void tutti_host_notify(struct tutti_host *host, int peer)
{
    /* Pairs with the fence in progress_sleep(): the sleeper sees the release, or is seen here. */
    tutti_fence();
    if (atomic_load_explicit(&host->bells->sleepers, memory_order_relaxed) != 0)
        tutti_host_wake(host, peer);
}

/*
 * A slot with one reader can pass to that reader, who writes where it has just read. Each cache
 * line then crosses between the cores once a round, and not there and back.
 */
TUTTI_INLINE bool tutti_host_trades(const struct tutti_host *host)
{
    return host->shape.ranks == 2;
}

/*
 * Data that goes one way gains nothing by a trade. It takes this many places of each slot in turn,
 * which together fill a core's cache, so a line has left its reader before it is written again.
 */
enum {
    HOST_PLACES = 4
};

/* The slot that a rank writes for the signal of that number. */
TUTTI_INLINE struct host_slot *tutti_host_slot(const struct tutti_host *host, int rank,
                                               uint64_t sequence)
{
    const size_t index =
        tutti_host_trades(host) ? ((size_t)rank + sequence) & 1 : 2 * (size_t)rank + (sequence & 1);
    return (struct host_slot *)(host->slots + index * host->slot_stride);
}

TUTTI_INLINE char *tutti_host_slot_data(struct host_slot *slot, uint64_t bytes)
{
    return bytes <= HOST_NEAR ? slot->near : slot->data;
}

/*
 * From about this size memcpy() uses x86's string instruction, which crawls on AMD's cores if
 * its target is a few bytes further into a page than its source. An odd count is enough for that.
 */
TUTTI_INLINE bool tutti_host_aliases(const char *to, const void *from, uint64_t bytes)
{
    return bytes >= HOST_PAGE / 2 &&
           ((uintptr_t)to - (uintptr_t)from - 1) % HOST_PAGE < HOST_CACHE_LINE - 1;
}

/* Copies in our own loop, also to a second place unless that is NULL. */
TUTTI_INLINE void tutti_host_fan(const struct tutti_host *host, char *to, char *second,
                                 const void *from, uint64_t bytes, bool streams)
{
    /* The sum of one operand is that operand. */
    host->fold(&(struct tutti_fold){TUTTI_U8, TUTTI_SUM, 1, &from, .result = to, .copy = second,
                                    .count = bytes, .streams = streams});
}

TUTTI_INLINE void tutti_host_copy(const struct tutti_host *host, char *to, const void *from,
                                  uint64_t bytes, bool streams)
{
    if (streams || tutti_host_aliases(to, from, bytes))
        tutti_host_fan(host, to, NULL, from, bytes, streams);
    else
        memcpy(to, from, bytes);
}

/* Wins back from their readers the lines of the next small post, while this rank waits anyway. */
TUTTI_INLINE void tutti_host_claim(const char *data, uint64_t bytes)
{
    for (uint64_t at = 0; at < bytes; at += HOST_CACHE_LINE)
        tutti_prefetch_to_write(data + at);
}

TUTTI_INLINE bool tutti_host_claims(uint64_t bytes)
{
    return bytes > HOST_NEAR && bytes <= HOST_SMALL_POST;
}

/* Copies to a slot that the peer has read, or that all have if the peer is this rank. */
TUTTI_INLINE void tutti_host_post(const struct tutti_host *host, int peer, char *to,
                                  const char *from, uint64_t bytes)
{
    if (bytes <= HOST_SMALL_POST)
        tutti_host_copy(host, to, from, bytes, false);
    else
        tutti_host_post_large(host, &host->pairs[peer], to, from, bytes);
}

/* If both ranks of a trade write, each finds the lines in its own cache. */
TUTTI_INLINE void tutti_host_post_piece(const struct tutti_host *host, bool one_way, char *to,
                                        const char *from, uint64_t bytes)
{
    if (tutti_host_trades(host) && !one_way)
        tutti_host_copy(host, to, from, bytes, false);
    else
        tutti_host_post(host, host->member->rank, to, from, bytes);
}

/* Of one operand from each rank. */
TUTTI_INLINE struct tutti_fold tutti_host_describe_fold(const struct tutti_host *host,
                                                        const struct tutti_call *call, void *result,
                                                        uint64_t bytes)
{
    return (struct tutti_fold){
        .type = call->type,
        .op = call->op,
        .operands = host->shape.ranks,
        .sources = host->operands,
        .scales = host->scales,
        .result = result,
        .count = bytes >> __builtin_ctz(tutti_type_size(call->type)),
    };
}

TUTTI_INLINE bool tutti_host_in_collective(const struct tutti_host *host)
{
    return host->collective.index < host->batch.collectives;
}

#endif
