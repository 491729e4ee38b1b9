/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "cuda/launcher.h"

int tutti_launch_lanes(struct tutti_gpu *gpu, const struct gpu_turn *turn, enum tutti_kernel kernel,
                       unsigned lanes, struct tutti_gpu_view *parameter)
{
    const unsigned blocks = (unsigned)tutti_min(lanes, gpu->blocks);
    const unsigned teams = (unsigned)tutti_divide_up(lanes, blocks);
    CUlaunchAttribute attributes[2];
    unsigned count = gpu->cluster > 1 ? tutti_cluster_describe(gpu, blocks, attributes) : 0;
    if (gpu->overlaps)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {blocks,
                                   1,
                                   1,
                                   teams * TUTTI_TEAM,
                                   1,
                                   1,
                                   teams * gpu->view.table_length * TUTTI_SHARED_PER_ENTRY,
                                   turn->stream,
                                   attributes,
                                   count};
    *parameter = gpu->view;
    parameter->counted = !turn->captured;
    int rc = tutti_order_begin(gpu, turn);
    if (!rc)
        rc = TUTTI_CUDA(cuLaunchKernelEx, &config, gpu->kernels[kernel], (void *[]){parameter},
                        NULL);
    /* In an island's single call, a team that has no lane leaves at once. */
    const bool exact = kernel >= TUTTI_KERNEL_SINGLE && !gpu->desk;
    return rc ? rc : tutti_order_end(gpu, turn, exact ? lanes : blocks * teams);
}

void tutti_launcher_reset(struct launcher *launcher)
{
    launcher->lanes = 0;
    launcher->used = 0;
    launcher->pending.collective_bytes = 0;
    launcher->pending.digest.tally = NULL;
    launcher->pending.cites = false;
    launcher->pending.is_convoy = false;
    launcher->pending.channels = launcher->gpu->channels;
}

static int launcher_single(struct launcher *launcher)
{
    struct tutti_gpu_single single;
    memcpy(&single.op, launcher->pending.items, sizeof(single.op));
    single.digest = launcher->pending.digest;
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, tutti_encode_kernel(&single.op),
                              launcher->lanes, &single.view);
}

static int launcher_plain(struct launcher *launcher, struct gpu_plain *plain)
{
    plain->head.digest = launcher->pending.digest;
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, TUTTI_KERNEL_PLAIN, launcher->lanes,
                              &plain->head.view);
}

static int launcher_messages(struct launcher *launcher)
{
    struct tutti_gpu_messages messages;
    memcpy(messages.transfers, launcher->pending.items, launcher->used);
    messages.channels = launcher->pending.channels;
    messages.digest = launcher->pending.digest;
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, TUTTI_KERNEL_MESSAGES,
                              launcher->lanes, &messages.view);
}

/* The usual batches have kernels with less to do, and with shorter parameters. */
int tutti_launcher_fire(struct launcher *launcher)
{
    struct tutti_gpu_batch *pending = &launcher->pending;
    const size_t used = launcher->used;
    struct gpu_plain plain;
    uint32_t first = 0;
    if (pending->collective_bytes && !pending->is_convoy)
        memcpy(&first, (char *)pending->items + offsetof(struct tutti_gpu_call, size),
               sizeof(first));
    if (first == used && used == sizeof(struct tutti_gpu_flagged))
        return launcher_single(launcher);
    if (first == used &&
        tutti_plain_make(launcher->gpu, (struct tutti_gpu_staged *)pending->items, &plain))
        return launcher_plain(launcher, &plain);
    if (!pending->collective_bytes && used <= sizeof((struct tutti_gpu_messages){}.transfers))
        return launcher_messages(launcher);
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, TUTTI_KERNEL_BATCH, launcher->lanes,
                              &pending->view);
}

int tutti_launcher_flush(struct launcher *launcher)
{
    const int rc = launcher->used ? tutti_launcher_fire(launcher) : TUTTI_OK;
    tutti_launcher_reset(launcher);
    return rc;
}

int tutti_launcher_reserve(struct launcher *launcher, size_t bytes, void **items)
{
    const int rc =
        launcher->used + bytes > TUTTI_BATCH_BYTES ? tutti_launcher_flush(launcher) : TUTTI_OK;
    *items = (char *)launcher->pending.items + launcher->used;
    launcher->used += bytes;
    return rc;
}
