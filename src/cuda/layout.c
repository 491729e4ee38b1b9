/* SPDX-License-Identifier: BSD-3-Clause */
/* Divides a rank's memory budget among lanes and channels. Every rank computes the same layout. */
#include "config.h"

#include <stdlib.h>

#include "cuda/rank.h"

/* With the state and the lines, these keep a rank within 32 MiB. */
#define FLAGGED_BUDGET (8 * TUTTI_MIB)
#define SLOTS_BUDGET (12 * TUTTI_MIB)
#define CHANNELS_BUDGET (7 * TUTTI_MIB)

enum {
    DEFAULT_BLOCKS = 32,
    MOST_BLOCKS = 64,
    BLOCK_SHARED = 48 * 1024,
};

static uint64_t tune(const char *name, uint64_t value)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 0) : value;
}

/*
 * Blocks that wait for one another must all be resident, so ranks that share a GPU divide it. By
 * default they leave half of it to the program's kernels and to a second communicator.
 */
static uint64_t layout_blocks_of(const struct gpu_card *cards, int ranks,
                                 const struct gpu_card *card)
{
    uint64_t sharing = 0;
    for (int rank = 0; rank < ranks; rank++)
        sharing += memcmp(&cards[rank].uuid, &card->uuid, sizeof(card->uuid)) == 0;
    const uint64_t fitting = (uint64_t)card->processors / tutti_max(sharing, 1);
    uint64_t blocks =
        tutti_min(DEFAULT_BLOCKS, tutti_min((uint64_t)card->processors / 4, fitting / 2));
    blocks = card->max_blocks ? (uint64_t)card->max_blocks
                              : tutti_max(blocks, (uint64_t)card->min_blocks);
    return tutti_max(1, tutti_min(blocks, tutti_min(fitting, MOST_BLOCKS)));
}

static void layout_lanes(struct tutti_gpu *gpu, const struct gpu_card *cards)
{
    struct tutti_shape *shape = &gpu->shape;
    uint64_t blocks = MOST_BLOCKS;
    uint64_t fewest = 1;
    for (int rank = 0; rank < shape->ranks; rank++) {
        blocks = tutti_min(blocks, layout_blocks_of(cards, shape->ranks, &cards[rank]));
        fewest = tutti_max(fewest, (uint64_t)cards[rank].min_blocks);
    }
    gpu->blocks = (unsigned)blocks;
    gpu->view.shared_stride = tutti_gpu_shared_stride(shape->ranks);
    shape->lanes =
        (uint32_t)(blocks * tutti_min(TUTTI_TEAMS, BLOCK_SHARED / gpu->view.shared_stride));
    shape->min_lanes = (uint32_t)tutti_min(fewest, blocks);
}

static uint32_t layout_fit(uint64_t wanted, uint64_t least, uint64_t most, uint64_t unit)
{
    return (uint32_t)tutti_round_down(tutti_max(least, tutti_min(wanted, most)), unit);
}

static void layout_sizes(struct tutti_shape *shape)
{
    const uint64_t ranks = (uint64_t)shape->ranks;
    const uint64_t lanes = shape->lanes;
    /* There are two inboxes, and flags double what they hold. */
    if (ranks <= TUTTI_FLAGGED_RANKS)
        shape->flagged =
            layout_fit(FLAGGED_BUDGET / 4 / lanes / ranks, 256, 32 * TUTTI_KIB / ranks, 256);
    /* There are two slots, each with a relay slot for one rank's part of it. */
    const uint64_t part = layout_fit(SLOTS_BUDGET / 2 / lanes / (ranks + 1), 512,
                                     tune("T_SLOT", 64 * TUTTI_KIB) / ranks, 512);
    shape->slot = (uint32_t)(part * ranks);

    /* Half of the lanes can send to one peer while the others receive from another. */
    const uint64_t pair = CHANNELS_BUDGET / 2 / (ranks - 1);
    shape->channels = layout_fit(pair / (16 * TUTTI_KIB), 1, lanes / 2, 1);
    shape->channel_slot =
        layout_fit(pair / shape->channels, 4 * TUTTI_KIB, 32 * TUTTI_KIB, 2 * TUTTI_KIB);

    shape->grain = (uint32_t)tune("T_GRAIN", 2 * TUTTI_KIB);
    shape->flagged_hop = tune("T_HOP", 256 * TUTTI_KIB);
    shape->flagged_most = tune("T_MOST", 2 * TUTTI_MIB);
    shape->links = true;
}

size_t tutti_layout_make(struct tutti_gpu *gpu, const struct gpu_card *cards)
{
    const struct tutti_shape *shape = &gpu->shape;
    struct tutti_gpu_view *view = &gpu->view;
    layout_lanes(gpu, cards);
    layout_sizes(&gpu->shape);
    view->tune = (uint32_t)tune("T_TUNE", 0);
    if (!tune("T_PDL", 1))
        gpu->overlaps = false;

    const uint32_t ranks = (uint32_t)shape->ranks;
    const uint64_t channels = (uint64_t)(ranks - 1) * shape->channels;
    view->lanes = shape->lanes;
    view->cells = shape->flagged / 8;
    view->flag_mask = (1U << (gpu->member->settings.flag_bits - 1)) - 1;
    view->slots_offset =
        (uint32_t)((ranks + 1) * sizeof(struct tutti_gpu_line)) + 2 * ranks * view->cells * 16;
    view->relay_offset = shape->slot;
    view->slot_stride = shape->slot + tutti_shape_part(shape);
    view->lane_stride = view->slots_offset + 2 * view->slot_stride;
    view->channels = shape->channels;
    view->channel_slot = shape->channel_slot;
    view->channel_lines_offset = (uint64_t)shape->lanes * view->lane_stride;
    view->channel_slots_offset = tutti_round_up(
        view->channel_lines_offset + channels * sizeof(struct tutti_gpu_channel_line), 4096);
    view->segment = tutti_round_up(view->channel_slots_offset + channels * 2 * shape->channel_slot,
                                   2 * TUTTI_MIB);
    return sizeof(struct tutti_gpu_state) + shape->lanes * sizeof(struct tutti_gpu_counts) +
           channels * sizeof(struct tutti_gpu_channel_counts);
}
