/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * hwloc's functions for libnccl_static.a, where hwloc's own archive is missing or needs further
 * libraries. They call the machine's shared hwloc; without one, no topology can be made.
 */
#include "config.h"

#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <pthread.h>

static void *library;

/* Every hwloc 2 has this soname, and the structures that we were compiled with. */
static void loader_open_once(void)
{
    if (HWLOC_API_VERSION >> 16 == 2)
        library = dlopen("libhwloc.so.15", RTLD_NOW);
}

#define REAL(name) ((typeof(name) *)dlsym(library, #name))

int hwloc_topology_init(hwloc_topology_t *topologyp)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, loader_open_once);
    /* This function came last of those below, in hwloc 2.1. */
    if (library && REAL(hwloc_topology_set_components))
        return REAL(hwloc_topology_init)(topologyp);
    errno = ENOSYS;
    return -1;
}

int hwloc_topology_set_components(hwloc_topology_t topology, unsigned long flags, const char *name)
{
    return REAL(hwloc_topology_set_components)(topology, flags, name);
}

int hwloc_topology_set_type_filter(hwloc_topology_t topology, hwloc_obj_type_t type,
                                   enum hwloc_type_filter_e filter)
{
    return REAL(hwloc_topology_set_type_filter)(topology, type, filter);
}

int hwloc_topology_load(hwloc_topology_t topology)
{
    return REAL(hwloc_topology_load)(topology);
}

void hwloc_topology_destroy(hwloc_topology_t topology)
{
    REAL(hwloc_topology_destroy)(topology);
}

int hwloc_get_type_depth(hwloc_topology_t topology, hwloc_obj_type_t type)
{
    return REAL(hwloc_get_type_depth)(topology, type);
}

hwloc_obj_t hwloc_get_obj_by_depth(hwloc_topology_t topology, int depth, unsigned idx)
{
    return REAL(hwloc_get_obj_by_depth)(topology, depth, idx);
}
