/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/ledger.h"

#include <stdio.h>
#include <string.h>

#include "net/shelf.h"
#include "util/number.h"
#include "util/sync.h"

/* Plain loads and stores, which another thread may meet. */
#define GET(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define PUT(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELAXED)
#define ADD(word, value) PUT(word, GET(word) + (value))

/* The kernel's latest tick, which takes only a load. */
static uint64_t ledger_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * TUTTI_SECOND + (uint64_t)now.tv_nsec;
}

static void ledger_put_call(struct tutti_record_call *to, struct tutti_record_call call)
{
    PUT(to->signature.bytes, call.signature.bytes);
    PUT(to->signature.form, call.signature.form);
    PUT(to->number, call.number);
    PUT(to->at, call.at);
}

static struct tutti_record_call ledger_get_call(const struct tutti_record_call *from)
{
    return (struct tutti_record_call){
        {GET(from->signature.bytes), GET(from->signature.form)}, GET(from->number), GET(from->at)};
}

void tutti_ledger_open(struct tutti_member *member, const char *name, int device)
{
    static _Atomic uint64_t serials;
    static atomic_bool warned;
    struct tutti_record *record;
    if (!member->settings.status)
        return;
    if (tutti_shelf_take(&record)) {
        if (!atomic_exchange(&warned, true))
            tutti_warn(TUTTI_MESSAGE_NO_STATUS, "tutti status will not show rank %d: %s",
                       member->rank, tutti_error_text());
        return;
    }
    record->layout = TUTTI_RECORD_LAYOUT;
    record->comm = member->id;
    record->rank = member->rank;
    record->ranks = member->ranks;
    record->device = device;
    record->phase_since = ledger_now();
    snprintf(record->name, sizeof(record->name), "%s", name);
    /* Pairs with the first read in snapshot_copy(). */
    tutti_release(&record->serial, ++serials);
    member->record = record;
}

void tutti_ledger_close(struct tutti_member *member)
{
    if (member->record)
        tutti_shelf_return(member->record);
    member->record = NULL;
}

void tutti_ledger_identify(struct tutti_member *member, uint64_t id)
{
    member->id = id;
    if (member->record)
        PUT(member->record->comm, id);
}

void tutti_ledger_set_path(const struct tutti_member *member, const char *path)
{
    if (member->record)
        snprintf(member->record->path, sizeof(member->record->path), "%s", path);
}

void tutti_ledger_set_phase(const struct tutti_member *member, enum tutti_phase phase)
{
    struct tutti_record *record = member->record;
    if (!record || (GET(record->phase) == TUTTI_PHASE_FAILED && phase != TUTTI_PHASE_REVOKED))
        return;
    PUT(record->phase_since, ledger_now());
    /* Pairs with the read in snapshot_copy(), which gets to the phase before the cause. */
    tutti_release(&record->phase, phase);
}

static size_t ledger_print_call(const struct tutti_record_call *from, const char *note, char *text,
                                size_t room)
{
    char words[TUTTI_RECORD_TEXT];
    const struct tutti_record_call call = ledger_get_call(from);
    snprintf(text, room, "; %s%s, %.1f s ago", tutti_record_describe(&call, words), note,
             (double)tutti_excess(ledger_now(), call.at) / TUTTI_SECOND);
    return strlen(text);
}

static void ledger_print(const struct tutti_member *member)
{
    const struct tutti_record *record = member->record;
    /* Pairs with the release in ledger_note(). */
    const uint64_t calls = tutti_acquire(&record->calls);
    char list[TUTTI_LOG_TEXT];
    size_t used = 0;
    if (GET(record->replays.calls))
        used = ledger_print_call(&record->replay, " in a graph", list, sizeof(list));
    for (uint64_t i = calls; i-- > tutti_excess(calls, TUTTI_RECORD_SHOWN);)
        used += ledger_print_call(&record->history[i % TUTTI_RECORD_CALLS], "", list + used,
                                  sizeof(list) - used);
    if (used)
        tutti_warn_about(
            tutti_member_tags(member, TUTTI_MESSAGE_LAST_OPERATIONS, TUTTI_NO_PEER, NULL),
            "%sthe last operations of rank %d, newest first: %s", member->label, member->rank,
            list + 2);
}

void tutti_ledger_fail(const struct tutti_member *member, const char *cause)
{
    if (!member->record)
        return;
    snprintf(member->record->cause, sizeof(member->record->cause), "%s", cause);
    tutti_ledger_set_phase(member, TUTTI_PHASE_FAILED);
    ledger_print(member);
}

void tutti_ledger_give_up(const struct tutti_member *member)
{
    const struct tutti_record *record = member->record;
    if (!record || atomic_load(&member->failing) || atomic_load(&member->aborted))
        return;
    for (size_t i = 0; i < TUTTI_RECORD_WAITS; i++) {
        if (tutti_record_is_recent(GET(record->waits[i].review), GET(record->review))) {
            ledger_print(member);
            return;
        }
    }
}

static void ledger_note(struct tutti_record *record, const struct tutti_batch *batch)
{
    const uint64_t now = ledger_now();
    for (size_t i = 0; i < batch->count; i++) {
        const struct tutti_call *call = &batch->calls[i];
        const uint64_t calls = GET(record->calls);
        const bool collective = i < batch->collectives;
        const uint64_t number = GET(record->collectives) + collective;
        PUT(record->collectives, number);
        ADD(record->totals[call->kind].calls, 1);
        ADD(record->totals[call->kind].bytes, call->bytes);
        ledger_put_call(
            &record->history[calls % TUTTI_RECORD_CALLS],
            (struct tutti_record_call){tutti_call_signature(call),
                                       collective && !GET(record->unnumbered) ? number : 0, now});
        /* Pairs with the acquire in ledger_print(), and the first read in snapshot_copy(). */
        tutti_release(&record->calls, calls + 1);
    }
}

void tutti_ledger_begin(const struct tutti_member *member, const struct tutti_batch *batch)
{
    if (!member->record)
        return;
    ledger_note(member->record, batch);
    PUT(member->record->running, batch->count);
}

void tutti_ledger_set_running(const struct tutti_member *member, size_t calls)
{
    if (member->record)
        PUT(member->record->running, calls);
}

void tutti_ledger_end(const struct tutti_member *member)
{
    tutti_ledger_set_running(member, 0);
    tutti_ledger_proceed(member);
}

void tutti_ledger_enqueue(const struct tutti_member *member, const struct tutti_batch *batch,
                          bool captured, bool notes)
{
    struct tutti_record *record = member->record;
    if (!record)
        return;
    if (!captured)
        ADD(record->queued, batch->collectives);
    if (notes && captured)
        PUT(record->unnumbered, 1);
    else if (notes)
        ledger_note(record, batch);
}

void tutti_ledger_replay(const struct tutti_member *member, struct tutti_record_total total,
                         struct tutti_signature latest, uint64_t number)
{
    struct tutti_record *record = member->record;
    if (!record || !total.calls)
        return;
    const uint64_t at =
        total.calls == GET(record->replays.calls) ? GET(record->replay.at) : ledger_now();
    ledger_put_call(&record->replay, (struct tutti_record_call){latest, number, at});
    PUT(record->replays.bytes, total.bytes);
    PUT(record->replays.calls, total.calls);
}

void tutti_ledger_review(const struct tutti_member *member)
{
    if (member->record)
        ADD(member->record->review, 1);
}

void tutti_ledger_proceed(const struct tutti_member *member)
{
    if (member->record)
        ADD(member->record->review, 2);
}

/* The entry for a peer; else one that is over; else NULL. */
static struct tutti_record_wait *ledger_find_wait(struct tutti_record *record, uint64_t peer)
{
    struct tutti_record_wait *spare = NULL;
    for (struct tutti_record_wait *wait = record->waits; wait < record->waits + TUTTI_RECORD_WAITS;
         wait++) {
        if (GET(wait->review) && GET(wait->peer) == peer)
            return wait;
        if (!spare && !tutti_record_is_recent(GET(wait->review), GET(record->review)))
            spare = wait;
    }
    return spare;
}

void tutti_ledger_wait(const struct tutti_member *member, int peer,
                       struct tutti_signature signature, uint64_t number)
{
    struct tutti_record *record = member->record;
    if (!record)
        return;
    const uint64_t review = GET(record->review);
    struct tutti_record_wait *wait = ledger_find_wait(record, (uint64_t)peer);
    if (!wait) {
        PUT(record->overflow, review);
        return;
    }
    /* Of several waits for one peer, the first holds the others up. */
    if (GET(wait->review) == review)
        return;
    if (tutti_kind_is_transfer(signature.form & 0xff))
        signature.form = (uint64_t)peer << 32 | (signature.form & 0xff);
    const struct tutti_record_call old = ledger_get_call(&wait->call);
    if (GET(wait->peer) != (uint64_t)peer || !old.at || old.number != number ||
        old.signature.form != signature.form)
        ledger_put_call(&wait->call, (struct tutti_record_call){signature, number, ledger_now()});
    PUT(wait->peer, (uint64_t)peer);
    PUT(wait->review, review);
}
