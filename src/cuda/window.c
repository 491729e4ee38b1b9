/* SPDX-License-Identifier: BSD-3-Clause */
/* Maps every rank's segment. Peer access is tried, not assumed, and all ranks fall back together.
 */
#include "config.h"

#include <stdlib.h>
#include <unistd.h>

#include "cuda/rank.h"

struct window_maker {
    struct tutti_gpu *gpu;
    struct tutti_bootstrap *bootstrap;
    CUstream stream;
    bool denied; /* the driver refused access, as it does between GPUs that have none */
};

static size_t window_size(const struct tutti_gpu *gpu)
{
    return (size_t)gpu->view.ranks * gpu->view.segment;
}

static CUdeviceptr window_segment(const struct tutti_gpu *gpu, int rank)
{
    return tutti_device_pointer(gpu->view.window) + (size_t)rank * gpu->view.segment;
}

/* Takes over the handle: the mapping alone keeps the memory, also after its owner has exited. */
static int window_map(struct window_maker *maker, int rank, CUmemGenericAllocationHandle handle)
{
    struct tutti_gpu *gpu = maker->gpu;
    const CUmemAccessDesc access = tutti_memory_access(gpu->place.device);
    int rc = TUTTI_CUDA(cuMemMap, window_segment(gpu, rank), gpu->view.segment, 0, handle, 0);
    cu.cuMemRelease(handle);
    if (rc)
        return rc;
    gpu->window.mapped[rank] = true;
    rc = TUTTI_CUDA(cuMemSetAccess, window_segment(gpu, rank), gpu->view.segment, &access, 1);
    maker->denied = rc != TUTTI_OK;
    return rc;
}

static int window_reserve(struct tutti_gpu *gpu)
{
    gpu->window.mapped = calloc((size_t)gpu->view.ranks, sizeof(bool));
    if (!gpu->window.mapped)
        return tutti_fail_memory();
    const int rc = TUTTI_CUDA(cuMemAddressReserve, &gpu->window.reserved, window_size(gpu),
                              2 * TUTTI_MIB, 0, 0);
    gpu->view.window = tutti_device_address(gpu->window.reserved);
    return rc;
}

static int window_export(struct window_maker *maker, int *fd)
{
    struct tutti_gpu *gpu = maker->gpu;
    const CUmemAllocationProp properties = tutti_memory_properties(gpu->place.device, gpu->desk);
    CUmemGenericAllocationHandle handle;
    int rc = TUTTI_CUDA(cuMemCreate, &handle, gpu->view.segment, &properties, 0);
    if (rc)
        return rc;
    const int exported =
        TUTTI_CUDA(cuMemExportToShareableHandle, fd, handle, properties.requestedHandleTypes, 0);
    rc = window_map(maker, gpu->view.rank, handle);
    if (!rc)
        rc = TUTTI_CUDA(cuMemsetD8Async, window_segment(gpu, gpu->view.rank), 0, gpu->view.segment,
                        maker->stream);
    if (!rc)
        rc = tutti_stream_await(gpu, maker->stream, gpu->member);
    return rc ? rc : exported;
}

static int window_import(struct window_maker *maker, int rank, int fd)
{
    CUmemGenericAllocationHandle handle;
    if (tutti_memory_import(fd, &handle) || window_map(maker, rank, handle))
        return tutti_fail(TUTTI_ERR_CUDA, "rank %d cannot map the GPU memory of rank %d: %s",
                          maker->gpu->view.rank, rank, tutti_error_text());
    return TUTTI_OK;
}

/* A rank that has failed goes through the exchanges all the same, to stay in step. */
static int window_exchange(struct window_maker *maker, int status)
{
    const struct tutti_gpu_view *view = &maker->gpu->view;
    int own = -1;
    int rc = status ? status : window_export(maker, &own);
    for (int rank = 0; rank < view->ranks; rank++) {
        int fd = rank == view->rank ? own : -1;
        const int shared = tutti_bootstrap_share(maker->bootstrap, rank, &fd);
        if (!rc)
            rc = shared;
        if (!rc && fd >= 0 && rank != view->rank)
            rc = window_import(maker, rank, fd);
        if (fd >= 0)
            close(fd);
    }
    return rc;
}

/* Neither kernel waits for a peer, so a broken path cannot hang them. */
static int window_probe(struct window_maker *maker, bool checks)
{
    struct tutti_gpu *gpu = maker->gpu;
    struct tutti_gpu_probe probe = {gpu->view, gpu->scratch, checks};
    *gpu->scratch = 0;
    int rc = tutti_kernel_launch(gpu->kernels[TUTTI_KERNEL_PROBE], 1, (unsigned)gpu->view.ranks,
                                 maker->stream, &probe);
    if (!rc)
        rc = tutti_stream_await(gpu, maker->stream, gpu->member);
    if (!rc && *gpu->scratch)
        rc = tutti_fail(TUTTI_ERR_CUDA,
                        "a test pattern did not pass between ranks %d and %d, as "
                        "happens when PCIe ACS or the IOMMU is on",
                        gpu->view.rank, (int)*gpu->scratch - 1);
    return tutti_bootstrap_agree(maker->bootstrap, rc);
}

static int window_prove(struct window_maker *maker, int status)
{
    int rc = tutti_bootstrap_agree(maker->bootstrap, status);
    if (!rc)
        rc = window_probe(maker, false);
    return rc ? rc : window_probe(maker, true);
}

static int window_pin(struct window_maker *maker)
{
    struct tutti_gpu *gpu = maker->gpu;
    struct tutti_segment *host = &gpu->window.host;
    CUdeviceptr base = 0;
    int rc = tutti_segment_share(maker->bootstrap, window_size(gpu), host, NULL);
    if (rc)
        return rc;
    /* The first touch puts a segment on its owner's NUMA node. */
    memset(host->base + (size_t)gpu->view.rank * gpu->view.segment, 0, gpu->view.segment);
    rc = tutti_bootstrap_agree(maker->bootstrap, TUTTI_OK);
    if (!rc)
        rc = TUTTI_CUDA(cuMemHostRegister, host->base, host->size, CU_MEMHOSTREGISTER_DEVICEMAP);
    gpu->window.registered = !rc;
    if (!rc)
        rc = TUTTI_CUDA(cuMemHostGetDevicePointer, &base, host->base, 0);
    gpu->view.window = tutti_device_address(base);
    return window_prove(maker, rc);
}

/* Whether any rank says yes. */
static int window_poll(struct window_maker *maker, bool *yes)
{
    bool *all;
    const int rc = tutti_bootstrap_gather(maker->bootstrap, yes, sizeof(*yes), (void **)&all);
    if (rc)
        return rc;
    for (int rank = 0; rank < maker->gpu->view.ranks; rank++)
        *yes |= all[rank];
    free(all);
    return TUTTI_OK;
}

/* Collective. A job makes many communicators, and only a process's first one warns. */
static int window_give_up(struct window_maker *maker)
{
    static atomic_bool warned;
    bool strict = !maker->denied && maker->gpu->member->settings.strict;
    const int rc = window_poll(maker, &strict);
    if (rc || strict)
        return rc ? rc : tutti_fail_strictly(TUTTI_ERR_CUDA, "peer access does not work");
    if (maker->gpu->view.rank != 0)
        return TUTTI_OK;
    tutti_error_describe("no peer access, so the GPUs talk through host memory: %s",
                         tutti_error_text());
    if (maker->denied || atomic_exchange(&warned, true))
        tutti_log(TUTTI_LOG_P2P, "%s", tutti_error_text());
    else
        tutti_warn(TUTTI_MESSAGE_NO_PEER_ACCESS, "%s", tutti_error_text());
    return TUTTI_OK;
}

int tutti_window_try(struct tutti_gpu *gpu, const struct gpu_card *cards,
                     struct tutti_bootstrap *bootstrap, CUstream stream)
{
    struct window_maker maker = {gpu, bootstrap, stream, false};
    bool forbidden = !tutti_distance_permits(cards, gpu->view.ranks, gpu->view.rank);
    int rc = window_poll(&maker, &forbidden);
    if (rc || forbidden)
        return rc;
    rc = window_prove(&maker, window_exchange(&maker, window_reserve(gpu)));
    if (!rc || tutti_bootstrap_is_broken(bootstrap))
        return rc;
    rc = window_poll(&maker, &maker.denied);
    if (!rc)
        rc = window_give_up(&maker);
    tutti_window_destroy(gpu);
    return rc;
}

int tutti_window_create(struct tutti_gpu *gpu, const struct gpu_card *cards,
                        struct tutti_bootstrap *bootstrap, CUstream stream)
{
    struct window_maker maker = {gpu, bootstrap, stream, false};
    const int rc = tutti_window_try(gpu, cards, bootstrap, stream);
    return rc || gpu->window.reserved ? rc : window_pin(&maker);
}

int tutti_window_fill(struct tutti_gpu *gpu, struct tutti_bootstrap *bootstrap, CUstream stream,
                      int status)
{
    struct window_maker maker = {gpu, bootstrap, stream, false};
    return window_prove(&maker, window_exchange(&maker, status));
}

void tutti_window_empty(struct tutti_gpu *gpu)
{
    bool *mapped = gpu->window.mapped;
    for (int rank = 0; mapped && rank < gpu->view.ranks; rank++) {
        if (mapped[rank])
            cu.cuMemUnmap(window_segment(gpu, rank), gpu->view.segment);
        mapped[rank] = false;
    }
}

void tutti_window_destroy(struct tutti_gpu *gpu)
{
    struct gpu_window *window = &gpu->window;
    tutti_window_empty(gpu);
    if (window->reserved)
        cu.cuMemAddressFree(window->reserved, window_size(gpu));
    if (window->registered)
        cu.cuMemHostUnregister(window->host.base);
    tutti_segment_unmap(&window->host);
    free(window->mapped);
    *window = (struct gpu_window){0};
    gpu->view.window = NULL;
}

bool tutti_gpu_has_peer_access(const struct tutti_gpu *gpu)
{
    return gpu->window.reserved != 0;
}
