/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What "tutti status" reads. A process keeps one record for each of its ranks in a nameless file,
 * which a reader opens through /proc/PID/fd. So the kernel decides who may read, the process takes
 * no part in it and may be stopped, and nothing outlives the process.
 *
 * Each group of fields has one writer at a time, and nobody takes a lock. Times are those of
 * CLOCK_MONOTONIC, in nanoseconds.
 */
#ifndef TUTTI_NET_RECORD_H
#define TUTTI_NET_RECORD_H

#include "plan/call.h"
#include "util/error.h"

#define TUTTI_RECORD_FILE "tutti-status"

enum {
    TUTTI_RECORD_LAYOUT = 1,
    TUTTI_RECORD_STRIDE = 64 * 1024, /* a whole number of pages everywhere */
    TUTTI_RECORD_SLOTS = 16384,      /* that a reader looks at */
    TUTTI_RECORD_CALLS = 64,
    TUTTI_RECORD_WAITS = 64,
    TUTTI_RECORD_KINDS = TUTTI_KINDS,
    TUTTI_RECORD_SHOWN = 8, /* of the last calls */
};

enum tutti_phase {
    TUTTI_PHASE_STARTING,
    TUTTI_PHASE_READY,
    TUTTI_PHASE_SUSPENDED,
    TUTTI_PHASE_REVOKED,
    TUTTI_PHASE_FAILED,
};

struct tutti_record_call {
    struct tutti_signature signature;
    uint64_t number; /* among the collectives; 0 if it is not known */
    uint64_t at;
};

struct tutti_record_wait {
    struct tutti_record_call call; /* at is when the wait was first seen */
    uint64_t peer;
    uint64_t review; /* the latest that saw it */
};

struct tutti_record_total {
    uint64_t calls;
    uint64_t bytes;
};

struct tutti_record {
    uint64_t serial; /* 0 while the slot is free; released after the identity is written */
    uint64_t layout;

    uint64_t comm;
    int32_t rank;
    int32_t ranks;
    int64_t device; /* negative for a host rank */
    char name[96];
    char path[64];

    uint64_t phase; /* released after the cause */
    uint64_t phase_since;
    char cause[TUTTI_ERROR_TEXT];

    /* From whoever starts batches. */
    uint64_t calls;   /* released after a call is in the history */
    uint64_t running; /* how many of the latest calls are under way on the processor */
    uint64_t collectives;
    uint64_t queued;                                      /* collectives put on a stream */
    uint64_t unnumbered;                                  /* replays take numbers unseen */
    struct tutti_record_total totals[TUTTI_RECORD_KINDS]; /* bytes as in a tutti_call */
    struct tutti_record_call history[TUTTI_RECORD_CALLS];

    /* From the thread that watches kernels. */
    struct tutti_record_total replays;
    struct tutti_record_call replay; /* the latest */

    /* From whoever reviews the rank's waits. */
    uint64_t detours; /* peers whose data goes over TCP, as RDMA does not reach them */
    uint64_t review;
    uint64_t overflow; /* the latest review that saw more waits than fit */
    struct tutti_record_wait waits[TUTTI_RECORD_WAITS];
};

/* A review that has only just begun has yet to renew what the one before it saw. */
TUTTI_INLINE bool tutti_record_is_recent(uint64_t seen, uint64_t review)
{
    return seen && seen + 1 >= review;
}

/* The size of a call is that of its larger buffer. */
TUTTI_INLINE uint64_t tutti_record_size(enum tutti_kind kind, uint64_t bytes, int ranks)
{
    return kind == TUTTI_WAIT
               ? 0
               : bytes * (uint64_t)(tutti_traits[kind].scatters || tutti_traits[kind].gathers
                                        ? ranks
                                        : 1);
}

enum {
    TUTTI_RECORD_TEXT = TUTTI_SIGNATURE_TEXT + 48
};

/* Writes a call in words, with its number or its peer, and returns text. */
const char *tutti_record_describe(const struct tutti_record_call *call,
                                  char text[TUTTI_RECORD_TEXT]);

#endif
