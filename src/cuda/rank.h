/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of the GPU executor share. Their functions run inside the rank's context. */
#ifndef TUTTI_CUDA_RANK_H
#define TUTTI_CUDA_RANK_H

#include <pthread.h>
#include <sys/queue.h>

#include "cuda/context.h"
#include "cuda/kernel/plain.h"
#include "net/segment.h"

/* What each rank tells the others at init. */
struct gpu_card {
    CUuuid uuid;
    char bus[32];
    uint64_t process[2]; /* equal among the ranks of one process, in which the next two are valid */
    CUcontext context;
    int device;
    int processors;
    int cache;   /* bytes of L2 */
    int company; /* the most ranks that have shared a GPU with this process, in any communicator */
    int min_blocks; /* 0 if not set */
    int max_blocks;
    int p2p_level;
    int stream_waits; /* enum tutti_wish */
    bool has_mps;
};

/* Every rank's segment, side by side: in the GPUs' memory, or else in pinned host memory. */
struct gpu_window {
    CUdeviceptr reserved;
    bool *mapped; /* by rank */
    struct tutti_segment host;
    bool registered;
};

/* The rolls of kernel/muster.h. All is zero unless the ranks take turns on a GPU. */
struct gpu_muster {
    struct tutti_segment segment;
    bool registered;
    CUdeviceptr rolls;
};

/* A graph that has captured calls of this rank. */
struct gpu_capture {
    cuuint64_t id;
    CUgraphNode last;   /* our latest kernel */
    CUgraphNode record; /* of the order's event, after that kernel */
    SLIST_ENTRY(gpu_capture) link;
};

/* Keeps launches in the order of their calls, whatever their streams. */
struct gpu_order {
    CUevent event;
    CUevent join;
    uint64_t launched;         /* teams, outside graphs */
    unsigned long long stream; /* the id of the last launch's */
    unsigned streak;           /* launches in a row on that stream */
    bool recorded;             /* the event follows all that has been launched */
    bool mixed;                /* a graph waits for the event, and records it */
    SLIST_HEAD(, gpu_capture) captures;
};

/* One launch on its way through the order. */
struct gpu_turn {
    CUstream stream;
    bool captured;
    cuuint64_t capture;
};

/* A buffer in pageable memory, and its stand-in on the GPU. */
struct gpu_bounce {
    CUdeviceptr device;
    char *output; /* NULL for an input */
    uint64_t bytes;
    CUstream stream;
    SLIST_ENTRY(gpu_bounce) link;
};

struct gpu_lull {
    _Atomic uint64_t steps; /* into and out of launching */
    uint64_t idle_at;       /* the steps after which no kernel was left */
    atomic_bool holds;
    int lookers;
    bool listed;
    LIST_ENTRY(tutti_gpu) link;
};

struct gpu_wait {
    uint64_t call;
    struct tutti_stall stall;
};

struct tutti_gpu {
    struct tutti_member *member;
    struct tutti_gpu_place place;
    CUfunction kernels[TUTTI_KERNELS];
    struct tutti_shape shape;
    struct tutti_gpu_view view;
    struct tutti_gpu_channels channels;
    uint32_t slots_offset; /* in a lane */
    unsigned blocks;
    unsigned cluster;    /* the most blocks in one */
    bool overlaps;       /* kernels can be placed while the one before them ends */
    bool reads_pageable; /* the GPU shares the host's page tables */
    int *peer_devices;   /* if all ranks are in one process: each device once */
    int peer_device_count;
    bool shares_context; /* with another rank */
    bool congested;      /* the last launch blocked */
    CUstream last_stream;
    uint64_t last_launch;    /* when */
    struct gpu_desk *desk;   /* NULL unless the rank spans islands; view is then of its host */
    struct gpu_loans *loans; /* NULL unless peers may map registered buffers */
    _Atomic uint64_t
        offered_until; /* order.launched, after the last that the host made an offer for */
    struct gpu_window window;
    struct gpu_muster muster;
    struct gpu_order order;
    struct gpu_lull lull;
    SLIST_HEAD(, gpu_bounce) bounces;

    size_t state_bytes;
    bool halting; /* halter has outlasted its caller's patience */
    pthread_t halter;

    struct tutti_gpu_status *status;
    uint64_t *scratch;      /* one pinned word */
    struct gpu_wait *waits; /* by peer */
    atomic_bool judging;    /* a thread is looking into the fault */
    uint64_t held_since;
    bool watched;
    LIST_ENTRY(tutti_gpu) link;
};

/* What init has at hand once the ranks of the view have described themselves. */
struct gpu_cards {
    struct gpu_card *all;
    CUstream stream;
};

/* cards.c: collective, unless bootstrap is NULL. The cards are released after a failure too. */
int tutti_cards_exchange(struct tutti_gpu *gpu, struct tutti_bootstrap *bootstrap, int status,
                         struct gpu_cards *cards);
void tutti_cards_release(struct gpu_cards *cards);
bool tutti_cards_share_process(const struct gpu_card *a, const struct gpu_card *b);

/* gpu.c */
int tutti_gpu_allocate_state(struct tutti_gpu *gpu, size_t bytes, CUstream stream);

/* layout.c: each sets everything from shape to blocks, and returns the bytes of the state. */
size_t tutti_layout_make(struct tutti_gpu *gpu, const struct gpu_card *cards);
size_t tutti_layout_desk(struct tutti_gpu *gpu, const struct gpu_card *cards, size_t working);

/* The slowest by which an island's ranks reach one another. Ranks of one GPU count as NVLink. */
enum gpu_link {
    GPU_LINK_NVLINK,
    GPU_LINK_PCIE,
    GPU_LINK_HOST_MEMORY,
};

/* Sets the sizes at which plans change. */
void tutti_layout_tune(struct tutti_shape *shape, enum gpu_link link);

/* cluster.c: the choice follows that of the blocks. Describing returns the attributes written. */
void tutti_cluster_choose(struct tutti_gpu *gpu, uint64_t sharers);
unsigned tutti_cluster_describe(const struct tutti_gpu *gpu, unsigned blocks,
                                CUlaunchAttribute *attribute);

/* launcher.c: the parameter starts with room for the view. */
int tutti_launch_lanes(struct tutti_gpu *gpu, const struct gpu_turn *turn, enum tutti_kernel kernel,
                       unsigned lanes, struct tutti_gpu_view *parameter);

/* muster.c. Creation is collective. */
int tutti_muster_create(struct tutti_gpu *gpu, const struct gpu_card *cards,
                        struct tutti_bootstrap *bootstrap);
void tutti_muster_destroy(struct gpu_muster *muster);
/* Makes the stream wait until every rank has finished the round of a collective. */
int tutti_muster_round(struct tutti_gpu *gpu, const struct gpu_turn *turn,
                       struct tutti_signature signature);
/* Counts transfers, and may make the stream wait until the senders have counted theirs. */
int tutti_muster_messages(struct tutti_gpu *gpu, const struct gpu_turn *turn,
                          const struct tutti_call *calls, size_t count, bool waits);
/* Lets the stream go on to the next kernel, which then waits or fails. Follows any verdict. */
void tutti_muster_interrupt(struct tutti_gpu *gpu);
/* Reports a stream that waits in the status, as a kernel would. Says whether there is one. */
bool tutti_muster_review(struct tutti_gpu *gpu);

/* distance.c: whether all pairs are as near as every rank's NCCL_P2P_LEVEL asks. */
bool tutti_distance_permits(const struct gpu_card *cards, int ranks, int rank);
bool tutti_distance_is_nvlink(const struct gpu_card *cards, int ranks, int rank);

/* window.c. Creation is collective. */
int tutti_window_create(struct tutti_gpu *gpu, const struct gpu_card *cards,
                        struct tutti_bootstrap *bootstrap, CUstream stream);
/* Leaves the rank without a window if there is no peer access. */
int tutti_window_try(struct tutti_gpu *gpu, const struct gpu_card *cards,
                     struct tutti_bootstrap *bootstrap, CUstream stream);
void tutti_window_destroy(struct tutti_gpu *gpu);
/* For a window with peer access. Filling is collective, and maps new zeros at the old addresses. */
void tutti_window_empty(struct tutti_gpu *gpu);
int tutti_window_fill(struct tutti_gpu *gpu, struct tutti_bootstrap *bootstrap, CUstream stream,
                      int status);

/* memory.c */
CUmemAllocationProp tutti_memory_properties(int device, bool for_nics);
CUmemAccessDesc tutti_memory_access(int device);
/* Whether tutti_gpu_allocate() maps its memory, so that it can be unmapped and then mapped anew. */
bool tutti_memory_is_virtual(int device);
int tutti_memory_map(int device, CUdeviceptr base, size_t size);
int tutti_memory_import(int fd, CUmemGenericAllocationHandle *handle);

/* buffers.c: gives pageable buffers a stand-in, and says whether every peer can reach a call's. */
int tutti_buffers_admit(struct tutti_gpu *gpu, struct tutti_batch *batch, CUstream stream);
bool tutti_buffers_offer(const struct tutti_gpu *gpu, const struct tutti_call *call,
                         struct tutti_gpu_staged *op);
/* Gives a send its offer, or a record to find it in, if its receiver may be able to read it. */
void tutti_buffers_offer_send(const struct tutti_gpu *gpu, struct tutti_gpu_transfer *send);
/* Lets the rank reach the plain allocations of another context. */
int tutti_buffers_reach(const struct tutti_gpu *gpu, CUcontext owner);
bool tutti_buffer_can_be_lent(const struct tutti_gpu *gpu, CUdeviceptr address);
bool tutti_buffer_is_plain(CUdeviceptr address);

/* loans.c. Creation is collective. Destruction accepts NULL, and follows the last kernel. */
int tutti_loans_create(struct tutti_gpu *gpu, const struct gpu_card *cards,
                       struct tutti_bootstrap *bootstrap);
/* drained says that the rank's kernels have run to their end. */
void tutti_loans_destroy(struct gpu_loans *loans, bool drained);

/* citations.c: gives a call that cites loans its offers, if all are mapped. Only while launching.
 */
bool tutti_citations_look_up(const struct tutti_gpu *gpu, const struct tutti_gpu_staged *op,
                             uint64_t *offers);
/* If a call's buffers are lent, has its kernel look them up in the docket's first row. */
bool tutti_citations_make(const struct tutti_gpu *gpu, const struct tutti_call *call,
                          struct tutti_gpu_staged *op);
/* The same two for a send, whose route they change. */
bool tutti_citations_look_up_send(struct tutti_gpu_transfer *send);
void tutti_citations_make_send(const struct tutti_gpu *gpu, struct tutti_gpu_transfer *send);

/* order.c */
int tutti_order_create(struct gpu_order *order);
void tutti_order_destroy(struct gpu_order *order);
int tutti_order_inspect(CUstream stream, struct gpu_turn *turn);
int tutti_order_begin(struct tutti_gpu *gpu, const struct gpu_turn *turn);
int tutti_order_end(struct tutti_gpu *gpu, const struct gpu_turn *turn, unsigned teams);
/* Makes one stream wait for what another holds now. */
int tutti_order_join(struct tutti_gpu *gpu, CUstream waiting, CUstream awaited);
int tutti_order_query(struct tutti_gpu *gpu, CUstream stream, struct tutti_member *member,
                      bool *idle);
/* Waits for all that was launched. Gives up when member fails, unless that is NULL. */
int tutti_order_drain(struct tutti_gpu *gpu, struct tutti_member *member);

/* Waits for a stream, and gives up in the same way. */
int tutti_stream_await(struct tutti_gpu *gpu, CUstream stream, struct tutti_member *member);

/* lull.c. A rank launches between entering and leaving. Beginning says whether there is a lull. */
void tutti_lull_add(struct tutti_gpu *gpu);
void tutti_lull_remove(struct tutti_gpu *gpu);
void tutti_lull_enter(struct tutti_gpu *gpu);
void tutti_lull_leave(struct tutti_gpu *gpu);
bool tutti_lull_begin(CUcontext context);
void tutti_lull_end(CUcontext context);

/* turnstile.c: entering returns what leaving takes. */
uint64_t tutti_turnstile_enter(struct tutti_gpu *gpu, const struct gpu_turn *launch);
void tutti_turnstile_leave(struct tutti_gpu *gpu, uint64_t ticket);

/* tally.c: the bytes that a state needs with its tally; a batch's way in; and the watcher's turn.
 */
size_t tutti_tally_extend(size_t state_bytes);
void tutti_tally_enqueue(const struct tutti_gpu *gpu, const struct tutti_batch *batch,
                         bool captured, struct tutti_gpu_digest *digest);
void tutti_tally_review(const struct tutti_gpu *gpu);

/* watch.c */
int tutti_watch_add(struct tutti_gpu *gpu);
void tutti_watch_remove(struct tutti_gpu *gpu);

struct gpu_plain {
    struct tutti_gpu_plain head;
    struct tutti_gpu_plain_row rows[TUTTI_FLAGGED_RANKS];
};

/* plain.c: says whether a call that is alone in its launch is plain, and if so describes it. */
bool tutti_plain_make(const struct tutti_gpu *gpu, const struct tutti_gpu_staged *op,
                      struct gpu_plain *plain);

/* Small calls that a launch offers to run side by side. */
struct gpu_convoy {
    unsigned lanes; /* that it needs, whether or not the peers agree */
    struct tutti_gpu_convoy head;
    struct tutti_gpu_buffers buffers[TUTTI_CONVOY_CALLS];
    unsigned pattern_count;
    struct tutti_gpu_flagged patterns[TUTTI_BATCH_BYTES / sizeof(struct tutti_gpu_flagged)];
};

/* convoy.c: takes at least one call. If it returns false, those taken are to run in turn. */
bool tutti_convoy_form(const struct tutti_gpu *gpu, const struct tutti_call *calls, size_t count,
                       struct gpu_convoy *convoy, size_t *taken);
/* Writes a batch's items, and returns their bytes. */
size_t tutti_convoy_write(const struct gpu_convoy *convoy, void *items);

/* encode.c: a call as the kernels take it. */
struct tutti_gpu_fold tutti_encode_fold(enum tutti_type type, enum tutti_operator op);
void tutti_encode_call(const struct tutti_call *call, struct tutti_gpu_call *op);
/* That, with its plan's cut, as the start of an item of so many bytes. */
void tutti_encode_head(const struct tutti_call *call, const struct tutti_plan *plan, size_t size,
                       struct tutti_gpu_call *op);
void tutti_encode_flagged(const struct tutti_gpu *gpu, const struct tutti_call *call,
                          const struct tutti_plan *plan, struct tutti_gpu_flagged *op);
/* The fastest one for a call that is alone in its launch. */
enum tutti_kernel tutti_encode_kernel(const struct tutti_gpu_flagged *op);

/* stages.c: the same for a plan that is not flagged. */
void tutti_stages_encode(const struct tutti_gpu *gpu, const struct tutti_call *call,
                         const struct tutti_plan *plan, struct tutti_gpu_staged *op);

#endif
