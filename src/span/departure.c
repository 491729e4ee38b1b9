/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending side of puts and signals. Pieces leave in the order in which they were cut. */
#include "config.h"

#include "span/pieces.h"
#include "util/sync.h"

/* A target's abort waits for the pieces that are being copied, so they are not too long. */
#define DIRECT_PIECE (64 * TUTTI_MIB)

static struct sided_departure *departure_at(struct tutti_sided *sided, uint64_t index)
{
    return &sided->departures[index % SIDED_SLOTS];
}

static uint64_t *departure_writing(const struct tutti_sided *sided, int peer)
{
    const struct tutti_span *span = sided->span;
    return &tutti_sided_gate(sided, span->member->rank)->writing[span->map->index_of[peer]];
}

/* Where the mover can write a piece itself, or NULL. It may then hold a loan. */
static char *departure_map(struct tutti_sided *sided, struct sided_departure *piece)
{
    const struct tutti_map *map = sided->span->map;
    const int rank = sided->span->member->rank;
    const int peer = piece->call->peer;
    const struct tutti_window *window = tutti_sided_find(sided, piece->note.window);
    if (!window || !sided->mover || map->host_of[peer] != map->host_of[rank])
        return NULL;
    const struct tutti_pane *pane = &window->panes[peer];
    const uint64_t theirs = pane->base + piece->note.offset;
    if (peer == rank)
        return pane->needs_mover ? (char *)(uintptr_t)theirs : NULL;
    if (!pane->loan)
        return NULL;
    uint64_t *writing = departure_writing(sided, peer);
    char *to = NULL;
    tutti_release(writing, *writing + 1);
    /* Pairs with the fence in sided_close_gate(): it sees this piece, or we its closing. */
    tutti_fence();
    if (!tutti_acquire(&tutti_sided_gate(sided, peer)->closed))
        to = sided->borrowing.hold(sided->borrowing.gpu, map->index_of[peer], pane->loan, theirs);
    piece->loan = to ? pane->loan : 0;
    if (!to)
        tutti_release(writing, *writing - 1);
    return to;
}

static void departure_unmap(struct tutti_sided *sided, struct sided_departure *piece)
{
    const int peer = piece->call->peer;
    uint64_t *writing = departure_writing(sided, peer);
    sided->borrowing.release(sided->borrowing.gpu, sided->span->map->index_of[peer], piece->loan);
    /* Pairs with the acquire in sided_close_gate(). */
    tutti_release(writing, *writing - 1);
}

/* Returns the bytes that the piece takes. */
static uint64_t departure_route(struct tutti_sided *sided, struct sided_departure *piece,
                                char *slot)
{
    const struct tutti_call *call = piece->call;
    const char *from = call->input + sided->at;
    char *mapped = departure_map(sided, piece);
    const uint64_t bytes = tutti_min(call->bytes - sided->at, mapped ? DIRECT_PIECE : SIDED_PIECE);
    piece->note.bytes = mapped ? 0 : bytes;
    piece->data = from;
    if (mapped || !tutti_sided_reaches(sided, call->peer, from, bytes, sided->mover)) {
        piece->copy = (struct tutti_work){
            .rows = 1, .bytes = bytes, .from = from, .to = mapped ? mapped : slot};
        piece->data = slot;
    }
    return bytes;
}

bool tutti_departures_cut(struct tutti_sided *sided, const struct tutti_call *call)
{
    bool through = false;
    for (; !through && sided->cut - sided->departed < SIDED_SLOTS; sided->cut++) {
        struct sided_departure *piece = departure_at(sided, sided->cut);
        *piece = (struct sided_departure){
            call, .note = {call->window, call->offset + sided->at, 0, SIDED_NO_SIGNAL}};
        if (call->bytes)
            sided->at += departure_route(
                sided, piece, sided->span->share + sided->cut % SIDED_SLOTS * SIDED_PIECE);
        through = sided->at == call->bytes;
        if (through) {
            piece->note.signal = call->signal;
            sided->at = 0;
        }
        sided->span->mail.moved = true;
    }
    return through;
}

/* The mover's works overlap in time, so two that write the same bytes must take turns. */
static bool departure_collides(struct tutti_sided *sided, uint64_t index)
{
    const struct tutti_work *copy = &departure_at(sided, index)->copy;
    for (uint64_t i = sided->posted; i < index; i++) {
        const struct tutti_work *earlier = &departure_at(sided, i)->copy;
        if (tutti_ranges_overlap((uintptr_t)copy->to, copy->bytes, (uintptr_t)earlier->to,
                                 earlier->bytes))
            return true;
    }
    return false;
}

static void departures_copy(struct tutti_sided *sided)
{
    for (uint64_t i = sided->posted; i < sided->cut; i++) {
        struct sided_departure *piece = departure_at(sided, i);
        if (!piece->copy.bytes || piece->ticket)
            continue;
        if (!sided->mover) {
            memcpy(piece->copy.to, piece->copy.from, piece->copy.bytes);
            piece->copy.bytes = 0;
        } else if (departure_collides(sided, i) ||
                   !(piece->ticket = sided->mover->submit(sided->mover, &piece->copy))) {
            return;
        }
    }
}

static int departure_keep(struct tutti_sided *sided, const struct sided_departure *piece)
{
    const int rank = piece->call->peer;
    struct sided_tally *tally = NULL;
    bool needs_mover;
    char *to = NULL;
    int rc = piece->note.bytes ? tutti_arrivals_locate(sided, rank, &piece->note, &to, &needs_mover)
                               : TUTTI_OK;
    if (!rc && to)
        memmove(to, piece->data, piece->note.bytes);
    if (!rc && piece->note.signal != SIDED_NO_SIGNAL)
        rc = tutti_sided_tally(sided, rank, piece->note.signal, &tally);
    if (tally)
        tally->count++;
    return rc;
}

static int departure_post(struct tutti_sided *sided, struct sided_departure *piece)
{
    const struct sided_note *note = &piece->note;
    const int peer = piece->call->peer;
    if (piece->loan)
        departure_unmap(sided, piece);
    if (peer == sided->span->member->rank)
        return departure_keep(sided, piece);
    if (!note->bytes && note->signal == SIDED_NO_SIGNAL)
        return TUTTI_OK;
    const int rc = tutti_sided_start(sided, peer, true, note, sizeof(*note), &piece->requests[0]);
    return rc || !note->bytes ? rc
                              : tutti_sided_start(sided, peer, true, piece->data, note->bytes,
                                                  &piece->requests[1]);
}

int tutti_departures_advance(struct tutti_sided *sided)
{
    int rc = TUTTI_OK;
    departures_copy(sided);
    for (; !rc && sided->posted < sided->cut; sided->posted++) {
        struct sided_departure *piece = departure_at(sided, sided->posted);
        if (piece->copy.bytes && (!piece->ticket || piece->ticket > sided->mover->finished))
            break;
        rc = departure_post(sided, piece);
        sided->span->mail.moved = true;
    }
    for (; !rc && sided->departed < sided->posted; sided->departed++) {
        const struct sided_departure *piece = departure_at(sided, sided->departed);
        if (!tutti_request_is_done(&piece->requests[0]) ||
            !tutti_request_is_done(&piece->requests[1]))
            break;
        sided->span->mail.moved = true;
    }
    return rc;
}
