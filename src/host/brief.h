/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves the data of a brief call: one so small that making a plan would take longer. Each source
 * posts its whole input, and after one signal each sink takes what it needs.
 */
#ifndef TUTTI_HOST_BRIEF_H
#define TUTTI_HOST_BRIEF_H

#include "host/island.h"

TUTTI_INLINE uint64_t brief_scale(const struct tutti_call *call)
{
    return call->scale_address ? tutti_scale_read(call->type, call->scale_address) : call->scale;
}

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

TUTTI_INLINE bool brief_has_root(const struct tutti_call *call)
{
    return tutti_traits[call->kind].root_sends || tutti_traits[call->kind].root_receives;
}

/*
 * With a root, data goes one way, so a source would first have to win its lines back from their
 * readers. It has two places in each slot instead, and asks for the next while it waits. They are a
 * page apart, as prefetchers stop at a page's end.
 */
TUTTI_INLINE bool brief_looks_ahead(const struct tutti_call *call, uint64_t posted)
{
    return brief_has_root(call) && tutti_host_claims(posted);
}

/* Where the call's data starts in each source's slot, for the signal of that number. */
TUTTI_INLINE uint64_t brief_place(const struct tutti_host *host, const struct tutti_call *call,
                                  uint64_t sequence)
{
    const uint64_t posted = brief_posted(host, call);
    if (posted <= HOST_NEAR)
        return offsetof(struct host_slot, near);
    return offsetof(struct host_slot, data) +
           (sequence & 2 && brief_looks_ahead(call, posted) ? HOST_PAGE : 0);
}

TUTTI_INLINE char *brief_next_data(const struct tutti_host *host, uint64_t place)
{
    return (char *)tutti_host_slot(host, host->member->rank, host->rounds + 1) + place;
}

/* A rank that is no source has no input, and one that is no sink no output. */
TUTTI_INLINE bool brief_posts(const struct tutti_host *host, const struct tutti_call *call)
{
    return call->input &&
           !(tutti_traits[call->kind].root_receives && call->peer == host->member->rank);
}

/* Where the piece for a sink is, among those of a source, which posts none for itself. */
TUTTI_INLINE uint64_t brief_offset(const struct tutti_call *call, int source, int sink)
{
    return tutti_traits[call->kind].scatters ? (uint64_t)(sink - (sink > source)) * call->bytes : 0;
}

TUTTI_INLINE const char *brief_piece(const struct tutti_host *host, const struct tutti_call *call,
                                     int source, uint64_t place)
{
    return (const char *)tutti_host_slot(host, source, host->rounds) + place +
           brief_offset(call, source, host->member->rank);
}

TUTTI_INLINE const char *brief_own_piece(const struct tutti_call *call, int me)
{
    return call->input + (tutti_traits[call->kind].scatters ? (uint64_t)me * call->bytes : 0);
}

TUTTI_INLINE char *brief_block(const struct tutti_call *call, int source)
{
    return call->output + (tutti_traits[call->kind].gathers ? (uint64_t)source * call->bytes : 0);
}

TUTTI_INLINE void brief_post(struct tutti_host *host, const struct tutti_call *call, uint64_t place)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const int me = host->member->rank;
    if (!brief_posts(host, call))
        return;
    const uint64_t posted = brief_posted(host, call);
    char *data = brief_next_data(host, place);
    const uint64_t before = traits->scatters ? (uint64_t)me * call->bytes : posted;
    if (before)
        tutti_host_post_piece(host, brief_has_root(call), data, call->input, before);
    if (before < posted)
        tutti_host_post_piece(host, brief_has_root(call), data + before,
                              call->input + before + call->bytes, posted - before);
}

TUTTI_INLINE void brief_look_ahead(const struct tutti_host *host, const struct tutti_call *call)
{
    const uint64_t posted = brief_posted(host, call);
    if (brief_looks_ahead(call, posted) && brief_posts(host, call))
        tutti_host_claim(brief_next_data(host, brief_place(host, call, host->rounds + 1)), posted);
}

/* Moves the piece that stays with this rank. */
TUTTI_INLINE void brief_keep(const struct tutti_host *host, const struct tutti_call *call)
{
    const int me = host->member->rank;
    if (call->input && call->output && !tutti_traits[call->kind].reduces &&
        brief_block(call, me) != brief_own_piece(call, me))
        tutti_host_copy(host, brief_block(call, me), brief_own_piece(call, me), call->bytes, false);
}

/* Asks for the first page of a source's piece at once. A fold would ask a few lines at a time. */
TUTTI_INLINE void brief_fetch(const struct tutti_host *host, const struct tutti_call *call,
                              int source)
{
    if (!call->output || (tutti_traits[call->kind].root_sends && source != call->peer))
        return;
    const char *from = brief_piece(host, call, source, brief_place(host, call, host->rounds));
    for (uint64_t at = 0; at < tutti_min(call->bytes, HOST_PAGE); at += HOST_CACHE_LINE)
        __builtin_prefetch(from + at);
}

TUTTI_INLINE void brief_collect(struct tutti_host *host, const struct tutti_call *call,
                                uint64_t place)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const int me = host->member->rank;
    if (!call->output)
        return;
    const int end = traits->root_sends ? call->peer + 1 : host->shape.ranks;
    for (int source = traits->root_sends ? call->peer : 0; source < end; source++) {
        if (source == me)
            continue;
        const char *from = brief_piece(host, call, source, place);
        if (traits->reduces)
            host->operands[source] = from;
        else
            tutti_host_copy(host, brief_block(call, source), from, call->bytes, false);
    }
    if (traits->reduces) {
        const struct tutti_fold fold =
            tutti_host_describe_fold(host, call, call->output, call->bytes);
        host->operands[me] = brief_own_piece(call, me);
        host->fold(&fold);
    }
}

#endif
