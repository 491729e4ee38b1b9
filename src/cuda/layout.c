/* SPDX-License-Identifier: BSD-3-Clause */
/* Divides a rank's memory budget among lanes and channels. Every rank computes the same layout. */
#include "config.h"

#include "cuda/kernel/desk.h"
#include "cuda/rank.h"

/* With the state and the lines, these keep a rank within 32 MiB. */
#define FLAGGED_BUDGET (8 * TUTTI_MIB)
#define SLOTS_BUDGET (12 * TUTTI_MIB)
#define CHANNELS_BUDGET (7 * TUTTI_MIB)

enum {
    DEFAULT_BLOCKS = 32,
    MOST_BLOCKS = 64,
    BLOCK_SHARED = 48 * 1024,
    NOTE_CHANNELS = 64,
    LEAST_SLOT = 32 * 1024,
    CACHE_SHARE = 6, /* of which the slots of one round may take one part */
};

/* The cost model, in microseconds and in bytes a microsecond. */
enum {
    FENCE = 2,
    ROUND = 6, /* a fence, a trip, and a pass over the slots */
    LANE_RATE = 3584,
    PCIE_RATE = 24 * 1024,
    HOST_MEMORY_RATE = 16 * 1024,
};

static uint64_t layout_sharers(const struct gpu_card *cards, int ranks, const struct gpu_card *card)
{
    uint64_t sharing = 0;
    for (int rank = 0; rank < ranks; rank++)
        sharing += memcmp(&cards[rank].uuid, &card->uuid, sizeof(card->uuid)) == 0;
    return tutti_max(sharing, 1);
}

/*
 * Blocks that wait for one another must all be resident, so ranks that share a GPU divide it. By
 * default they leave half of it to the program's kernels and to a second communicator. The
 * ranks that a subgroup leaves out are still there, in subgroups of their own.
 */
static uint64_t layout_blocks_of(const struct gpu_card *cards, int ranks,
                                 const struct gpu_card *card)
{
    const uint64_t sharing = layout_sharers(cards, ranks, card);
    const uint64_t fitting = (uint64_t)card->processors / sharing;
    const uint64_t parts = 2 * tutti_max(2, tutti_max(sharing, (uint64_t)card->company));
    uint64_t blocks = tutti_min(DEFAULT_BLOCKS, (uint64_t)card->processors / parts);
    blocks = card->max_blocks ? (uint64_t)card->max_blocks
                              : tutti_max(blocks, (uint64_t)card->min_blocks);
    return tutti_max(1, tutti_min(blocks, tutti_min(fitting, MOST_BLOCKS)));
}

static void layout_lanes(struct tutti_gpu *gpu, const struct gpu_card *cards, uint64_t blocks)
{
    struct tutti_shape *shape = &gpu->shape;
    uint64_t fewest = 1;
    for (int rank = 0; rank < shape->ranks; rank++) {
        blocks = tutti_min(blocks, layout_blocks_of(cards, shape->ranks, &cards[rank]));
        fewest = tutti_max(fewest, (uint64_t)cards[rank].min_blocks);
    }
    gpu->blocks = shape->processors = (unsigned)blocks;
    shape->lanes =
        (uint32_t)(blocks * tutti_min(TUTTI_TEAMS, BLOCK_SHARED / TUTTI_SHARED_PER_ENTRY /
                                                       gpu->view.table_length));
    shape->min_lanes = (uint32_t)tutti_min(fewest, blocks);
    const struct gpu_card *mine = &cards[gpu->view.rank];
    tutti_cluster_choose(
        gpu, tutti_max(layout_sharers(cards, shape->ranks, mine), (uint64_t)mine->company));
}

static uint32_t layout_fit(uint64_t wanted, uint64_t least, uint64_t most, uint64_t unit)
{
    return (uint32_t)tutti_round_down(tutti_max(least, tutti_min(wanted, most)), unit);
}

/* An inbox has room for the peers of a power of two of ranks. */
static uint32_t layout_runs(uint64_t ranks)
{
    return ranks > 4 ? 7 : ranks > 2 ? 3 : 1;
}

/* Slots should stay in the L2 cache. Few lanes can have larger ones, and so need fewer fences. */
static uint64_t layout_slot(const struct tutti_shape *shape, const struct gpu_card *cards)
{
    uint64_t room = UINT64_MAX;
    for (const struct gpu_card *card = cards; card < cards + shape->ranks; card++) {
        const uint64_t sharing = tutti_max(2, layout_sharers(cards, shape->ranks, card));
        room = tutti_min(room, (uint64_t)card->cache / CACHE_SHARE / sharing / shape->lanes);
    }
    return tutti_max(LEAST_SLOT, tutti_round_down(room, LEAST_SLOT));
}

static void layout_sizes(struct tutti_shape *shape, const struct gpu_card *cards)
{
    const uint64_t ranks = (uint64_t)shape->ranks;
    const uint64_t lanes = shape->lanes;
    /* There are two inboxes, and flags double what they hold. A relayed call takes two rows. */
    const uint64_t useful = tutti_max(
        tutti_round_up((uint64_t)FENCE * LANE_RATE / tutti_max(ranks - 1, 1), 512), 2 * TUTTI_KIB);
    if (ranks <= TUTTI_FLAGGED_RANKS)
        shape->flagged =
            layout_fit(FLAGGED_BUDGET / 4 / lanes / layout_runs(ranks), 512, useful, 512);
    /* Two slots, each with a relay slot for one rank's part. */
    const uint64_t part = layout_fit(SLOTS_BUDGET / 2 / lanes / (ranks + 1), 512,
                                     layout_slot(shape, cards) / ranks, 512);
    shape->slot = (uint32_t)(part * ranks);

    /* Half of the lanes can send to one peer while the others receive from another. */
    const uint64_t pair = CHANNELS_BUDGET / 2 / tutti_max(ranks - 1, 1);
    shape->channels = layout_fit(pair / (16 * TUTTI_KIB), 1, lanes / 2, 1);
    shape->channel_slot =
        layout_fit(pair / shape->channels, 4 * TUTTI_KIB, 32 * TUTTI_KIB, 2 * TUTTI_KIB);
    shape->note_channels = (uint32_t)tutti_min(shape->channels, NOTE_CHANNELS);
    shape->grain = 2 * TUTTI_KIB;
    shape->pulled_most = lanes * 64 * TUTTI_KIB;
    shape->links = true;
}

/* Bytes that a rank can take in a microsecond. Over NVLink, its lanes are the limit. */
static uint64_t layout_rate(const struct tutti_shape *shape, enum gpu_link link)
{
    const uint64_t lanes = (uint64_t)shape->lanes * LANE_RATE;
    return link == GPU_LINK_NVLINK
               ? lanes
               : tutti_min(lanes, link == GPU_LINK_PCIE ? PCIE_RATE : HOST_MEMORY_RATE);
}

/* Each limit is what moves in the microseconds that the other choice would spend on latency. */
void tutti_layout_tune(struct tutti_shape *shape, enum gpu_link link)
{
    const uint64_t rate = layout_rate(shape, link);
    shape->flagged_hop = tutti_min(rate, 256 * TUTTI_KIB);
    shape->flagged_most = FENCE * rate;
    shape->staged_hop = ROUND * rate;
    /* A rank may be sent notes by several peers at once. */
    shape->note_channels =
        layout_fit(shape->flagged_most / 4 / TUTTI_NOTE_BYTES, 1, shape->note_channels, 1);
}

size_t tutti_layout_make(struct tutti_gpu *gpu, const struct gpu_card *cards)
{
    const struct tutti_shape *shape = &gpu->shape;
    struct tutti_gpu_view *view = &gpu->view;
    layout_lanes(gpu, cards, MOST_BLOCKS);
    layout_sizes(&gpu->shape, cards);

    const uint32_t ranks = (uint32_t)shape->ranks;
    const uint32_t channels = (ranks - 1) * shape->channels;
    view->inbox_offset = (uint32_t)tutti_round_up(ranks * sizeof(struct tutti_gpu_line), 512);
    view->inbox_bytes = 2 * shape->flagged * layout_runs(ranks);
    /* A flag shares its 32 bits with half of a mark. */
    view->flag_mask = (1U << (tutti_min((uint64_t)gpu->member->settings.flag_bits, 16) - 1)) - 1;
    gpu->slots_offset = view->inbox_offset + 2 * view->inbox_bytes;
    view->slot_stride = shape->slot + tutti_shape_part(shape);
    view->lane_stride = gpu->slots_offset + 2 * view->slot_stride;
    view->block_stride = shape->lanes / gpu->blocks * view->lane_stride;

    const uint32_t lines = shape->lanes * view->lane_stride;
    view->docket_offset =
        (uint32_t)(sizeof(struct tutti_gpu_state) + shape->lanes * sizeof(struct tutti_gpu_counts));
    const uint32_t notes =
        (uint32_t)tutti_round_up(lines + channels * sizeof(struct tutti_gpu_channel_line), 4096);
    gpu->channels = (struct tutti_gpu_channels){
        .counts_offset = (uint32_t)(view->docket_offset + sizeof(struct tutti_gpu_docket) +
                                    2 * sizeof(uint64_t) * TUTTI_BATCH_STAGED * ranks),
        .lines_offset = lines,
        .notes_offset = notes,
        .slots_offset = notes + (ranks - 1) * shape->note_channels * 2 * TUTTI_NOTE_INBOX,
        .count = (uint16_t)shape->channels,
        .noted = (uint16_t)shape->note_channels,
        .slot = shape->channel_slot,
    };
    view->segment = (uint32_t)tutti_round_up(
        gpu->channels.slots_offset + channels * 2 * shape->channel_slot, 2 * TUTTI_MIB);
    return gpu->channels.counts_offset + channels * sizeof(struct tutti_gpu_channel_counts);
}

size_t tutti_layout_desk(struct tutti_gpu *gpu, const struct gpu_card *cards, size_t working)
{
    layout_lanes(gpu, cards, TUTTI_DESK_TEAMS / TUTTI_TEAMS);
    gpu->view.segment = (uint32_t)tutti_round_up(working, 2 * TUTTI_MIB);
    return sizeof(struct tutti_desk_state);
}
