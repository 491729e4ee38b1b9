/* SPDX-License-Identifier: BSD-3-Clause */
/* Counts the machine's devices, with each of hwloc's functions that the library uses. */
#include <hwloc.h>
#include <stdio.h>

int main(void)
{
    hwloc_topology_t topology;
    int count = 0;
    if (hwloc_topology_init(&topology) ||
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      "linux") ||
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL) ||
        hwloc_topology_load(topology))
        return 1;
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(topology, device));)
        count++;
    hwloc_topology_destroy(topology);
    printf("%d\n", count);
    return 0;
}
