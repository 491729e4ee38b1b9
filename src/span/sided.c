/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a batch of one-sided calls through in order, and keeps the span between batches. */
#include "config.h"

#include <sched.h>
#include <stdlib.h>

#include "cuda/rdma.h"
#include "span/pieces.h"
#include "util/sync.h"
#include "util/thread.h"

#define SPIN_TIME (200 * TUTTI_MICROSECOND)
/* The keeper leaves the span to a program that makes one call after another. */
#define COURTESY (500 * TUTTI_MICROSECOND)
#define LONGEST_NAP (20 * TUTTI_MILLISECOND)
#define LONGEST_SLEEP (100 * TUTTI_MILLISECOND)
/* Far more than a piece's copy, or a link's stopping, can take. */
#define WITHDRAWAL_TIME (2 * TUTTI_SECOND)

enum {
    NAP_SHARE = 32
};

struct tutti_window *tutti_sided_find(const struct tutti_sided *sided, uint64_t number)
{
    struct tutti_window *window = LIST_FIRST(&sided->windows);
    while (window && window->number != number)
        window = LIST_NEXT(window, link);
    return window;
}

/* It is where another span has its bounce buffers. */
struct sided_gate *tutti_sided_gate(const struct tutti_sided *sided, int rank)
{
    const struct tutti_span *span = sided->span;
    const struct tutti_shares *shares = &span->near.host;
    return (struct sided_gate *)(shares->base + (size_t)span->map->index_of[rank] * shares->stride +
                                 SPAN_SIDED_BYTES);
}

int tutti_sided_tally(struct tutti_sided *sided, int peer, uint64_t signal,
                      struct sided_tally **tallyp)
{
    struct sided_tally *tally = SLIST_FIRST(&sided->peers[peer].tallies);
    while (tally && tally->signal != signal)
        tally = SLIST_NEXT(tally, link);
    if (!tally) {
        tally = malloc(sizeof(*tally));
        if (!tally)
            return tutti_fail_memory();
        *tally = (struct sided_tally){.signal = signal};
        SLIST_INSERT_HEAD(&sided->peers[peer].tallies, tally, link);
    }
    *tallyp = tally;
    return TUTTI_OK;
}

/* Up to this size a body may go eagerly, which the processor copies. */
static bool sided_is_small(uint64_t bytes)
{
    return bytes <= 32 * TUTTI_KIB;
}

int tutti_sided_start(struct tutti_sided *sided, int peer, bool sends, const void *address,
                      uint64_t bytes, struct tutti_request *request)
{
    struct sided_peer *other = &sided->peers[peer];
    *request = (struct tutti_request){.frame = {.target = peer,
                                                .number = sends ? ++other->sent : ++other->received,
                                                .signature.form = sends ? TUTTI_SEND : TUTTI_RECV,
                                                .landed = (uint32_t)bytes},
                                      .address = (char *)address,
                                      .sends = sends,
                                      .small = sided_is_small(bytes)};
    return tutti_mail_start(&sided->span->mail, request);
}

bool tutti_sided_reaches(const struct tutti_sided *sided, int peer, const char *buffer,
                         uint64_t bytes, bool needs_mover)
{
    const struct tutti_contact *contact = sided->span->mail.contacts[peer];
    if (peer == sided->span->member->rank || !contact->link->ops->reaches)
        return !needs_mover;
    return !(needs_mover && sided_is_small(bytes)) &&
           contact->link->ops->reaches(contact->link, buffer, bytes);
}

static bool sided_is_through(const struct tutti_sided *sided)
{
    return !sided->serving ||
           (sided->called == sided->span->batch.count && sided->departed == sided->cut);
}

/* A batch that has done its own calls takes no more work, or peers could keep it from ending. */
static uint64_t sided_submit(struct tutti_mover *front, const struct tutti_work *work)
{
    struct tutti_sided *sided = (struct tutti_sided *)front;
    const uint64_t ticket =
        sided_is_through(sided) ? 0 : sided->behind->submit(sided->behind, work);
    sided->ticket = tutti_max(sided->ticket, ticket);
    return ticket;
}

void tutti_sided_begin(struct tutti_sided *sided, struct tutti_mover *mover)
{
    pthread_mutex_lock(&sided->lock);
    sided->serving = true;
    sided->since = tutti_now();
    sided->behind = mover;
    sided->span->near.mover = sided->mover = mover ? &sided->front : NULL;
    sided->called = 0;
    pthread_mutex_unlock(&sided->lock);
}

void tutti_sided_end(struct tutti_sided *sided)
{
    pthread_mutex_lock(&sided->lock);
    sided->serving = false;
    sided->since = tutti_now();
    pthread_mutex_unlock(&sided->lock);
}

static int sided_call(struct tutti_sided *sided)
{
    const struct tutti_batch *batch = &sided->span->batch;
    for (; sided->called < batch->count; sided->called++) {
        const struct tutti_call *call = &batch->calls[sided->called];
        struct sided_tally *tally;
        if (call->kind != TUTTI_WAIT) {
            if (!tutti_departures_cut(sided, call))
                break;
            continue;
        }
        const int rc = tutti_sided_tally(sided, call->peer, call->signal, &tally);
        if (rc || tally->count < call->bytes)
            return rc;
        tally->count -= call->bytes;
        sided->span->mail.moved = true;
    }
    return TUTTI_OK;
}

int tutti_sided_step(struct tutti_sided *sided)
{
    struct tutti_span *span = sided->span;
    pthread_mutex_lock(&sided->lock);
    /* A window that was removed a moment ago may have failed the member. */
    int rc = tutti_member_check(span->member);
    sided->front.finished = sided->behind ? sided->behind->finished : 0;
    if (!rc)
        rc = tutti_mail_poll(&span->mail);
    if (!rc)
        rc = tutti_arrivals_advance(sided, sided->mover && !sided_is_through(sided));
    if (!rc)
        rc = sided_call(sided);
    if (!rc)
        rc = tutti_departures_advance(sided);
    /* The mover goes with the batch, so it must have finished what it was given. */
    if (!rc && sided_is_through(sided) && sided->front.finished >= sided->ticket)
        span->begun = span->batch.count;
    pthread_mutex_unlock(&sided->lock);
    return rc;
}

/* The oldest departure, the current wait, and whoever has a piece landing: that may take a slot. */
static bool sided_find_wait(struct tutti_sided *sided, size_t index, int *peer,
                            const struct tutti_call **call)
{
    const struct tutti_batch *batch = &sided->span->batch;
    const bool departs = sided->departed < sided->posted;
    const bool waits =
        sided->called < batch->count && batch->calls[sided->called].kind == TUTTI_WAIT;
    if (departs && index == 0)
        *call = sided->departures[sided->departed % SIDED_SLOTS].call;
    else if (waits)
        *call = &batch->calls[sided->called];
    else
        return false;
    *peer = (*call)->peer;
    if (index <= departs)
        return true;
    const struct sided_arrival *piece =
        index <= (size_t)departs + SIDED_SLOTS ? sided->slots[index - departs - 1] : NULL;
    for (int slot = 0; slot < SIDED_SLOTS && piece; slot++)
        piece = sided->slots[slot] ? piece : NULL;
    *peer = piece ? piece->peer : *peer;
    return piece != NULL;
}

bool tutti_sided_waits(struct tutti_sided *sided, size_t *index, struct tutti_request *request)
{
    const struct tutti_mail *mail = &sided->span->mail;
    const struct tutti_call *call;
    int peer;
    bool found;
    pthread_mutex_lock(&sided->lock);
    do
        found = sided_find_wait(sided, (*index)++, &peer, &call);
    while (found && peer == mail->member->rank);
    pthread_mutex_unlock(&sided->lock);
    if (found)
        *request = (struct tutti_request){.frame = {mail->comm, mail->member->rank, peer,
                                                    .signature = tutti_call_signature(call)}};
    return found;
}

/* Needs the lock. Says whether there is reason to go on. */
static bool keeper_work(struct tutti_sided *sided, bool *moved)
{
    struct tutti_span *span = sided->span;
    /* Whoever ends the communicator knows what to tell the peers. */
    if (atomic_load(&span->member->aborted))
        return false;
    const bool sound = tutti_member_check(span->member) == TUTTI_OK;
    span->mail.moved = false;
    int rc = sound ? tutti_mail_poll(&span->mail) : tutti_member_check(span->member);
    if (!rc)
        rc = tutti_arrivals_advance(sided, false);
    *moved = span->mail.moved || sided->unread;
    if (rc)
        tutti_span_fail(span, rc);
    if (rc && sound)
        tutti_error_publish("taking in a peer's ncclPutSignal");
    return !rc;
}

/*
 * Only the ranks of this host ring the bell. Having TCP's thread watch the sockets would slow the
 * communicator's other calls, so the network is polled after naps that grow with the quiet.
 */
static uint64_t keeper_nap(const struct tutti_sided *sided, uint64_t quiet)
{
    const struct tutti_span *span = sided->span;
    return span->map->hosts == 1 && !span->mail.uses_tcp
               ? LONGEST_SLEEP
               : tutti_min(quiet / NAP_SHARE, LONGEST_NAP);
}

/* Does one round, and sleeps if it is time to. */
static bool keeper_turn(struct tutti_sided *sided, uint64_t *stirred)
{
    struct tutti_bell *bell = sided->span->mail.inbox.bell;
    const unsigned rings = atomic_load(&bell->rings);
    bool moved = false;
    pthread_mutex_lock(&sided->lock);
    const uint64_t now = tutti_now();
    const uint64_t lapse = now - sided->since;
    const bool yields = sided->serving || lapse < COURTESY;
    const bool sleeps = !yields && now - *stirred >= SPIN_TIME;
    atomic_fetch_add(&bell->sleepers, sleeps);
    /* Pairs with the fence in tutti_bell_ring(). */
    tutti_fence();
    const bool goes_on = yields || keeper_work(sided, &moved);
    pthread_mutex_unlock(&sided->lock);
    if (moved || yields)
        *stirred = now - (yields ? SPIN_TIME : 0);
    if (yields)
        tutti_futex_wait(&sided->stopping, 0, COURTESY + tutti_min(lapse / NAP_SHARE, LONGEST_NAP));
    else if (sleeps && !moved && goes_on && !atomic_load(&sided->stopping))
        tutti_futex_wait(&bell->rings, rings, keeper_nap(sided, now - *stirred));
    else if (!moved)
        sched_yield();
    atomic_fetch_sub(&bell->sleepers, sleeps);
    return goes_on;
}

static void *keeper_run(void *argument)
{
    struct tutti_sided *sided = argument;
    /* We make no CUDA call here, but a network plugin may. */
    if (sided->borrowing.context)
        tutti_rdma_enter(sided->borrowing.context);
    for (uint64_t stirred = 0; !atomic_load(&sided->stopping) && keeper_turn(sided, &stirred);)
        continue;
    return NULL;
}

int tutti_sided_create(struct tutti_span *span, struct tutti_borrowing borrowing)
{
    const struct tutti_member *member = span->member;
    struct tutti_sided *sided = malloc(sizeof(*sided));
    struct sided_peer *peers = calloc((size_t)member->ranks, sizeof(*peers));
    if (!sided || !peers) {
        free(sided);
        free(peers);
        return tutti_fail_memory();
    }
    *sided = (struct tutti_sided){
        {sided_submit, 0}, span, borrowing, .lock = PTHREAD_MUTEX_INITIALIZER, .peers = peers};
    TAILQ_INIT(&sided->landing);
    TAILQ_INIT(&sided->landed);
    span->sided = sided;
    int rc = TUTTI_OK;
    for (int peer = 0; peer < member->ranks && !rc; peer++)
        rc = peer == member->rank ? TUTTI_OK : tutti_arrivals_listen(sided, peer);
    if (!rc)
        rc = tutti_thread_start(keeper_run, sided, &sided->keeper);
    sided->kept = !rc;
    return rc;
}

static void sided_close_gate(const struct tutti_sided *sided)
{
    const struct tutti_map *map = sided->span->map;
    const int rank = sided->span->member->rank;
    const uint64_t since = tutti_now();
    tutti_release(&tutti_sided_gate(sided, rank)->closed, 1);
    /* Pairs with the fence in departure_map(), and the acquire with departure_unmap(). */
    tutti_fence();
    for (int peer = 0; peer < map->ranks; peer++) {
        while (map->host_of[peer] == map->host_of[rank] &&
               tutti_acquire(&tutti_sided_gate(sided, peer)->writing[map->index_of[rank]]) &&
               tutti_now() - since < WITHDRAWAL_TIME)
            tutti_back_off(since);
    }
}

void tutti_sided_stop(struct tutti_sided *sided)
{
    if (!sided || !sided->kept)
        return;
    tutti_futex_ring(&sided->stopping);
    tutti_span_interrupt(sided->span);
    pthread_join(sided->keeper, NULL);
    sided->kept = false;
    sided_close_gate(sided);
}

void tutti_sided_destroy(struct tutti_sided *sided)
{
    if (!sided)
        return;
    tutti_arrivals_clear(sided);
    for (struct sided_peer *peer = sided->peers; peer < sided->peers + sided->span->map->ranks;
         peer++) {
        for (struct sided_tally *tally = SLIST_FIRST(&peer->tallies), *next; tally; tally = next) {
            next = SLIST_NEXT(tally, link);
            free(tally);
        }
    }
    free(sided->peers);
    free(sided);
}

void tutti_sided_add(struct tutti_span *span, struct tutti_window *window)
{
    pthread_mutex_lock(&span->sided->lock);
    LIST_INSERT_HEAD(&span->sided->windows, window, link);
    pthread_mutex_unlock(&span->sided->lock);
}

/* Only stopping the links ends a landing, and whoever has the span does that at a failure. */
void tutti_sided_remove(struct tutti_span *span, struct tutti_window *window)
{
    struct tutti_sided *sided = span->sided;
    pthread_mutex_lock(&sided->lock);
    LIST_REMOVE(window, link);
    const bool quiet = tutti_arrivals_abandon(sided, window->number);
    if (!quiet && tutti_member_check(span->member) == TUTTI_OK) {
        tutti_member_fail(span->member,
                          tutti_fail(TUTTI_ERR_USAGE,
                                     "rank %d has deregistered a window while a ncclPutSignal "
                                     "was writing to it",
                                     span->member->rank));
        tutti_error_publish("ncclCommWindowDeregister");
    }
    pthread_mutex_unlock(&sided->lock);
    for (const uint64_t since = tutti_now(); !quiet && !atomic_load(&span->silent) &&
                                             !atomic_load(&span->member->aborted) &&
                                             tutti_now() - since < WITHDRAWAL_TIME;) {
        tutti_span_interrupt(span);
        tutti_back_off(since);
    }
}
