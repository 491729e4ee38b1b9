/* SPDX-License-Identifier: BSD-3-Clause */
/* A communicator, from its handle's birth to its end. */
#ifndef TUTTI_COMM_COMM_H
#define TUTTI_COMM_COMM_H

#include <sys/queue.h>

#include "comm/id.h"
#include "cuda/gpu.h"
#include "host/host.h"

enum tutti_comm_state {
    TUTTI_COMM_ENDED,
    TUTTI_COMM_STARTING,
    TUTTI_COMM_STARTED, /* also if init has failed: the member says */
};

struct tutti_user_op {
    bool live;
    enum tutti_type type;
    uint64_t scale;
    const void *scale_address;
};

/* What a program's config asks for. The settings override it. */
struct tutti_options {
    bool blocking;
    int min_ctas; /* 0 if not set */
    int max_ctas;
    int traffic_class; /* 0 or less if not set */
    char net[64];
    char name[96];
};

struct tutti_comm {
    /* These outlive the communicator: watchdogs query handles that another thread has aborted. */
    uint64_t magic;
    atomic_int users;
    _Atomic enum tutti_comm_state state;
    STAILQ_ENTRY(tutti_comm) link;

    uint64_t serial; /* differs each time that the handle is reused */
    struct tutti_member member;
    struct tutti_options options;
    struct tutti_gpu_place place;
    struct tutti_secret secret;
    unsigned char host_key[TUTTI_KEY_BYTES];
    struct tutti_id *ids; /* until init is over; NULL for a child */
    int id_count;
    struct tutti_tree *tree;  /* NULL if the ranks can meet on one host */
    struct tutti_error unfit; /* what is wrong with this rank, for init to tell the others */
    struct tutti_host *host;  /* after init, exactly one of these */
    struct tutti_gpu *gpu;
    struct tutti_span *span; /* in place of host; or, as the GPU rank's own, beside gpu */
    uint64_t splits;
    uint64_t logged; /* calls */
    bool finalized;
    atomic_bool reported; /* the program has been told of the member's failure */
    struct tutti_user_op *user_ops;
    size_t user_op_count;
};

/* A new handle, starting, with the caller as its one user. */
int tutti_comm_create(struct tutti_comm **commp);

/* Becomes a user of a handle that has not ended. A communicator is freed only once it has none. */
int tutti_comm_enter(struct tutti_comm *comm);
void tutti_comm_leave(struct tutti_comm *comm);

/* Whether the communicator can take work. This counts as telling the program of a failure. */
int tutti_comm_check(struct tutti_comm *comm);

/* Waits for the work that was enqueued. */
int tutti_comm_drain(struct tutti_comm *comm);

/* These take over the caller's use. Abort is local, and takes a bounded time. */
int tutti_comm_destroy(struct tutti_comm *comm);
void tutti_comm_abort(struct tutti_comm *comm);

/*
 * init.c: takes the calling thread's settings and device for a new handle. A failure is kept in
 * unfit, so that the other ranks can be told of it.
 */
void tutti_comm_configure(struct tutti_comm *comm, int rank, int ranks, int device,
                          struct tutti_options options);

/*
 * meet.c: collective. Settles the secret, and gives a bootstrap of all ranks unless there is only
 * one. The caller destroys it, after a failure too.
 */
int tutti_comm_meet(struct tutti_comm *comm, struct tutti_bootstrap **world);

/* init.c: collective. Runs on any thread. */
int tutti_comm_connect(struct tutti_comm *comm);

/* split.c: collective over the parent. Leaves child, unless it is NULL, ready to connect. */
int tutti_comm_split(struct tutti_comm *parent, uint64_t number, int color, int key,
                     struct tutti_comm *child);

const char *tutti_comm_path(const struct tutti_comm *comm);

#endif
