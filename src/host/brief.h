/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves the data of a brief call: one so small that making a plan would take longer. Each source
 * posts its whole input, and after one signal each sink takes what it needs.
 */
#ifndef TUTTI_HOST_BRIEF_H
#define TUTTI_HOST_BRIEF_H

#include "host/island.h"

TUTTI_INLINE uint64_t brief_posted(const struct tutti_host *host, const struct tutti_call *call)
{
    const int pieces = tutti_traits[call->kind].scatters ? host->shape.ranks - 1 : 1;
    return call->bytes * (uint64_t)pieces;
}

/* The same on all ranks that agree on the call. */
TUTTI_INLINE bool brief_serves(const struct tutti_host *host, const struct tutti_call *call)
{
    return call->bytes <= host->brief;
}

/* Where the piece for a sink is, among those of a source, which posts none for itself. */
TUTTI_INLINE uint64_t brief_offset(const struct tutti_call *call, int source, int sink)
{
    return tutti_traits[call->kind].scatters ? (uint64_t)(sink - (sink > source)) * call->bytes : 0;
}

TUTTI_INLINE const char *brief_own_piece(const struct tutti_call *call, int me)
{
    return call->input + (tutti_traits[call->kind].scatters ? (uint64_t)me * call->bytes : 0);
}

TUTTI_INLINE char *brief_block(const struct tutti_call *call, int source)
{
    return call->output + (tutti_traits[call->kind].gathers ? (uint64_t)source * call->bytes : 0);
}

/* A rank that is no source has no input, and one that is no sink no output. */
TUTTI_INLINE void brief_post(struct tutti_host *host, const struct tutti_call *call)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const int me = host->member->rank;
    if (!call->input || (traits->root_receives && call->peer == me))
        return;
    const uint64_t posted = brief_posted(host, call);
    char *data = tutti_host_slot_data(tutti_host_slot(host, me, host->rounds + 1), posted);
    const uint64_t before = traits->scatters ? (uint64_t)me * call->bytes : posted;
    if (before)
        memcpy(data, call->input, before);
    if (before < posted)
        memcpy(data + before, call->input + before + call->bytes, posted - before);
}

/* What needs no peer is done while the signals travel. */
TUTTI_INLINE void brief_keep(const struct tutti_host *host, const struct tutti_call *call)
{
    const int me = host->member->rank;
    if (call->input && call->output && !tutti_traits[call->kind].reduces &&
        brief_block(call, me) != brief_own_piece(call, me))
        memcpy(brief_block(call, me), brief_own_piece(call, me), call->bytes);
}

TUTTI_INLINE void brief_collect(struct tutti_host *host, const struct tutti_call *call)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const int me = host->member->rank;
    if (!call->output)
        return;
    const uint64_t posted = brief_posted(host, call);
    const int end = traits->root_sends ? call->peer + 1 : host->shape.ranks;
    for (int source = traits->root_sends ? call->peer : 0; source < end; source++) {
        if (source == me)
            continue;
        const char *from =
            tutti_host_slot_data(tutti_host_slot(host, source, host->rounds), posted) +
            brief_offset(call, source, me);
        if (traits->reduces)
            host->operands[source] = from;
        else
            memcpy(brief_block(call, source), from, call->bytes);
    }
    if (traits->reduces) {
        const struct tutti_fold fold =
            tutti_host_describe_fold(host, call, call->output, call->bytes);
        host->operands[me] = brief_own_piece(call, me);
        host->fold(&fold);
    }
}

#endif
