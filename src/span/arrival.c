/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiving side of puts and signals. A piece lands in its window if a link reaches that, and
 * else in a slot. Only this rank's kernels can copy from there to its GPU, as a CUDA call could
 * wait behind a kernel that waits for the piece. So between calls such pieces collect on the heap.
 */
#include "config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "span/pieces.h"

/* A peer that is stopped keeps no more slots than this. */
enum {
    MOST_LANDING = 4
};

static char *arrivals_slot(const struct tutti_sided *sided, int slot)
{
    return sided->span->share + (size_t)(SIDED_SLOTS + slot) * SIDED_PIECE;
}

/* Returns -1 if there is none. */
static int arrivals_find_slot(const struct tutti_sided *sided)
{
    int slot = SIDED_SLOTS - 1;
    while (slot >= 0 && sided->slots[slot])
        slot--;
    return slot;
}

/* Gives the piece other memory, which holds its data already: a slot, the heap, or none. */
static void arrival_rehouse(struct tutti_sided *sided, struct sided_arrival *piece, int slot,
                            char *data)
{
    if (piece->slot >= 0) {
        sided->slots[piece->slot] = NULL;
    } else if (piece->data) {
        free(piece->data);
        sided->heaped--;
    }
    if (slot >= 0)
        sided->slots[slot] = piece;
    sided->heaped += slot < 0 && data;
    piece->slot = slot;
    piece->data = data;
    sided->unread = true;
}

static bool arrival_overlaps(const struct sided_arrival *piece, const char *to, uint64_t bytes)
{
    return tutti_ranges_overlap((uintptr_t)piece->to, piece->note.bytes, (uintptr_t)to, bytes);
}

int tutti_arrivals_listen(struct tutti_sided *sided, int peer)
{
    struct sided_peer *from = &sided->peers[peer];
    return tutti_sided_start(sided, peer, false, &from->note, sizeof(from->note), &from->listening);
}

int tutti_arrivals_locate(const struct tutti_sided *sided, int peer, const struct sided_note *note,
                          char **to, bool *needs_mover)
{
    const int rank = sided->span->member->rank;
    const struct tutti_window *window = tutti_sided_find(sided, note->window);
    if (!window)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "rank %d's ncclPutSignal is for a window that rank %d has deregistered",
                          peer, rank);
    const struct tutti_pane *pane = &window->panes[rank];
    if (note->bytes > SIDED_PIECE || !tutti_range_holds(0, pane->bytes, note->offset, note->bytes))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d puts %" PRIu64 " bytes outside a window",
                          peer, note->bytes);
    *to = (char *)(uintptr_t)(pane->base + note->offset); /* NOLINT(performance-no-int-to-ptr) */
    *needs_mover = pane->needs_mover;
    return TUTTI_OK;
}

/* Links keep no order, so a piece lands in place only if no earlier one is still to write there. */
static bool arrival_can_land_in_place(const struct tutti_sided *sided,
                                      const struct sided_arrival *piece)
{
    const struct tutti_span *span = sided->span;
    const struct sided_arrival *other;
    bool clear =
        !sided->heaped && span->mail.contacts[piece->peer]->link != span->mail.near &&
        tutti_sided_reaches(sided, piece->peer, piece->to, piece->note.bytes, piece->needs_mover);
    for (other = TAILQ_FIRST(&sided->landing); other && clear; other = TAILQ_NEXT(other, link))
        clear = !arrival_overlaps(other, piece->to, piece->note.bytes);
    for (int slot = 0; slot < SIDED_SLOTS && clear; slot++)
        clear =
            !(other = sided->slots[slot]) || !arrival_overlaps(other, piece->to, piece->note.bytes);
    return clear;
}

/* Answers a peer's note, unless there is no room. */
static int arrivals_admit(struct tutti_sided *sided, int peer, bool *admitted)
{
    struct sided_peer *from = &sided->peers[peer];
    struct sided_arrival model = {peer, from->note, .slot = -1};
    const uint64_t bytes = model.note.bytes;
    int rc = bytes ? tutti_arrivals_locate(sided, peer, &model.note, &model.to, &model.needs_mover)
                   : TUTTI_OK;
    const bool staged = !rc && bytes && !arrival_can_land_in_place(sided, &model);
    const int slot = staged ? arrivals_find_slot(sided) : -1;
    *admitted = !rc && from->landing < MOST_LANDING && (!staged || slot >= 0);
    if (!*admitted)
        return rc;
    struct sided_arrival *piece = malloc(sizeof(*piece));
    if (!piece)
        return tutti_fail_memory();
    *piece = model;
    TAILQ_INSERT_TAIL(&sided->landing, piece, link);
    from->landing++;
    sided->span->mail.moved = true;
    if (staged)
        arrival_rehouse(sided, piece, slot, arrivals_slot(sided, slot));
    if (bytes)
        rc = tutti_sided_start(sided, peer, false, staged ? piece->data : piece->to, bytes,
                               &piece->body);
    return rc ? rc : tutti_arrivals_listen(sided, peer);
}

static int arrivals_read_notes(struct tutti_sided *sided)
{
    const struct tutti_member *member = sided->span->member;
    int rc = TUTTI_OK;
    sided->unread = false;
    for (int turn = 0; turn < member->ranks && !rc; turn++) {
        /* No peer is always the last to ask for a slot. */
        const int peer = (int)((sided->readings + (uint64_t)turn) % (uint64_t)member->ranks);
        for (bool admitted = peer != member->rank;
             !rc && admitted && tutti_request_is_done(&sided->peers[peer].listening);)
            rc = arrivals_admit(sided, peer, &admitted);
    }
    sided->readings++;
    return rc;
}

static bool arrival_is_first(const struct tutti_sided *sided, const struct sided_arrival *piece)
{
    const struct sided_arrival *first = TAILQ_FIRST(&sided->landing);
    while (first->peer != piece->peer)
        first = TAILQ_NEXT(first, link);
    return first == piece;
}

/* Each peer's pieces join the line in their order. The processor makes what copies it can. */
static void arrivals_line_up(struct tutti_sided *sided)
{
    for (struct sided_arrival *piece = TAILQ_FIRST(&sided->landing), *next; piece; piece = next) {
        next = TAILQ_NEXT(piece, link);
        if (!tutti_request_is_done(&piece->body) || !arrival_is_first(sided, piece))
            continue;
        if (piece->data && !piece->needs_mover) {
            memcpy(piece->to, piece->data, piece->note.bytes);
            arrival_rehouse(sided, piece, -1, NULL);
        }
        TAILQ_REMOVE(&sided->landing, piece, link);
        TAILQ_INSERT_TAIL(&sided->landed, piece, link);
        piece->landed = sided->unread = sided->span->mail.moved = true;
        sided->peers[piece->peer].landing--;
        sided->unmoved = sided->unmoved ? sided->unmoved : piece;
    }
}

/* A slot is kept only by a piece whose turn at the mover is near. */
static int arrivals_spill(struct tutti_sided *sided, bool feeds)
{
    for (int slot = 0; slot < SIDED_SLOTS && (!feeds || sided->heaped); slot++) {
        struct sided_arrival *piece = sided->slots[slot];
        if (!piece || !piece->landed || piece->ticket || (feeds && piece == sided->unmoved))
            continue;
        char *heap = malloc(piece->note.bytes);
        if (!heap)
            return tutti_fail(TUTTI_ERR_SYSTEM, "out of host memory for puts that await a "
                                                "ncclWaitSignal");
        arrival_rehouse(sided, piece, -1, memcpy(heap, piece->data, piece->note.bytes));
    }
    return TUTTI_OK;
}

/* Says whether the mover has taken it. Two of its works must not write the same bytes. */
static bool arrival_submit(struct tutti_sided *sided, struct sided_arrival *piece)
{
    for (int slot = 0; slot < SIDED_SLOTS; slot++) {
        const struct sided_arrival *other = sided->slots[slot];
        if (other && other->ticket && arrival_overlaps(other, piece->to, piece->note.bytes))
            return false;
    }
    const int slot = piece->slot >= 0 ? piece->slot : arrivals_find_slot(sided);
    if (slot < 0)
        return false;
    if (piece->slot < 0)
        arrival_rehouse(sided, piece, slot,
                        memcpy(arrivals_slot(sided, slot), piece->data, piece->note.bytes));
    const struct tutti_work copy = {
        .rows = 1, .bytes = piece->note.bytes, .from = piece->data, .to = piece->to};
    piece->ticket = sided->mover->submit(sided->mover, &copy);
    return piece->ticket != 0;
}

static int arrivals_deliver(struct tutti_sided *sided, bool feeds)
{
    struct sided_arrival *piece;
    int rc = TUTTI_OK;
    while ((piece = sided->unmoved) && (!piece->data || (feeds && arrival_submit(sided, piece))))
        sided->unmoved = TAILQ_NEXT(piece, link);
    for (struct sided_arrival *next = TAILQ_FIRST(&sided->landed); !rc && next != sided->unmoved;) {
        uint64_t *count = NULL;
        piece = next;
        if (piece->ticket && piece->ticket > sided->mover->finished)
            break;
        if (piece->note.signal != SIDED_NO_SIGNAL)
            rc = tutti_sided_tally(sided, piece->peer, piece->note.signal, &count);
        if (count)
            ++*count;
        next = TAILQ_NEXT(piece, link);
        arrival_rehouse(sided, piece, -1, NULL);
        TAILQ_REMOVE(&sided->landed, piece, link);
        free(piece);
        sided->span->mail.moved = true;
    }
    return rc;
}

int tutti_arrivals_advance(struct tutti_sided *sided, bool feeds)
{
    /* The heap gets its slots before new pieces do. */
    int rc = arrivals_spill(sided, feeds);
    if (!rc)
        rc = arrivals_deliver(sided, feeds);
    if (!rc && (sided->unread || sided->span->mail.moved))
        rc = arrivals_read_notes(sided);
    if (rc)
        return rc;
    arrivals_line_up(sided);
    return arrivals_deliver(sided, feeds);
}

bool tutti_arrivals_abandon(struct tutti_sided *sided, uint64_t window)
{
    const struct sided_line *lines[] = {&sided->landing, &sided->landed};
    bool quiet = true;
    for (int i = 0; i < 2; i++) {
        for (struct sided_arrival *piece = TAILQ_FIRST(lines[i]); piece;
             piece = TAILQ_NEXT(piece, link)) {
            if (!piece->note.bytes || piece->note.window != window)
                continue;
            if (piece->landed && !piece->ticket)
                arrival_rehouse(sided, piece, -1, NULL);
            else
                quiet = false;
        }
    }
    return quiet;
}

void tutti_arrivals_clear(struct tutti_sided *sided)
{
    TAILQ_CONCAT(&sided->landed, &sided->landing, link);
    for (struct sided_arrival *piece = TAILQ_FIRST(&sided->landed), *next; piece; piece = next) {
        next = TAILQ_NEXT(piece, link);
        arrival_rehouse(sided, piece, -1, NULL);
        free(piece);
    }
}
