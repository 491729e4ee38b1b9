/* SPDX-License-Identifier: BSD-3-Clause */
/* How far a GPU is from other GPUs and from NICs. What cannot be found out counts as far. */
#include "config.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#ifdef HAVE_HWLOC
#include <hwloc.h>
#endif

#include "cuda/rank.h"
#include "cuda/rdma.h"

struct gpu_bus {
    char id[32];
};

static struct {
    int (*init)(void);
    int (*find)(const char *, void **);
    int (*status)(void *, void *, int, int *);
    int (*index)(void *, unsigned *);
    bool ready;
} nvml;

/* Starting NVML is slow on a large machine, so a process keeps it. */
static void distance_start_nvml(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return;
    *(void **)&nvml.init = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    *(void **)&nvml.status = dlsym(library, "nvmlDeviceGetP2PStatus");
    *(void **)&nvml.index = dlsym(library, "nvmlDeviceGetIndex");
    nvml.ready = nvml.index && nvml.init && nvml.find && nvml.status && nvml.init() == 0;
    dlclose(library);
}

/* NVML, unlike CUDA, also knows the GPUs that CUDA_VISIBLE_DEVICES hides. */
static bool distance_find(const char *bus, void **device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, distance_start_nvml);
    return nvml.ready && nvml.find(bus, device) == 0;
}

int tutti_gpu_nvml_index(struct tutti_gpu_place place)
{
    struct gpu_bus bus;
    void *device;
    unsigned index;
    return cu.cuDeviceGetPCIBusId(bus.id, sizeof(bus.id), place.device) == CUDA_SUCCESS &&
                   distance_find(bus.id, &device) && nvml.index(device, &index) == 0
               ? (int)index
               : -1;
}

static bool distance_is_nvlink(const char *bus, const char *other)
{
    enum {
        NVLINK_CAPABILITY = 2
    };
    void *a;
    void *b;
    int status;
    return strcmp(bus, other) == 0 ||
           (distance_find(bus, &a) && distance_find(other, &b) &&
            nvml.status(a, b, NVLINK_CAPABILITY, &status) == 0 && status == 0);
}

bool tutti_distance_is_nvlink(const struct gpu_card *cards, int ranks, int rank)
{
    bool linked = true;
    for (int peer = 0; peer < ranks && linked; peer++)
        linked = distance_is_nvlink(cards[rank].bus, cards[peer].bus);
    return linked;
}

#ifdef HAVE_HWLOC
static hwloc_topology_t machine;

/* sysfs has all that is needed. The rest would rebind the thread, open displays or start GPUs. */
static void distance_load_once(void)
{
    static const char *const unwanted[] = {"x86",  "pci",  "gl",        "opencl", "cuda",
                                           "nvml", "rsmi", "levelzero", NULL};
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return;
    for (const char *const *name = unwanted; *name; name++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, *name);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(topology) == 0)
        machine = topology;
    else
        hwloc_topology_destroy(topology);
}

/* Loading is slow on a large machine, so a process keeps the result. */
static void *distance_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, distance_load_once);
    return machine;
}

static bool distance_descends(hwloc_obj_t object, hwloc_obj_t ancestor)
{
    while (object && object != ancestor)
        object = object->parent;
    return object != NULL;
}

static hwloc_obj_t distance_find_gpu(void *topology, const char *bus)
{
    return topology ? hwloc_get_pcidev_by_busidstring(topology, bus) : NULL;
}

static hwloc_obj_t distance_find_nic(void *topology, const char *name)
{
    for (hwloc_obj_t nic = NULL; topology && (nic = hwloc_get_next_osdev(topology, nic));) {
        if (nic->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS && nic->name &&
            strcmp(nic->name, name) == 0)
            return nic->parent->type == HWLOC_OBJ_PCI_DEVICE ? nic->parent : NULL;
    }
    return topology ? hwloc_get_pcidev_by_busidstring(topology, name) : NULL;
}

static enum tutti_distance distance_over_pci(void *topology, const char *bus, hwloc_obj_t b)
{
    hwloc_obj_t a = distance_find_gpu(topology, bus);
    if (!a || !b)
        return TUTTI_DISTANCE_ANY;
    hwloc_obj_t common = a;
    while (!distance_descends(b, common))
        common = common->parent;
    if (common->type != HWLOC_OBJ_BRIDGE ||
        common->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST)
        return hwloc_get_non_io_ancestor_obj(topology, a) ==
                       hwloc_get_non_io_ancestor_obj(topology, b)
                   ? TUTTI_DISTANCE_SOCKET
                   : TUTTI_DISTANCE_ANY;
    /* A switch shows as a bridge with a bridge below it for each port. */
    const bool near = (a->parent == common || a->parent->parent == common) &&
                      (b->parent == common || b->parent->parent == common);
    return near ? TUTTI_DISTANCE_SWITCH : TUTTI_DISTANCE_SWITCHES;
}
#else
#define distance_load() NULL
#define distance_find_gpu(topology, bus) (bus)
#define distance_find_nic(topology, name) (name)
#define distance_over_pci(topology, bus, other) \
    ((void)(topology), (void)(bus), (void)(other), TUTTI_DISTANCE_ANY)
#endif

static enum tutti_distance distance_between(const char *bus, const char *other)
{
    if (distance_is_nvlink(bus, other))
        return TUTTI_DISTANCE_NVLINK;
    void *topology = distance_load();
    return distance_over_pci(topology, bus, distance_find_gpu(topology, other));
}

bool tutti_distance_permits(const struct gpu_card *cards, int ranks, int rank)
{
    const struct gpu_card *mine = &cards[rank];
    bool permitted = mine->p2p_level != TUTTI_DISTANCE_NONE;
    for (int peer = 0; peer < ranks && permitted && mine->p2p_level != TUTTI_DISTANCE_ANY; peer++)
        permitted = (int)distance_between(mine->bus, cards[peer].bus) <= mine->p2p_level;
    return permitted;
}

/* Whether a rank is nearer to all of its aligned run of ranks than to any other. */
static bool distance_sets_apart(const struct gpu_bus *buses, int ranks, int rank, int run)
{
    enum tutti_distance inside = TUTTI_DISTANCE_NVLINK;
    enum tutti_distance outside = TUTTI_DISTANCE_ANY;
    for (int peer = 0; peer < ranks && inside < outside; peer++) {
        const enum tutti_distance distance = distance_between(buses[rank].id, buses[peer].id);
        if (peer / run == rank / run)
            inside = distance > inside ? distance : inside;
        else
            outside = distance < outside ? distance : outside;
    }
    return inside < outside;
}

int tutti_gpu_find_pod(struct tutti_gpu_place place, struct tutti_bootstrap *bootstrap, int ranks,
                       int *pod)
{
    struct gpu_bus mine = {""};
    struct gpu_bus *buses = NULL;
    cu.cuDeviceGetPCIBusId(mine.id, sizeof(mine.id), place.device);
    const int rc = tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&buses);
    *pod = 1;
    for (int run = 2; !rc && run < ranks && ranks % run == 0; run *= 2) {
        if (distance_sets_apart(buses, ranks, tutti_bootstrap_rank(bootstrap), run))
            *pod = run;
    }
    free(buses);
    return rc;
}

void tutti_distance_to_nics(const char *bus, const char *const *names, size_t count,
                            enum tutti_distance *distances)
{
    void *topology = distance_load();
    for (size_t i = 0; i < count; i++)
        distances[i] = distance_over_pci(topology, bus, distance_find_nic(topology, names[i]));
}
