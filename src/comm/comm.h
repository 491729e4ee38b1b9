/* SPDX-License-Identifier: BSD-3-Clause */
/* A communicator, from its handle's birth to its end. */
#ifndef TUTTI_COMM_COMM_H
#define TUTTI_COMM_COMM_H

#include <pthread.h>
#include <sys/queue.h>

#include "comm/id.h"
#include "cuda/gpu.h"
#include "host/host.h"

enum tutti_comm_state {
    TUTTI_COMM_ENDED,
    TUTTI_COMM_STARTING,
    TUTTI_COMM_STARTED, /* also if init has failed: the member says */
};

/* Why a communicator takes no calls. */
enum tutti_bar {
    TUTTI_BAR_STARTING = 1 << 0,
    TUTTI_BAR_REVOKED = 1 << 1,
    TUTTI_BAR_SUSPENDED = 1 << 2,
    TUTTI_BAR_FAILED = 1 << 3, /* after init; never set, as the member says */
    TUTTI_BAR_JOB = 1 << 4,    /* the bits from here on count the jobs in the background */
    TUTTI_BAR_JOBS = -TUTTI_BAR_JOB,
};

/* How often a set of survivors has shrunk a communicator. */
struct tutti_shrink_count {
    struct tutti_secret set;
    uint64_t times;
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
    int cluster_size;
    int traffic_class; /* 0 or less if not set */
    bool collnet;
    int contexts; /* of one-sided calls */
    int signals;  /* in each */
    bool eager;   /* init opens the annex */
    char net[64];
    char name[96];
};

#define TUTTI_DEFAULT_OPTIONS \
    ((struct tutti_options){.blocking = true, .contexts = 1, .signals = 1})

/* What runs a rank's calls, as in struct tutti_comm. */
struct tutti_executor {
    struct tutti_host *host;
    struct tutti_gpu *gpu;
    struct tutti_span *span;
};

enum tutti_annex_state {
    TUTTI_ANNEX_CLOSED,
    TUTTI_ANNEX_OPENING,
    TUTTI_ANNEX_OPEN,
    TUTTI_ANNEX_FAILED,
};

struct tutti_comm {
    /* These outlive the communicator: watchdogs query handles that another thread has aborted. */
    uint64_t magic;
    _Atomic uint64_t users; /* callers in the low half, and holders in the high one */
    _Atomic enum tutti_comm_state state;
    STAILQ_ENTRY(tutti_comm) link;

    uint64_t serial; /* differs each time that the handle is reused */
    atomic_int bars;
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
    struct tutti_span *span;     /* in place of host; or, as the GPU rank's own, beside gpu */
    struct tutti_circle near;    /* the ranks of this host */
    uint64_t rounds;             /* times that all ranks have met since init */
    struct tutti_executor annex; /* see annex.h */
    _Atomic enum tutti_annex_state annex_state;
    struct tutti_error annex_failure;
    struct tutti_shrink_count *shrinks;
    size_t shrink_count;
    LIST_HEAD(, tutti_comm) unborn; /* children that an abort of this one must stop */
    LIST_ENTRY(tutti_comm) sibling;
    struct tutti_error outcome; /* of the latest jobs in the background */
    atomic_bool has_outcome;
    pthread_mutex_t draining; /* guards halted too */
    bool halted;
    bool connected;
    uint64_t logged; /* calls */
    uint64_t token;  /* what a host rank's barrier reduces */
    bool finalized;
    atomic_bool suspending; /* or resuming */
    atomic_bool destroying;
    atomic_bool revoked;  /* by ncclCommRevoke itself */
    atomic_bool reported; /* the program has been told of the member's failure */
    struct tutti_user_op *user_ops;
    size_t user_op_count;
};

TUTTI_INLINE struct tutti_executor tutti_comm_executor(const struct tutti_comm *comm)
{
    return (struct tutti_executor){comm->host, comm->gpu, comm->span};
}

/* Accepts one that is empty, and leaves it so. */
void tutti_executor_destroy(struct tutti_executor *executor, enum tutti_presence how);

/* A new handle, starting, with the caller as its one user. */
int tutti_comm_create(struct tutti_comm **commp);

/* Becomes a user of a handle that has not ended. A communicator is freed only once it has none. */
int tutti_comm_enter(struct tutti_comm *comm);
void tutti_comm_leave(struct tutti_comm *comm);

/* Whether the communicator can take work. This counts as telling the program of a failure. */
int tutti_comm_check(struct tutti_comm *comm);

/* The same, for a use that some bars do not stand in the way of. */
int tutti_comm_check_despite(struct tutti_comm *comm, int bars);

/*
 * Turns the caller's use into a job's hold, which revoking does not wait for. A job that then moves
 * to the background makes the communicator busy, and leaves its status for tutti_comm_poll().
 */
void tutti_comm_hold(struct tutti_comm *comm);
void tutti_comm_occupy(struct tutti_comm *comm);
void tutti_comm_release(struct tutti_comm *comm, bool occupied, int status);

/* Between these two, aborting the parent ends the child's waits as well. */
void tutti_comm_adopt(struct tutti_comm *parent, struct tutti_comm *child);
void tutti_comm_disown(struct tutti_comm *child);

/* What ncclCommGetAsyncError reports. Makes no CUDA call. */
int tutti_comm_poll(struct tutti_comm *comm);

/* For a holder. Drops all work as an abort does, but keeps the means to meet the other ranks. */
void tutti_comm_revoke(struct tutti_comm *comm);

/* For a holder. Waits for the work, and if that fails drops it, but leaves the failure to be seen.
 */
void tutti_comm_settle(struct tutti_comm *comm);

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

/* init.c: collective, unless status is a failure already. Runs on any thread. */
int tutti_comm_connect(struct tutti_comm *comm, int status);

/* One meeting, after init, of some of a communicator's ranks. */
struct tutti_round {
    struct tutti_secret secret; /* of this meeting alone */
    struct tutti_circle circle; /* its list of ranks, if any, is for the round's owner to free */
};

/* convene.c: these number the rounds, so they run in the program's call and not in a job. */
struct tutti_round tutti_round_of_all(struct tutti_comm *comm);
int tutti_round_without(struct tutti_comm *comm, const int *excluded, int count,
                        struct tutti_round *round);

/* Collective over the round, and contacts no other rank. The waits end if waiter is aborted. */
int tutti_comm_convene(struct tutti_comm *comm, const struct tutti_round *round,
                       struct tutti_member *waiter, struct tutti_bootstrap **bootstrapp);

/* A star of this host's ranks: perhaps the world itself, or NULL for a lone rank. */
int tutti_comm_convene_near(struct tutti_comm *comm, const struct tutti_secret *secret,
                            struct tutti_bootstrap *world, struct tutti_bootstrap **near);

/*
 * split.c: collective over the round. The child starts with its parent's rank and size. Unless it
 * has no colour, it is left ready to connect.
 */
enum {
    TUTTI_NO_COLOR = -1
};
int tutti_comm_split(struct tutti_comm *parent, const struct tutti_round *round, int color, int key,
                     struct tutti_comm *child);

/* init.c: takes over an array of ids for a handle that is starting. */
void tutti_comm_take_ids(struct tutti_comm *comm, struct tutti_id *ids, int count);

/* grow.c: collective over the parent. Gives the child the id, unless it is one that has it. */
int tutti_comm_spread_id(struct tutti_comm *parent, const struct tutti_round *round,
                         struct tutti_comm *child);

/* suspend.c: collective. A resume that fails leaves the communicator suspended. */
int tutti_comm_suspend(struct tutti_comm *comm, const struct tutti_round *round);
int tutti_comm_resume(struct tutti_comm *comm, const struct tutti_round *round);

const char *tutti_comm_path(const struct tutti_comm *comm);

#endif
