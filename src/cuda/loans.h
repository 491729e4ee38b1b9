/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A registered buffer is lent to the other ranks of its host, which map it. Each rank has a thread
 * that lends and one that borrows, so neither side's program waits for the other's.
 */
#ifndef TUTTI_CUDA_LOANS_H
#define TUTTI_CUDA_LOANS_H

#include "cuda/rank.h"

enum gpu_loan_state {
    LOAN_PENDING,
    LOAN_MAPPED, /* by every peer */
    LOAN_REFUSED,
    LOAN_RECALLED, /* and so the lending thread's, to free */
};

struct gpu_loan {
    uint32_t serial;
    enum gpu_loan_state state;
    CUdeviceptr base;
    size_t bytes;
    unsigned long long allocations[2]; /* the driver's ids, at the first and the last byte */
    uint64_t *record;                  /* see tutti_gpu_citation */
    bool shown;                        /* to some peer */
    LIST_ENTRY(gpu_loan) link;
};

enum gpu_parcel_kind {
    PARCEL_PLAIN,   /* a whole allocation of cuMemAlloc */
    PARCEL_MAPPING, /* one of the mappings of cuMem that lie under a loan, with its descriptor */
    PARCEL_RECALL,
    PARCEL_FAREWELL, /* the lender's kernels have ended, and left no offer open; has no answer */
};

/* What a lender sends. The answer is where the borrower has the loan's first parcel, or 0. */
struct gpu_parcel {
    uint32_t kind;
    uint32_t serial;
    CUdeviceptr start; /* of all parcels of the loan, as the lender has them */
    uint64_t extent;
    uint64_t offset;
    uint64_t bytes;
    CUipcMemHandle handle;
};

/* Opens a connection. */
struct gpu_greeting {
    unsigned char proof[TUTTI_SECRET_BYTES];
    int rank;
};

/* A peer's loan, as this rank has it. */
struct gpu_mapping {
    int owner;
    struct gpu_parcel first;
    CUdeviceptr address;
    uint64_t mapped; /* bytes */
    int holds;
    LIST_ENTRY(gpu_mapping) link;
};

/* Records in pinned memory. Graphs point to them, so they last as long as the rank. */
struct gpu_shelf {
    uint64_t *records;
    size_t used;
    SLIST_ENTRY(gpu_shelf) link;
};

struct gpu_loans {
    struct tutti_gpu *gpu;
    struct tutti_member member; /* for the threads' waits: they may outlive the communicator's */
    struct tutti_secret secret;
    struct gpu_card *cards;

    pthread_mutex_t lock; /* guards the lists and their members, and is held over no wait */
    pthread_cond_t changed;
    LIST_HEAD(, gpu_loan) lent;
    LIST_HEAD(, gpu_loan) spare; /* each with its record */
    LIST_HEAD(, gpu_mapping) mappings;
    LIST_HEAD(, gpu_mapping) closing; /* plain ones that are over, and wait for a lull */
    SLIST_HEAD(, gpu_shelf) shelves;
    uint32_t serials;
    atomic_int count; /* of lent */
    int recalls;      /* that are unfinished */
    bool ended;       /* a peer has gone, so nothing is offered any more */

    pthread_mutex_t fetching;
    bool lends;
    pthread_t lender;
    int *outgoing; /* sockets, by rank */
    bool borrows;
    pthread_t borrower;
    struct pollfd *incoming; /* by rank, and then the listener */
};

/* loans.c */
struct tutti_secret tutti_loans_derive(const struct gpu_loans *loans, const char *purpose,
                                       int rank);
/* Needs the lock. Recalls a loan whose memory the program has freed without a word. */
bool tutti_loan_is_live(struct gpu_loans *loans, struct gpu_loan *loan);
/* Needs the lock. Launches that begin from now on do not offer the loan. */
void tutti_loan_conceal(const struct gpu_loans *loans, const struct gpu_loan *loan);
/* Waits for the launches that may still use what has been concealed. Fails if the rank ends first.
 */
int tutti_loans_outlast(struct gpu_loans *loans);

/* lender.c and borrower.c: the threads, which end once the member is aborted. */
void *tutti_lender_run(void *argument);
void *tutti_borrower_run(void *argument);
/* For when no kernel of this rank can use them. */
void tutti_borrower_drop(struct gpu_loans *loans, int owner);
void tutti_borrower_close(struct gpu_loans *loans);

#endif
