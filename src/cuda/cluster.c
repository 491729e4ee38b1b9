/* SPDX-License-Identifier: BSD-3-Clause */
/* Launches blocks in clusters if asked to, which keeps them off most of a GPU's processor groups.
 */
#include "config.h"

#include "cuda/rank.h"

enum {
    LARGEST_CLUSTER = 8 /* that every GPU with clusters takes */
};

static CUlaunchAttribute cluster_attribute(unsigned size)
{
    return (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {size, 1, 1}};
}

/* How many of the largest blocks can be resident in clusters of a size. */
static uint64_t cluster_room(const struct tutti_gpu *gpu, unsigned size)
{
    const unsigned teams = gpu->shape.lanes / gpu->blocks;
    CUlaunchAttribute attribute = cluster_attribute(size);
    const CUlaunchConfig config = {size,
                                   1,
                                   1,
                                   teams * TUTTI_TEAM,
                                   1,
                                   1,
                                   teams * gpu->view.table_length * TUTTI_SHARED_PER_ENTRY,
                                   NULL,
                                   &attribute,
                                   1};
    int clusters = 0;
    if (cu.cuOccupancyMaxActiveClusters(&clusters, gpu->kernels[TUTTI_KERNEL_BATCH], &config))
        return 0;
    return (uint64_t)clusters * size;
}

/*
 * Blocks wait for one another, so clusters may only be as large as leaves room for all. Another
 * rank's blocks may be strewn anywhere, and so count twice.
 */
void tutti_cluster_choose(struct tutti_gpu *gpu, uint64_t sharers)
{
    const long asked = gpu->member->settings.cluster_size;
    gpu->cluster = 1;
    if (asked < 2 ||
        tutti_device_attribute(gpu->place.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) < 9)
        return;
    while (gpu->cluster < tutti_min(asked, LARGEST_CLUSTER) &&
           cluster_room(gpu, gpu->cluster + 1) >= (2 * sharers - 1) * gpu->blocks)
        gpu->cluster++;
    tutti_log(TUTTI_LOG_INFO, "%srank %d has clusters of up to %u blocks, of the %ld asked for",
              gpu->member->label, gpu->member->rank, gpu->cluster, asked);
}

unsigned tutti_cluster_describe(const struct tutti_gpu *gpu, unsigned blocks,
                                CUlaunchAttribute *attribute)
{
    unsigned size = gpu->cluster;
    while (size > 1 && blocks % size)
        size--;
    if (size > 1)
        *attribute = cluster_attribute(size);
    return size > 1;
}
