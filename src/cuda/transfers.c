/* SPDX-License-Identifier: BSD-3-Clause */
/* Deals a batch's sends and receives to launches, in an order that cannot deadlock. */
#include "config.h"

#include <stdlib.h>

#include "cuda/launcher.h"

/* Returns the channels of all chains together. */
static uint32_t transfers_encode(const struct tutti_gpu *gpu, const struct tutti_call *calls,
                                 size_t count, struct tutti_gpu_transfer *transfers)
{
    uint32_t first = 0;
    size_t head = 0;
    for (size_t i = 0; i < count; i++) {
        const struct tutti_spread spread = tutti_plan_spread(&gpu->shape, calls[i].bytes);
        transfers[i] = (struct tutti_gpu_transfer){
            .input = calls[i].input,
            .output = calls[i].output,
            .bytes = calls[i].bytes,
            .share = spread.share,
            .first = (uint16_t)first,
            .channels = (uint16_t)spread.channels,
            .peer = (int16_t)calls[i].peer,
            .kind = (uint8_t)calls[i].kind,
            .guise = calls[i].guise,
            .route = spread.noted && calls[i].kind != TUTTI_SELF ? TUTTI_ROUTE_NOTED
                                                                 : TUTTI_ROUTE_STAGED,
            .last = i + 1 == count || !tutti_batch_same_chain(&calls[i], &calls[i + 1]),
        };
        if (calls[i].kind == TUTTI_SEND && spread.direct)
            tutti_buffers_offer_send(gpu, &transfers[i]);
        /* Kernels find a chain by its head, so only that needs the width. */
        transfers[head].width = (uint16_t)tutti_max(transfers[head].width, spread.channels);
        if (transfers[i].last) {
            first += transfers[head].width;
            head = i + 1;
        }
    }
    return first;
}

/* A graph outlasts what the host could find now, so its kernel has to look. */
static void transfers_find_offers(struct launcher *launcher, struct tutti_gpu_transfer *transfers,
                                  size_t count)
{
    for (struct tutti_gpu_transfer *send = transfers; send < transfers + count; send++) {
        if (send->route == TUTTI_ROUTE_CITED && launcher->turn.captured) {
            launcher->pending.cites = true;
            launcher->pending.channels.cited = (uint32_t)count;
        } else if (send->route == TUTTI_ROUTE_CITED) {
            launcher->borrowed |= tutti_citations_look_up_send(send);
        }
    }
}

static int transfers_launch(struct launcher *launcher, const struct tutti_call *calls, size_t count)
{
    struct tutti_gpu_batch *pending = &launcher->pending;
    struct tutti_gpu_transfer *transfers;
    const int rc =
        tutti_launcher_reserve(launcher, count * sizeof(*transfers), (void **)&transfers);
    pending->channels.positions = transfers_encode(launcher->gpu, calls, count, transfers);
    transfers_find_offers(launcher, transfers, count);
    launcher->lanes = (unsigned)tutti_max(
        launcher->lanes, tutti_min(pending->channels.positions, launcher->gpu->shape.lanes));
    return rc ? rc : tutti_launcher_flush(launcher);
}

/* Whether each message can be sent whole before its receiver has started. */
static bool transfers_is_buffered(const struct tutti_shape *shape, const struct tutti_call *calls,
                                  size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (calls[i].kind != TUTTI_SELF &&
            (tutti_plan_spread(shape, calls[i].bytes).waits ||
             (i > 0 && tutti_batch_same_chain(&calls[i - 1], &calls[i]))))
            return false;
    }
    return true;
}

/*
 * For ranks that take turns on a GPU. The stream waits only if no peer can need this rank to move
 * first: once the sends are out, for receives that are all buffered or for a single one.
 */
static int transfers_launch_around_muster(struct launcher *launcher, const struct tutti_call *calls,
                                          size_t count)
{
    struct tutti_call sorted[TUTTI_BATCH_TRANSFERS];
    const bool buffered = transfers_is_buffered(&launcher->gpu->shape, calls, count);
    size_t early = 0;
    size_t late = count;
    for (size_t i = 0; i < count && buffered; i++)
        sorted[calls[i].kind == TUTTI_RECV ? --late : early++] = calls[i];
    int rc = early ? transfers_launch(launcher, sorted, early) : TUTTI_OK;
    if (!rc)
        rc = tutti_muster_messages(launcher->gpu, &launcher->turn, calls, count,
                                   buffered || count == 1);
    if (rc || early == count)
        return rc;
    return transfers_launch(launcher, buffered ? sorted + early : calls, count - early);
}

/* A message's place in its chain, then how far round the ranks it goes: the same at both ends. */
static uint64_t transfers_priority(const struct tutti_gpu_view *view, const struct tutti_call *call)
{
    const int ahead = call->kind == TUTTI_RECV ? view->rank - call->peer : call->peer - view->rank;
    return call->order * (uint64_t)view->ranks + (uint64_t)((ahead + view->ranks) % view->ranks);
}

static int transfers_compare(const void *a, const void *b, void *view)
{
    return (transfers_priority(view, a) > transfers_priority(view, b)) -
           (transfers_priority(view, a) < transfers_priority(view, b));
}

/*
 * Transfers that need several launches go in one order on all ranks, and equals stay together. The
 * first unfinished message is then always in the running launch of both its ends.
 */
int tutti_launcher_transfers(struct launcher *launcher, struct tutti_call *calls, size_t count)
{
    struct tutti_gpu_view *view = &launcher->gpu->view;
    int rc = TUTTI_OK;
    if (count > TUTTI_BATCH_TRANSFERS)
        qsort_r(calls, count, sizeof(*calls), transfers_compare, view);
    for (size_t done = 0, taken; done < count && !rc; done += taken) {
        taken = tutti_min(count - done, TUTTI_BATCH_TRANSFERS);
        if (done + taken < count &&
            transfers_compare(&calls[done + taken - 1], &calls[done + taken], view) == 0)
            taken--;
        if (count > TUTTI_BATCH_TRANSFERS)
            tutti_batch_sort(calls + done, taken);
        rc = launcher->gpu->muster.rolls
                 ? transfers_launch_around_muster(launcher, calls + done, taken)
                 : transfers_launch(launcher, calls + done, taken);
    }
    return rc;
}
