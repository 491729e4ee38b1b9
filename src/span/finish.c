/* SPDX-License-Identifier: BSD-3-Clause */
/* Drives host ranks to the end of their batches: spinning briefly, then yielding, then asleep. */
#include "config.h"

#include "span/rank.h"
#include "tcp/tcp.h"
#include "util/sync.h"

/* A hop over a network takes longer than one through memory, and so does waking from a sleep. */
#define SPIN_TIME (50 * TUTTI_MICROSECOND)
#define YIELD_TIME (2 * TUTTI_MILLISECOND)
#define SLEEP_TIME (50 * TUTTI_MILLISECOND)

struct doze {
    struct tutti_span *const *spans;
    size_t count;
    struct tutti_error error; /* the first */
    struct tutti_span *first; /* that is busy */
    size_t busy;
    bool moved;
};

/* now is 0 unless the ranks have been waiting. */
static void doze_advance(struct doze *doze, uint64_t now)
{
    doze->busy = 0;
    doze->moved = false;
    for (size_t i = 0; i < doze->count; i++) {
        struct tutti_span *span = doze->spans[i];
        int rc = tutti_span_is_busy(span) ? tutti_span_advance(span, &doze->moved) : TUTTI_OK;
        if (!rc && span->batch.next && !tutti_span_is_busy(span)) {
            tutti_span_start(span, span->batch.next, NULL);
            doze->moved = true;
        }
        if (!rc && now && !span->mail.moved && tutti_span_is_busy(span))
            rc = tutti_span_review(span, now);
        if (rc)
            span->batch.next = NULL;
        if (rc && !doze->error.status)
            tutti_error_save(rc, &doze->error);
        if (tutti_span_is_busy(span) && doze->busy++ == 0)
            doze->first = span;
    }
}

/* A thread sleeps on one rank's bell. If that would not hear everything, it only naps. */
static void doze_sleep(struct doze *doze, uint64_t now, uint64_t waited)
{
    struct tutti_bell *bell = doze->first->mail.inbox.bell;
    const bool hears = doze->busy == 1 && doze->first->mail.far->ops->wakes;
    const unsigned rings = atomic_load(&bell->rings);
    atomic_fetch_add(&bell->sleepers, 1);
    /* Pairs with the fence in tutti_bell_ring(). */
    tutti_fence();
    doze_advance(doze, now);
    if (doze->busy && !doze->moved)
        tutti_futex_wait(&bell->rings, rings,
                         hears
                             ? SLEEP_TIME
                             : tutti_min(waited / 32, tutti_longest_nap(waited, SLEEP_TIME / 10)));
    atomic_fetch_sub(&bell->sleepers, 1);
}

/* Returns once something has moved. */
static void doze_wait(struct doze *doze)
{
    struct tutti_yields *yields = &doze->first->yields;
    const uint64_t spin_time = doze->first->crowded ? 0 : SPIN_TIME;
    const uint64_t since = tutti_now();
    const uint64_t awake = tutti_yields_pay(yields, since) ? YIELD_TIME : spin_time;
    for (uint64_t now = since; doze->busy && !doze->moved && now - since < awake;
         now = tutti_now()) {
        if (now - since >= spin_time)
            tutti_yield(yields, now, TUTTI_YIELD_PENALTY_NETWORK);
        tutti_relax();
        doze_advance(doze, now);
    }
    if (!doze->busy || doze->moved)
        return;
    tutti_tcp_doze(true);
    while (doze->busy && !doze->moved) {
        const uint64_t now = tutti_now();
        doze_sleep(doze, now, now - since);
    }
    tutti_tcp_doze(false);
}

int tutti_span_finish(struct tutti_span *const *spans, size_t count)
{
    struct doze doze;
    doze.spans = spans;
    doze.count = count;
    doze.error.status = TUTTI_OK;
    do {
        doze_advance(&doze, 0);
        if (doze.busy && !doze.moved)
            doze_wait(&doze);
    } while (doze.busy);
    for (size_t i = 0; i < count; i++) {
        if (spans[i]->sided)
            tutti_span_rest(spans[i]);
    }
    return doze.error.status ? tutti_error_restore(&doze.error) : TUTTI_OK;
}

void tutti_span_interrupt(struct tutti_span *span)
{
    tutti_futex_ring(&span->mail.inbox.bell->rings);
}
