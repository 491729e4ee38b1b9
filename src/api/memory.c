/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers: allocation and registration. A NULL handle is NCCL's legal way to decline one. */
#include "config.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/api.h"
#include "cuda/rdma.h"
#include "span/span.h"
#include "util/number.h"

struct allocation {
    void *address;
    size_t size;
    struct tutti_gpu_place place;
    LIST_ENTRY(allocation) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, allocation) allocations;

static int memory_fill(struct allocation *allocation)
{
    struct tutti_settings settings;
    int rc = tutti_settings_read(&settings);
    if (!rc)
        rc = tutti_gpu_locate(&settings, TUTTI_CURRENT_DEVICE, &allocation->place);
    if (rc)
        return rc;
    if (allocation->size > PTRDIFF_MAX)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "size %zu is more than memory can hold",
                          allocation->size);
    if (allocation->place.context)
        return tutti_gpu_allocate(allocation->place, &allocation->size, &allocation->address);
    return posix_memalign(&allocation->address, 4 * TUTTI_KIB, allocation->size)
               ? tutti_fail_memory()
               : TUTTI_OK;
}

static int memory_allocate(void **ptr, size_t size)
{
    *ptr = NULL;
    if (size == 0)
        return TUTTI_OK;
    struct allocation *allocation = calloc(1, sizeof(*allocation));
    if (!allocation)
        return tutti_fail_memory();
    allocation->size = size;
    const int rc = memory_fill(allocation);
    if (rc) {
        free(allocation);
        return rc;
    }
    *ptr = allocation->address;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&allocations, allocation, link);
    pthread_mutex_unlock(&lock);
    return TUTTI_OK;
}

ncclResult_t pncclMemAlloc(void **ptr, size_t size)
{
    const int rc = tutti_api_require(ptr, "ptr");
    return tutti_api_result("ncclMemAlloc", rc ? rc : memory_allocate(ptr, size));
}
TUTTI_EXPORT(ncclMemAlloc);

static int memory_free(void *ptr)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = LIST_FIRST(&allocations);
    while (allocation && allocation->address != ptr)
        allocation = LIST_NEXT(allocation, link);
    if (allocation)
        LIST_REMOVE(allocation, link);
    pthread_mutex_unlock(&lock);
    if (!allocation)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "ptr (%p) is not from ncclMemAlloc, or was freed",
                          ptr);
    int rc = TUTTI_OK;
    if (allocation->place.context)
        rc = tutti_gpu_free(allocation->place, allocation->size, ptr);
    else
        free(ptr);
    free(allocation);
    return rc;
}

ncclResult_t pncclMemFree(void *ptr)
{
    return tutti_api_result("ncclMemFree", ptr ? memory_free(ptr) : TUTTI_OK);
}
TUTTI_EXPORT(ncclMemFree);

/* These also succeed on a communicator that has failed, as frameworks deregister before an abort.
 */
static int memory_check_comm(ncclComm_t comm)
{
    const int rc = tutti_comm_enter(tutti_api_comm(comm));
    if (!rc)
        tutti_comm_leave(tutti_api_comm(comm));
    return rc;
}

static int memory_refuse(const char *name)
{
    return tutti_fail(TUTTI_ERR_USAGE, "%s is not a registration of this communicator", name);
}

/* The link between hosts, if it has a use for registered memory. */
static struct tutti_link *memory_find_link(struct tutti_comm *comm)
{
    if (atomic_load(&comm->state) != TUTTI_COMM_STARTED || !comm->span)
        return NULL;
    struct tutti_link *link = tutti_span_link(comm->span);
    return link->ops->enrol ? link : NULL;
}

/* A buffer works unregistered too, so a failure costs only speed. */
static void *memory_enrol(struct tutti_comm *comm, struct tutti_region region)
{
    static atomic_bool warned;
    struct tutti_link *link = memory_find_link(comm);
    void *handle = NULL;
    if (!link || !region.base || !region.bytes ||
        (comm->place.context && !tutti_rdma_inspect(comm->place, &region)))
        return NULL;
    if (link->ops->enrol(link, &region, &handle) && !atomic_exchange(&warned, true))
        tutti_log(TUTTI_LOG_WARN, "ncclCommRegister declines a buffer, which will be copied: %s",
                  tutti_error_text());
    if (region.dmabuf >= 0)
        close(region.dmabuf);
    return handle;
}

ncclResult_t pncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclCommRegister", rc);
    rc = tutti_api_require(handle, "handle");
    if (!rc)
        *handle = memory_enrol(self, (struct tutti_region){buff, size, .dmabuf = -1});
    tutti_comm_leave(self);
    return tutti_api_result("ncclCommRegister", rc);
}
TUTTI_EXPORT(ncclCommRegister);

ncclResult_t pncclCommDeregister(ncclComm_t comm, void *handle)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclCommDeregister", rc);
    struct tutti_link *link = memory_find_link(self);
    if (handle && !(link && link->ops->dismiss(link, handle)))
        rc = memory_refuse("handle");
    tutti_comm_leave(self);
    return tutti_api_result("ncclCommDeregister", rc);
}
TUTTI_EXPORT(ncclCommDeregister);

ncclResult_t pncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win,
                                     int winFlags)
{
    (void)winFlags;
    int rc = memory_check_comm(comm);
    if (!rc)
        rc = tutti_api_require(win, "win");
    if (!rc)
        rc = tutti_api_require(buff, "buff");
    if (!rc && size == 0)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "size is 0");
    if (!rc)
        *win = NULL;
    return tutti_api_result("ncclCommWindowRegister", rc);
}
TUTTI_EXPORT(ncclCommWindowRegister);

ncclResult_t pncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win)
{
    return tutti_api_result("ncclCommWindowDeregister",
                            win ? memory_refuse("win") : memory_check_comm(comm));
}
TUTTI_EXPORT(ncclCommWindowDeregister);
