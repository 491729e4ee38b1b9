/* SPDX-License-Identifier: BSD-3-Clause */
/* The GPU executor of a build without CUDA. No rank gets a context, so the rest is never reached.
 */
#include "config.h"

#include "cuda/gpu.h"
#include "cuda/rdma.h"

#include <unistd.h>

static int absent_refuse(void)
{
    return tutti_fail(TUTTI_ERR_USAGE, "this Tutti was built without CUDA; build it with "
                                       "--with-cuda, or set TUTTI_DEVICE=host to use host memory");
}

int tutti_gpu_locate(const struct tutti_settings *settings, int, struct tutti_gpu_place *place)
{
    *place = (struct tutti_gpu_place){NULL, -1};
    /* Where there is a GPU, the program's buffers are probably on it. */
    const bool wanted =
        settings->device == TUTTI_DEVICE_GPU ||
        (settings->device == TUTTI_DEVICE_AUTO && access("/dev/nvidiactl", F_OK) == 0);
    return wanted ? absent_refuse() : TUTTI_OK;
}

int tutti_gpu_record(struct tutti_gpu_place, void *, void *)
{
    return absent_refuse();
}

int tutti_gpu_find_pod(struct tutti_gpu_place, struct tutti_bootstrap *, int, int *)
{
    return absent_refuse();
}

int tutti_gpu_create(struct tutti_member *, struct tutti_gpu_place, struct tutti_bootstrap *,
                     struct tutti_gpu **)
{
    return absent_refuse();
}

int tutti_gpu_create_spanning(const struct tutti_meeting *, struct tutti_gpu_place,
                              struct tutti_span *, struct tutti_gpu **)
{
    return absent_refuse();
}

void tutti_gpu_destroy(struct tutti_gpu *, enum tutti_presence)
{
}

void tutti_gpu_halt(struct tutti_gpu *)
{
}

int tutti_gpu_count_slots(struct tutti_gpu *, int64_t *)
{
    return absent_refuse();
}

void tutti_gpu_suspend(struct tutti_gpu *)
{
}

int tutti_gpu_resume(struct tutti_gpu *, struct tutti_bootstrap *)
{
    return absent_refuse();
}

struct tutti_gpu_footprint tutti_gpu_footprint(const struct tutti_gpu *)
{
    return (struct tutti_gpu_footprint){0};
}

void tutti_gpu_interrupt(struct tutti_gpu *)
{
}

int tutti_gpu_start(struct tutti_gpu *, struct tutti_batch *)
{
    return absent_refuse();
}

int tutti_gpu_finish(struct tutti_gpu *, int)
{
    return absent_refuse();
}

int tutti_gpu_drain(struct tutti_gpu *)
{
    return absent_refuse();
}

void tutti_gpu_poll(struct tutti_gpu *)
{
}

void *tutti_gpu_token(const struct tutti_gpu *)
{
    return NULL;
}

bool tutti_gpu_has_peer_access(const struct tutti_gpu *)
{
    return false;
}

int tutti_gpu_lend(struct tutti_gpu *, const void *, size_t, bool, uint32_t *)
{
    return absent_refuse();
}

int tutti_gpu_await_loan(struct tutti_gpu *, uint32_t, bool *)
{
    return absent_refuse();
}

void tutti_gpu_recall(struct tutti_gpu *, uint32_t)
{
}

char *tutti_gpu_hold_loan(struct tutti_gpu *, int, uint32_t, uint64_t)
{
    return NULL;
}

void tutti_gpu_release_loan(struct tutti_gpu *, int, uint32_t)
{
}

void tutti_gpu_allow_loans(struct tutti_gpu *, struct tutti_bootstrap *)
{
}

bool tutti_gpu_is_pageable(const void *)
{
    return true;
}

int tutti_gpu_nvml_index(struct tutti_gpu_place)
{
    return -1;
}

int tutti_gpu_allocate(struct tutti_gpu_place, size_t *, void **)
{
    return absent_refuse();
}

int tutti_gpu_free(struct tutti_gpu_place, size_t, void *)
{
    return absent_refuse();
}

bool tutti_rdma_inspect(struct tutti_gpu_place, struct tutti_region *)
{
    return false;
}

void *tutti_rdma_context(void)
{
    return NULL;
}

void tutti_rdma_enter(void *)
{
}

void tutti_distance_to_nics(const char *, const char *const *, size_t, enum tutti_distance *)
{
}
