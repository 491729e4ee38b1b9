/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers: allocation and registration. */
#include "config.h"

#include <pthread.h>
#include <stdlib.h>

#include "api/api.h"
#include "comm/register.h"
#include "util/number.h"
#include "util/thread.h"

struct allocation {
    void *address;
    size_t size;
    struct tutti_gpu_place place;
    LIST_ENTRY(allocation) link;
};

TUTTI_INNERMOST_LOCK(lock);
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
    tutti_registrations_vacate(ptr, allocation->size);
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

static int memory_check_range(const void *buff, size_t size)
{
    if (size > UINTPTR_MAX - (uintptr_t)buff)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "size %zu is more than memory can hold", size);
    return TUTTI_OK;
}

/* It also succeeds on a communicator that has failed, as it runs in allocators' hooks. */
ncclResult_t pncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    struct tutti_registration *registration = NULL;
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclCommRegister", rc);
    rc = tutti_api_require(handle, "handle");
    if (!rc)
        rc = memory_check_range(buff, size);
    if (!rc && buff && size && self->member.settings.local_register)
        rc = tutti_registration_create(self, buff, size, &registration);
    if (handle)
        *handle = registration;
    tutti_comm_leave(self);
    return tutti_api_result("ncclCommRegister", rc);
}
TUTTI_EXPORT(ncclCommRegister);

/* Frameworks deregister before an abort, so no failure of the communicator stands in the way. */
static int memory_deregister(struct tutti_comm *comm, void *handle, bool is_window)
{
    int rc = tutti_comm_enter(comm);
    if (rc)
        return rc;
    if (handle && !tutti_registration_destroy(comm, handle, is_window))
        rc = tutti_fail(TUTTI_ERR_USAGE, "%s is not a registration of this communicator",
                        is_window ? "win" : "handle");
    tutti_comm_leave(comm);
    return rc;
}

ncclResult_t pncclCommDeregister(ncclComm_t comm, void *handle)
{
    return tutti_api_result("ncclCommDeregister",
                            memory_deregister(tutti_api_comm(comm), handle, false));
}
TUTTI_EXPORT(ncclCommDeregister);

ncclResult_t pncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win)
{
    return tutti_api_result("ncclCommWindowDeregister",
                            memory_deregister(tutti_api_comm(comm), win, true));
}
TUTTI_EXPORT(ncclCommWindowDeregister);
