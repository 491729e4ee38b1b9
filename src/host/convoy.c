/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lets the small calls that follow a brief call in its group share its signal.
 *
 * Ranks may group their calls differently, so each only offers followers, in the part of its slot
 * that brief calls leave free. A follower runs if all ranks have offered it with the same
 * signature. All see the same offers, and so stop at the same call, which then goes the usual way.
 */
#include "config.h"

#include "host/brief.h"

/* The followers' data comes after the last of these. */
struct convoy_head {
    struct tutti_signature signature;
    uint64_t scale;
};

static struct convoy_head *convoy_heads(const struct tutti_host *host, int rank, uint64_t sequence)
{
    return (struct convoy_head *)(tutti_host_slot(host, rank, sequence)->data + host->shape.slot);
}

static uint64_t convoy_first_place(const struct tutti_host *host)
{
    return offsetof(struct host_slot, data) + host->shape.slot +
           HOST_FOLLOWERS * sizeof(struct convoy_head);
}

static uint64_t convoy_room(const struct tutti_host *host, const struct tutti_call *call)
{
    return tutti_round_up(brief_posted(host, call), HOST_NEAR);
}

/* A follower's input is read before the calls ahead of it have written their results. */
static bool convoy_depends(const struct tutti_host *host, const struct tutti_call *leader,
                           const struct tutti_call *call)
{
    const int me = host->member->rank;
    const uint64_t input = tutti_call_input_bytes(call, me, host->shape.ranks);
    const uint64_t scale = call->scale_address ? tutti_type_size(call->type) : 0;
    for (const struct tutti_call *ahead = leader; ahead < call; ahead++) {
        const uintptr_t output = (uintptr_t)ahead->output;
        const uint64_t bytes = tutti_call_output_bytes(ahead, me, host->shape.ranks);
        if (tutti_ranges_overlap(output, bytes, (uintptr_t)call->input, input) ||
            tutti_ranges_overlap(output, bytes, (uintptr_t)call->scale_address, scale))
            return true;
    }
    return false;
}

unsigned tutti_host_convoy_offer(struct tutti_host *host, const struct tutti_call *leader)
{
    const struct host_collective *state = &host->collective;
    const uint64_t most =
        tutti_min(host->batch.collectives - state->index - 1, state->most_followers);
    const uint64_t end =
        offsetof(struct host_slot, data) + host->shape.slot + tutti_shape_part(&host->shape);
    struct convoy_head *heads = convoy_heads(host, host->member->rank, host->rounds + 1);
    uint64_t place = convoy_first_place(host);
    unsigned count = 0;
    for (const struct tutti_call *call = leader + 1; count < most; call++) {
        if (!brief_serves(host, call) || place + convoy_room(host, call) > end ||
            convoy_depends(host, leader, call))
            break;
        heads[count++] = (struct convoy_head){tutti_call_signature(call), brief_scale(call)};
        brief_post(host, call, place);
        place += convoy_room(host, call);
    }
    return count;
}

/* Takes the ranks' scales for a follower, if all ranks agree on it. */
static bool convoy_agrees(struct tutti_host *host, const struct tutti_call *call, unsigned index)
{
    const struct tutti_signature signature = tutti_call_signature(call);
    for (int peer = 0; peer < host->shape.ranks; peer++) {
        if (peer == host->member->rank)
            continue;
        const struct convoy_head *head = &convoy_heads(host, peer, host->rounds)[index];
        if (memcmp(&head->signature, &signature, sizeof(signature)) != 0)
            return false;
        host->scales[peer] = head->scale;
    }
    host->scales[host->member->rank] = brief_scale(call);
    return true;
}

/* A peer's signal stays in place until this rank gives its next. */
static unsigned convoy_least_offer(const struct tutti_host *host)
{
    uint64_t least = host->collective.followers;
    for (int peer = 0; peer < host->shape.ranks; peer++) {
        if (peer != host->member->rank)
            least = tutti_min(least, tutti_host_slot(host, peer, host->rounds)->sequence %
                                         HOST_ROUND_STEP);
    }
    return (unsigned)least;
}

void tutti_host_convoy_collect(struct tutti_host *host, const struct tutti_call *leader)
{
    struct host_collective *state = &host->collective;
    const unsigned offered = convoy_least_offer(host);
    uint64_t place = convoy_first_place(host);
    unsigned count = 0;
    for (const struct tutti_call *call = leader + 1;
         count < offered && convoy_agrees(host, call, count); call++, count++) {
        brief_keep(host, call);
        brief_collect(host, call, place);
        place += convoy_room(host, call);
    }
    /* Beside a peer that groups less, each call would post all those behind it in vain. */
    if (count < state->followers)
        state->most_followers = count;
    state->index += count;
    host->collectives += count;
}
