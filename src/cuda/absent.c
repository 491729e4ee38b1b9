/* SPDX-License-Identifier: BSD-3-Clause */
/* The GPU executor of a build without CUDA. No rank gets a context, so the rest is never reached.
 */
#include "config.h"

#include "cuda/gpu.h"
#include "cuda/rdma.h"

#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */

static int absent_refuse(void)
{
    return tutti_fail(TUTTI_ERR_USAGE, "this Tutti was built without CUDA; build it with "
                                       "--with-cuda, or set TUTTI_DEVICE=host to use host memory");
}

int tutti_gpu_locate(const struct tutti_settings *settings, int device,
                     struct tutti_gpu_place *place)
{
    *place = (struct tutti_gpu_place){NULL, -1};
    /* Where there is a GPU, the program's buffers are probably on it. */
    const bool wanted =
        settings->device == TUTTI_DEVICE_GPU ||
        (settings->device == TUTTI_DEVICE_AUTO && access("/dev/nvidiactl", F_OK) == 0);
    return wanted ? absent_refuse() : TUTTI_OK;
}

int tutti_gpu_record(struct tutti_gpu_place place, void *event, void *stream)
{
    return absent_refuse();
}

int tutti_gpu_find_pod(struct tutti_gpu_place place, struct tutti_bootstrap *bootstrap, int ranks,
                       int *pod)
{
    return absent_refuse();
}

int tutti_gpu_create(struct tutti_member *member, struct tutti_gpu_place place,
                     struct tutti_bootstrap *bootstrap, struct tutti_gpu **gpup)
{
    return absent_refuse();
}

int tutti_gpu_create_spanning(const struct tutti_meeting *meeting, struct tutti_gpu_place place,
                              struct tutti_span *span, struct tutti_gpu **gpup)
{
    return absent_refuse();
}

void tutti_gpu_destroy(struct tutti_gpu *gpu, enum tutti_presence how)
{
}

void tutti_gpu_halt(struct tutti_gpu *gpu)
{
}

int tutti_gpu_count_slots(struct tutti_gpu *gpu, int64_t *balance)
{
    return absent_refuse();
}

void tutti_gpu_suspend(struct tutti_gpu *gpu)
{
}

int tutti_gpu_resume(struct tutti_gpu *gpu, struct tutti_bootstrap *near)
{
    return absent_refuse();
}

struct tutti_gpu_footprint tutti_gpu_footprint(const struct tutti_gpu *gpu)
{
    return (struct tutti_gpu_footprint){0};
}

void tutti_gpu_interrupt(struct tutti_gpu *gpu)
{
}

int tutti_gpu_start(struct tutti_gpu *gpu, struct tutti_batch *batch)
{
    return absent_refuse();
}

int tutti_gpu_finish(struct tutti_gpu *gpu, int status)
{
    return absent_refuse();
}

int tutti_gpu_drain(struct tutti_gpu *gpu)
{
    return absent_refuse();
}

void tutti_gpu_poll(struct tutti_gpu *gpu)
{
}

void *tutti_gpu_token(const struct tutti_gpu *gpu)
{
    return NULL;
}

bool tutti_gpu_has_peer_access(const struct tutti_gpu *gpu)
{
    return false;
}

int tutti_gpu_lend(struct tutti_gpu *gpu, const void *base, size_t bytes, bool for_puts,
                   uint32_t *serial)
{
    return absent_refuse();
}

int tutti_gpu_await_loan(struct tutti_gpu *gpu, uint32_t serial, bool *mapped)
{
    return absent_refuse();
}

void tutti_gpu_recall(struct tutti_gpu *gpu, uint32_t serial)
{
}

char *tutti_gpu_hold_loan(struct tutti_gpu *gpu, int owner, uint32_t serial, uint64_t theirs)
{
    return NULL;
}

void tutti_gpu_release_loan(struct tutti_gpu *gpu, int owner, uint32_t serial)
{
}

void tutti_gpu_allow_loans(struct tutti_gpu *gpu, struct tutti_bootstrap *near)
{
}

bool tutti_gpu_is_pageable(const void *address)
{
    return true;
}

int tutti_gpu_nvml_index(struct tutti_gpu_place place)
{
    return -1;
}

int tutti_gpu_allocate(struct tutti_gpu_place place, size_t *size, void **address)
{
    return absent_refuse();
}

int tutti_gpu_free(struct tutti_gpu_place place, size_t size, void *address)
{
    return absent_refuse();
}

bool tutti_rdma_inspect(struct tutti_gpu_place place, struct tutti_region *region)
{
    return false;
}

void *tutti_rdma_context(void)
{
    return NULL;
}

void tutti_rdma_enter(void *context)
{
}

void tutti_distance_to_nics(const char *bus, const char *const *names, size_t count,
                            enum tutti_distance *distances)
{
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
