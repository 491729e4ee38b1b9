/* SPDX-License-Identifier: BSD-3-Clause */
/* Drives host ranks to the end of their batches: spinning briefly, then yielding, then asleep. */
#include "config.h"

#include "host/island.h"
#include "net/ledger.h"
#include "net/roster.h"

/* About the cost of a sleep and a wake-up, so waiting never costs much more than it must. */
#define SPIN_TIME (10 * TUTTI_MICROSECOND)
#define YIELD_TIME (300 * TUTTI_MICROSECOND)
/* How often a sleeper looks for departed peers. */
#define REVIEW_TIME (100 * TUTTI_MILLISECOND)

struct progress {
    struct tutti_host *const *hosts;
    size_t count;
    struct tutti_error error; /* the first */
    bool busy;
    bool moved;
};

void tutti_host_start(struct tutti_host *host, const struct tutti_batch *batch)
{
    tutti_ledger_begin(host->member, batch);
    host->batch = *batch;
    host->collective.index = 0;
    host->collective.most_followers = HOST_FOLLOWERS;
    host->chain_count = 0;
    for (size_t i = batch->collectives; i < batch->count; i++) {
        const struct tutti_call *call = &batch->calls[i];
        if (i == batch->collectives || !tutti_batch_same_chain(call - 1, call))
            host->chains[host->chain_count++] = (struct host_chain){.call = call};
        host->chains[host->chain_count - 1].end = call + 1;
    }
}

void tutti_host_wake(struct tutti_host *host, int peer)
{
    for (int rank = 0; rank < host->shape.ranks; rank++) {
        struct host_bell *bell = &host->bells->of[rank];
        const int awaits =
            tutti_plan_includes(peer, rank) ? atomic_load(&bell->awaits) : HOST_AWAKE;
        if (awaits == HOST_AWAITS_ANY || awaits == host->member->rank + 1)
            tutti_futex_ring(&bell->rings);
    }
}

void tutti_host_interrupt(struct tutti_host *host)
{
    if (host->bells)
        tutti_futex_ring(&host->bells->of[host->member->rank].rings);
}

static bool progress_is_busy(const struct tutti_host *host)
{
    return tutti_host_in_collective(host) || host->chain_count > 0;
}

static void progress_fail(struct progress *progress, struct tutti_host *host, int status)
{
    if (!atomic_load(&host->member->aborted))
        tutti_member_fail(host->member, status);
    if (!progress->error.status)
        tutti_error_save(status, &progress->error);
    host->collective.index = host->batch.collectives;
    host->collective.round = 0;
    host->collective.awaited = TUTTI_EVERY_RANK;
    host->chain_count = 0;
    host->batch.next = NULL;
    progress->moved = true;
}

static void progress_advance(struct progress *progress)
{
    progress->busy = progress->moved = false;
    for (size_t i = 0; i < progress->count; i++) {
        struct tutti_host *host = progress->hosts[i];
        host->moved = false;
        int rc = tutti_host_in_collective(host)
                     ? tutti_host_advance_collectives(host, progress->count == 1)
                     : TUTTI_OK;
        if (!rc && host->chain_count)
            rc = tutti_host_advance_transfers(host);
        if (!rc && host->batch.next && !progress_is_busy(host))
            tutti_host_start(host, host->batch.next);
        if (!rc && progress_is_busy(host))
            rc = tutti_member_check(host->member);
        if (rc)
            progress_fail(progress, host, rc);
        progress->busy |= progress_is_busy(host);
        progress->moved |= host->moved;
    }
}

/* Looks at one peer that a call has waited for in vain. */
static int progress_review_peer(struct tutti_host *host, int peer, const struct tutti_call *call,
                                uint64_t stalled)
{
    if (host->pairs[peer].gone)
        return tutti_member_lost(host->member, peer, tutti_call_signature(call));
    const struct host_pair *pair = &host->pairs[peer];
    tutti_ledger_wait(host->member, peer, tutti_call_signature(call),
                      tutti_kind_is_transfer(call->kind) ? pair->sent + pair->received
                                                         : host->collectives);
    /* What it sent before it left may still be unread, so there is one more attempt. */
    host->pairs[peer].gone = tutti_roster_is_gone(host->member->roster, peer);
    if (stalled)
        tutti_member_report_stall(host->member, peer, tutti_call_signature(call), stalled);
    return TUTTI_OK;
}

static int progress_review_host(struct tutti_host *host, uint64_t stalled)
{
    int rc = TUTTI_OK;
    tutti_ledger_review(host->member);
    tutti_host_seek_mismatch(host);
    for (int peer = 0; peer < host->shape.ranks && !rc; peer++) {
        const struct tutti_call *call = NULL;
        if (tutti_host_in_collective(host) && tutti_host_awaits(host, peer))
            call = &host->batch.calls[host->collective.index];
        for (size_t i = 0; i < host->chain_count; i++)
            call = host->chains[i].call->peer == peer ? host->chains[i].call : call;
        if (call)
            rc = progress_review_peer(host, peer, call, stalled);
    }
    return rc;
}

static void progress_review(struct progress *progress, struct tutti_stall *stall)
{
    const uint64_t stalled = tutti_stall_due(stall, progress->hosts[0]->member);
    for (size_t i = 0; i < progress->count; i++) {
        const int rc = progress_review_host(progress->hosts[i], stalled);
        if (rc)
            progress_fail(progress, progress->hosts[i], rc);
    }
}

/* A thread sleeps on one rank's bell. If it drives other ranks too, it only naps. */
static void progress_sleep(struct progress *progress, uint64_t waited)
{
    struct tutti_host *host = progress->hosts[0];
    size_t busy = 0;
    for (size_t i = 0; i < progress->count; i++) {
        if (progress_is_busy(progress->hosts[i]) && busy++ == 0)
            host = progress->hosts[i];
    }
    if (!host->bells)
        return;
    struct host_bell *bell = &host->bells->of[host->member->rank];
    const unsigned rings = atomic_load(&bell->rings);
    atomic_store(&bell->awaits, host->chain_count ? HOST_AWAITS_ANY : host->collective.awaited + 1);
    atomic_fetch_add(&host->bells->sleepers, 1);
    /* Pairs with the fence in tutti_host_notify(). */
    tutti_fence();
    progress_advance(progress);
    if (progress->busy && !progress->moved)
        tutti_futex_wait(&bell->rings, rings,
                         busy > 1
                             ? tutti_min(waited / 8, tutti_longest_nap(waited, REVIEW_TIME / 10))
                             : REVIEW_TIME);
    atomic_fetch_sub(&host->bells->sleepers, 1);
    atomic_store(&bell->awaits, HOST_AWAKE);
}

/* Returns once something has moved. */
static void progress_wait(struct progress *progress)
{
    struct tutti_yields *yields = &progress->hosts[0]->yields;
    const uint64_t spin_time = progress->hosts[0]->crowded ? 0 : SPIN_TIME;
    for (int spins = progress->hosts[0]->spins; spins > 0 && !progress->moved; spins--) {
        tutti_relax();
        progress_advance(progress);
    }
    if (progress->moved)
        return;
    struct tutti_stall stall = {.since = tutti_now()};
    uint64_t reviewed = 0;
    while (!progress->moved) {
        const uint64_t now = tutti_now();
        const uint64_t waited = now - stall.since;
        if (waited - reviewed >= REVIEW_TIME) {
            progress_review(progress, &stall);
            reviewed = waited;
        } else if (waited >= (tutti_yields_pay(yields, now) ? YIELD_TIME : spin_time)) {
            progress_sleep(progress, waited);
        } else if (waited >= spin_time) {
            tutti_yield(yields, now, TUTTI_YIELD_PENALTY_MEMORY);
        }
        const bool moved = progress->moved;
        progress_advance(progress);
        progress->moved |= moved;
    }
    for (size_t i = 0; reviewed && i < progress->count; i++)
        tutti_ledger_proceed(progress->hosts[i]->member);
}

int tutti_host_finish(struct tutti_host *const *hosts, size_t count)
{
    struct progress progress;
    progress.hosts = hosts;
    progress.count = count;
    progress.error.status = TUTTI_OK;
    do {
        progress_advance(&progress);
        if (progress.busy && !progress.moved)
            progress_wait(&progress);
    } while (progress.busy);
    for (size_t i = 0; i < count; i++)
        tutti_ledger_end(hosts[i]->member);
    return progress.error.status ? tutti_error_restore(&progress.error) : TUTTI_OK;
}
