/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "verbs/device.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/number.h"
#include "verbs/verbs.h"

#define SYMBOL(member, symbol) #symbol,

struct tutti_verbs_calls ibv;

static struct tutti_error unloaded;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, verbs_device) devices;

static int device_bind(void)
{
    static const char *const symbols[] = {TUTTI_VERBS_CALLS(SYMBOL) NULL};
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libibverbs does not load (%s); install rdma-core",
                          dlerror());
    for (size_t i = 0; symbols[i]; i++) {
        void *address = dlsym(library, symbols[i]);
        if (!address)
            return tutti_fail(TUTTI_ERR_SYSTEM,
                              "libibverbs lacks %s; install rdma-core 34 or later", symbols[i]);
        memcpy((char *)&ibv + i * sizeof(address), &address, sizeof(address));
    }
    return TUTTI_OK;
}

static void device_load_once(void)
{
    tutti_error_save(device_bind(), &unloaded);
}

/* iWARP and EFA have other transports, without this kind of reliable connection. */
static struct ibv_device *device_find(struct ibv_device **list, const char *name)
{
    for (; list && *list; list++) {
        if (strcmp((*list)->name, name) == 0 && (*list)->transport_type == IBV_TRANSPORT_IB)
            return *list;
    }
    return NULL;
}

int tutti_verbs_sift(struct tutti_survey *survey)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, device_load_once);
    if (unloaded.status)
        return tutti_error_restore(&unloaded);
    struct ibv_device **list = ibv.get_device_list(NULL);
    const size_t active = survey->count;
    survey->count = 0;
    for (size_t i = 0; i < active; i++) {
        if (device_find(list, survey->ports[i].device))
            survey->ports[survey->count++] = survey->ports[i];
    }
    if (list)
        ibv.free_device_list(list);
    if (survey->count)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_SYSTEM,
                      "%s is active, but libibverbs does not offer it as InfiniBand or RoCE; check "
                      "that /dev/infiniband is here and that its provider is installed",
                      survey->ports[0].device);
}

static void device_free(struct verbs_device *device)
{
    if (device->domain)
        ibv.dealloc_pd(device->domain);
    if (device->context)
        ibv.close_device(device->context);
    free(device);
}

static int device_start(const char *name, struct verbs_device *device)
{
    struct ibv_device_attr limits;
    struct ibv_device **list = ibv.get_device_list(NULL);
    struct ibv_device *found = device_find(list, name);
    errno = ENODEV;
    device->context = found ? ibv.open_device(found) : NULL;
    const int rc = device->context ? TUTTI_OK : tutti_fail_errno("ibv_open_device");
    if (list)
        ibv.free_device_list(list);
    if (rc)
        return rc;
    if ((errno = ibv.query_device(device->context, &limits)))
        return tutti_fail_errno("ibv_query_device");
    device->reads = tutti_min(16, tutti_min(limits.max_qp_rd_atom, limits.max_qp_init_rd_atom));
    device->domain = ibv.alloc_pd(device->context);
    return device->domain ? TUTTI_OK : tutti_fail_errno("ibv_alloc_pd");
}

static int device_add(const char *name, struct verbs_device **devicep)
{
    struct verbs_device *device = calloc(1, sizeof(*device));
    if (!device)
        return tutti_fail_memory();
    const int rc = device_start(name, device);
    if (rc) {
        device_free(device);
        return rc;
    }
    device->process = getpid();
    LIST_INSERT_HEAD(&devices, device, link);
    *devicep = device;
    return TUTTI_OK;
}

int tutti_ib_device_open(const char *name, struct verbs_device **devicep)
{
    pthread_mutex_lock(&lock);
    struct verbs_device *device = LIST_FIRST(&devices);
    while (device &&
           (device->process != getpid() || strcmp(device->context->device->name, name) != 0))
        device = LIST_NEXT(device, link);
    const int rc = device ? TUTTI_OK : device_add(name, &device);
    if (!rc) {
        device->users++;
        *devicep = device;
    }
    pthread_mutex_unlock(&lock);
    return rc;
}

void tutti_ib_device_close(struct verbs_device *device)
{
    pthread_mutex_lock(&lock);
    if (device && --device->users == 0) {
        LIST_REMOVE(device, link);
        device_free(device);
    }
    pthread_mutex_unlock(&lock);
}
