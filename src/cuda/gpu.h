/* SPDX-License-Identifier: BSD-3-Clause */
/* The executor of GPU ranks: plans run in kernels, on the user's streams. */
#ifndef TUTTI_CUDA_GPU_H
#define TUTTI_CUDA_GPU_H

#include "net/bootstrap.h"
#include "plan/batch.h"
#include "span/span.h"

struct tutti_gpu;

/* A CUDA context, and its device. A host rank has neither. */
struct tutti_gpu_place {
    void *context;
    int device;
};

enum {
    TUTTI_CURRENT_DEVICE = -1,
    TUTTI_NO_DEVICE = -2
};

/*
 * Finds the calling thread's context, or a device's primary one. Unless the settings ask for a GPU,
 * a machine without one gives no context and no error.
 */
int tutti_gpu_locate(const struct tutti_settings *settings, int device,
                     struct tutti_gpu_place *place);

/* Records a CUDA event of the program's on one of its streams. */
int tutti_gpu_record(struct tutti_gpu_place place, void *event, void *stream);

/* Collective over the GPU ranks of a host: the size of this rank's pod (plan/map.h), or 1. */
int tutti_gpu_find_pod(struct tutti_gpu_place place, struct tutti_bootstrap *bootstrap, int ranks,
                       int *pod);

/* Collective. bootstrap is NULL for one rank. */
int tutti_gpu_create(struct tutti_member *member, struct tutti_gpu_place place,
                     struct tutti_bootstrap *bootstrap, struct tutti_gpu **gpup);

/* Collective over the world. Takes over the span, which it has yet to connect. */
int tutti_gpu_create_spanning(const struct tutti_meeting *meeting, struct tutti_gpu_place place,
                              struct tutti_span *span, struct tutti_gpu **gpup);

/* Stops whatever still runs, and frees the rank. Takes a bounded time. */
void tutti_gpu_destroy(struct tutti_gpu *gpu, enum tutti_presence how);

/* Stops whatever still runs, for good, and frees nothing. Takes a bounded time. */
void tutti_gpu_halt(struct tutti_gpu *gpu);

/* Tells kernels that wait to give up. Safe from any thread. */
void tutti_gpu_interrupt(struct tutti_gpu *gpu);

/* Enqueues a batch, and waits for no peer. */
int tutti_gpu_start(struct tutti_gpu *gpu, struct tutti_batch *batch);

/*
 * Follows the starts of all batches of a group, and passes on their status. Waits only if an output
 * is in pageable memory.
 */
int tutti_gpu_finish(struct tutti_gpu *gpu, int status);

/* Waits until all that was enqueued has run, or the rank has failed. */
int tutti_gpu_drain(struct tutti_gpu *gpu);

/* Turns a kernel's report of a fault into the member's failure. Makes no CUDA call. */
void tutti_gpu_poll(struct tutti_gpu *gpu);

/* A word on the GPU for calls that need some buffer. A rank that is alone has none. */
void *tutti_gpu_token(const struct tutti_gpu *gpu);

bool tutti_gpu_has_peer_access(const struct tutti_gpu *gpu);

/*
 * Has the host's other GPU ranks map a buffer, in the background. *serial is 0 if there is no need
 * or no way; puts have a need even among the ranks of one process. Awaiting says whether all of
 * them did. Recalling waits a moment at most.
 */
int tutti_gpu_lend(struct tutti_gpu *gpu, const void *base, size_t bytes, bool for_puts,
                   uint32_t *serial);
int tutti_gpu_await_loan(struct tutti_gpu *gpu, uint32_t serial, bool *mapped);
void tutti_gpu_recall(struct tutti_gpu *gpu, uint32_t serial);

/*
 * Where this rank has an address of a peer's loan, until it releases that; or NULL, if the loan is
 * over. The owner is numbered among the ranks of the host. Neither makes a CUDA call.
 */
char *tutti_gpu_hold_loan(struct tutti_gpu *gpu, int owner, uint32_t serial, uint64_t theirs);
void tutti_gpu_release_loan(struct tutti_gpu *gpu, int owner, uint32_t serial);

/* Collective over the ranks of a host. Init does it only where collectives need it. */
void tutti_gpu_allow_loans(struct tutti_gpu *gpu, struct tutti_bootstrap *near);

/* Whether memory is unknown to CUDA, so that only the processor can be relied on to reach it. */
bool tutti_gpu_is_pageable(const void *address);

/* NVML's number for a GPU, or -1 without NVML. */
int tutti_gpu_nvml_index(struct tutti_gpu_place place);

/* Slots that an idle rank has filled, less those that it has read, where suspending loses them. */
int tutti_gpu_count_slots(struct tutti_gpu *gpu, int64_t *balance);

/* Gives back an idle rank's working memory, but keeps its addresses: graphs hold them. */
void tutti_gpu_suspend(struct tutti_gpu *gpu);

/* Collective over the ranks of a host. near is NULL for a lone rank. To undo it, suspend. */
int tutti_gpu_resume(struct tutti_gpu *gpu, struct tutti_bootstrap *near);

/* Bytes of the GPU's memory that a rank has unless it is suspended. */
struct tutti_gpu_footprint {
    uint64_t released; /* by suspending */
    uint64_t kept;
};

struct tutti_gpu_footprint tutti_gpu_footprint(const struct tutti_gpu *gpu);

/* Memory that every GPU with peer access can use. *size is rounded up. */
int tutti_gpu_allocate(struct tutti_gpu_place place, size_t *size, void **address);
int tutti_gpu_free(struct tutti_gpu_place place, size_t size, void *address);

#endif
