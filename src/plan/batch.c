/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/batch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/error.h"

/* A peer's sends come just before its receives. */
static uint64_t batch_chain(const struct tutti_call *call)
{
    return tutti_kind_is_transfer(call->kind) ? (uint64_t)call->peer << 8 | call->kind : 0;
}

static int batch_compare(const void *left, const void *right)
{
    const struct tutti_call *a = left;
    const struct tutti_call *b = right;
    if (batch_chain(a) != batch_chain(b))
        return batch_chain(a) < batch_chain(b) ? -1 : 1;
    /* Ranks agree on the order of collectives, but not on where a message stands among them. */
    if (tutti_kind_is_transfer(a->kind) && !a->guise != !b->guise)
        return a->guise ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

void tutti_batch_sort(struct tutti_call *calls, size_t count)
{
    size_t sorted = 1;
    while (sorted < count && batch_compare(&calls[sorted - 1], &calls[sorted]) < 0)
        sorted++;
    if (sorted < count)
        qsort(calls, count, sizeof(*calls), batch_compare);
}

static int batch_join_self(struct tutti_batch *batch, int rank)
{
    struct tutti_call *end = batch->calls + batch->count;
    struct tutti_call *sends = batch->calls + batch->collectives;
    while (sends < end && sends->peer != rank)
        sends++;
    size_t sent = 0;
    size_t received = 0;
    for (const struct tutti_call *call = sends; call < end && call->peer == rank; call++)
        *(call->kind == TUTTI_SEND ? &sent : &received) += 1;
    if (sent != received)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "peer is the calling rank in %zu ncclSend and %zu ncclRecv calls; each "
                          "send to oneself needs its receive in the same group",
                          sent, received);

    struct tutti_call *receives = sends + sent;
    for (size_t i = 0; i < sent; i++) {
        if (sends[i].bytes != receives[i].bytes)
            return tutti_fail(TUTTI_ERR_USAGE,
                              "rank %d sends itself %" PRIu64 " bytes, but the "
                              "count of the matching ncclRecv is %" PRIu64 " bytes",
                              rank, sends[i].bytes, receives[i].bytes);
        sends[i].kind = TUTTI_SELF;
        sends[i].output = receives[i].output;
    }
    memmove(receives, receives + sent, (size_t)(end - receives - (ptrdiff_t)sent) * sizeof(*end));
    batch->count -= sent;
    return TUTTI_OK;
}

int tutti_batch_arrange(struct tutti_call *calls, size_t count, int rank, struct tutti_batch *batch)
{
    *batch = (struct tutti_batch){.calls = calls, .count = count};
    for (size_t i = 0; i < count; i++) {
        calls[i].order = i;
        batch->collectives += !tutti_kind_is_transfer(calls[i].kind);
    }
    if (batch->collectives == count)
        return TUTTI_OK;
    tutti_batch_sort(calls, count);
    for (size_t i = batch->collectives; i < count; i++) {
        const bool follows = i > 0 && tutti_batch_same_chain(&calls[i - 1], &calls[i]);
        calls[i].order = follows ? calls[i - 1].order + 1 : 0;
    }
    return batch_join_self(batch, rank);
}

static bool batch_is_part(const struct tutti_call *call)
{
    return tutti_kind_is_transfer(call->kind) && call->guise != TUTTI_PLAIN;
}

static bool batch_is_whole(const struct tutti_call *call)
{
    return !tutti_kind_is_transfer(call->kind);
}

size_t tutti_batch_count_stages(const struct tutti_call *calls, size_t count)
{
    size_t stages = 1;
    bool has_parts = false;
    for (const struct tutti_call *call = calls; call < calls + count; call++) {
        stages += has_parts && batch_is_whole(call);
        has_parts = batch_is_part(call) || (has_parts && !batch_is_whole(call));
    }
    return stages;
}

/* Brings the first stage's collectives to the front, keeping all order, and counts their calls. */
static size_t batch_take_stage(struct tutti_call *calls, size_t count)
{
    size_t taken = 0;
    bool has_parts = false;
    for (size_t i = 0; i < count && !(has_parts && batch_is_whole(&calls[i])); i++) {
        const struct tutti_call call = calls[i];
        if (!batch_is_part(&call) && !batch_is_whole(&call))
            continue;
        has_parts |= batch_is_part(&call);
        memmove(calls + taken + 1, calls + taken, (i - taken) * sizeof(call));
        calls[taken++] = call;
    }
    return taken;
}

int tutti_batch_arrange_stages(struct tutti_call *calls, size_t count, int rank,
                               struct tutti_batch *batch, struct tutti_batch *later)
{
    for (size_t stages = tutti_batch_count_stages(calls, count); stages > 1; stages--) {
        const size_t taken = batch_take_stage(calls, count);
        const int rc = tutti_batch_arrange(calls, taken, rank, batch);
        if (rc)
            return rc;
        batch->next = later++;
        batch = batch->next;
        calls += taken;
        count -= taken;
    }
    return tutti_batch_arrange(calls, count, rank, batch);
}
