/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiving side of puts and signals. A piece lands in its window if a link reaches that, and
 * else in a slot. Only this rank's kernels can copy from there to its GPU, as a CUDA call could
 * wait behind a kernel that waits for the piece. So between calls such pieces collect on sheets.
 */
#include "config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "span/pieces.h"

static_assert((int)TUTTI_SHEET_BYTES <= (int)SIDED_PIECE, "a run of a sheet must fit a slot");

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

static void arrival_house(struct tutti_sided *sided, struct sided_arrival *piece, int slot)
{
    sided->slots[slot] = piece;
    piece->slot = slot;
    piece->data = arrivals_slot(sided, slot);
}

/* Gives up its slot or its sheet. */
static void arrival_empty(struct tutti_sided *sided, struct sided_arrival *piece)
{
    if (piece->slot >= 0)
        sided->slots[piece->slot] = NULL;
    if (piece->sheet)
        tutti_sheet_destroy(&sided->folder, piece->sheet);
    sided->sheets -= piece->sheet != NULL;
    piece->slot = -1;
    piece->data = NULL;
    piece->sheet = NULL;
    sided->unread = true;
}

/* Lets the line's marks move on from a piece. */
static void arrivals_pass(struct tutti_sided *sided, const struct sided_arrival *piece)
{
    if (sided->unmoved == piece)
        sided->unmoved = TAILQ_NEXT(piece, link);
    if (sided->unspilled == piece)
        sided->unspilled = TAILQ_NEXT(piece, link);
}

static void arrival_destroy(struct tutti_sided *sided, struct sided_arrival *piece)
{
    arrivals_pass(sided, piece);
    arrival_empty(sided, piece);
    TAILQ_REMOVE(&sided->landed, piece, link);
    free(piece);
}

/* Puts an empty piece for the same window in line ahead of another. NULL if memory is short. */
static struct sided_arrival *arrival_precede(struct sided_arrival *other)
{
    struct sided_arrival *piece = malloc(sizeof(*piece));
    if (!piece)
        return NULL;
    *piece = (struct sided_arrival){
        other->peer, {other->note.window, .signal = SIDED_NO_SIGNAL}, .slot = -1, .landed = true};
    TAILQ_INSERT_BEFORE(other, piece, link);
    return piece;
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
    *to = (char *)(uintptr_t)(pane->base + note->offset);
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
        !sided->sheets && span->mail.contacts[piece->peer]->link != span->mail.near &&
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
        arrival_house(sided, piece, slot);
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
            arrival_empty(sided, piece);
        }
        TAILQ_REMOVE(&sided->landing, piece, link);
        TAILQ_INSERT_TAIL(&sided->landed, piece, link);
        piece->landed = sided->unread = sided->span->mail.moved = true;
        sided->peers[piece->peer].landing--;
        sided->unmoved = sided->unmoved ? sided->unmoved : piece;
        sided->unspilled = sided->unspilled ? sided->unspilled : piece;
    }
}

static int arrival_open_sheet(struct tutti_sided *sided, struct sided_arrival *piece,
                              const char *to)
{
    struct sided_arrival *holder = arrival_precede(piece);
    const int rc = holder
                       ? tutti_sheet_create(&sided->folder, piece->note.window, to, &holder->sheet)
                       : tutti_fail_memory();
    sided->sheets += !rc;
    return rc;
}

/*
 * A sheet may be ahead of earlier signals, which is as if the put had been quick. Windows may
 * overlap, so no other one's sheet must keep older bytes.
 */
static int arrival_spill(struct tutti_sided *sided, struct sided_arrival *piece)
{
    for (uint64_t at = 0, bytes; at < piece->note.bytes; at += bytes) {
        const char *to = piece->to + at;
        bytes = tutti_min(piece->note.bytes - at,
                          TUTTI_SHEET_BYTES - (uintptr_t)to % TUTTI_SHEET_BYTES);
        const int rc = tutti_sheet_find(&sided->folder, piece->note.window, to)
                           ? TUTTI_OK
                           : arrival_open_sheet(sided, piece, to);
        if (rc)
            return rc;
        for (const struct tutti_window *window = LIST_FIRST(&sided->windows); window;
             window = LIST_NEXT(window, link)) {
            struct tutti_sheet *sheet = tutti_sheet_find(&sided->folder, window->number, to);
            if (sheet)
                tutti_sheet_write(sheet, to, piece->data + at, bytes,
                                  window->number == piece->note.window);
        }
    }
    arrival_empty(sided, piece);
    return TUTTI_OK;
}

/* The latest of equal signals stands for all, so the line does not grow with them either. */
static int arrival_take_over(struct tutti_sided *sided, struct sided_arrival *piece)
{
    struct sided_tally *tally;
    const int rc = tutti_sided_tally(sided, piece->peer, piece->note.signal, &tally);
    if (rc)
        return rc;
    if (tally->bearer) {
        piece->repeats = tally->bearer->repeats + 1;
        arrival_destroy(sided, tally->bearer);
    }
    tally->bearer = piece;
    return TUTTI_OK;
}

/*
 * A slot is kept only by a piece whose turn at the mover is near. While that is fed, a signal keeps
 * its place, or a busy peer could put it off for ever.
 */
static int arrivals_spill(struct tutti_sided *sided, bool feeds)
{
    int rc = TUTTI_OK;
    for (struct sided_arrival *piece;
         !rc && (piece = sided->unspilled) && (!feeds || sided->sheets);) {
        sided->unspilled = TAILQ_NEXT(piece, link);
        if (piece == sided->unmoved)
            continue;
        if (piece->data)
            rc = arrival_spill(sided, piece);
        if (!rc && piece->note.signal == SIDED_NO_SIGNAL)
            arrival_destroy(sided, piece);
        else if (!rc && !feeds)
            rc = arrival_take_over(sided, piece);
    }
    return rc;
}

/* Says whether the mover has taken it. Two of its works must not write the same bytes. */
static bool arrival_submit(struct tutti_sided *sided, struct sided_arrival *piece)
{
    for (int slot = 0; slot < SIDED_SLOTS; slot++) {
        const struct sided_arrival *other = sided->slots[slot];
        if (other && other->ticket && arrival_overlaps(other, piece->to, piece->note.bytes))
            return false;
    }
    const struct tutti_work copy = {
        .rows = 1, .bytes = piece->note.bytes, .from = piece->data, .to = piece->to};
    piece->ticket = sided->mover->submit(sided->mover, &copy);
    return piece->ticket != 0;
}

/* Makes a piece of the next run of the sheet whose turn it is. */
static int arrivals_peel(struct tutti_sided *sided, int slot)
{
    struct sided_arrival *holder = sided->unmoved;
    char *to;
    const uint64_t bytes =
        tutti_sheet_take(&sided->folder, holder->sheet, arrivals_slot(sided, slot), &to);
    if (!bytes) {
        arrival_destroy(sided, holder);
        return TUTTI_OK;
    }
    struct sided_arrival *piece = arrival_precede(holder);
    if (!piece)
        return tutti_fail_memory();
    piece->to = to;
    piece->note.bytes = bytes;
    arrival_house(sided, piece, slot);
    sided->unmoved = piece;
    return TUTTI_OK;
}

static int arrivals_feed(struct tutti_sided *sided, bool feeds)
{
    int rc = TUTTI_OK;
    for (struct sided_arrival *piece; !rc && (piece = sided->unmoved);) {
        const int slot = feeds && piece->sheet ? arrivals_find_slot(sided) : -1;
        if (slot >= 0)
            rc = arrivals_peel(sided, slot);
        else if (!piece->sheet && (!piece->data || (feeds && arrival_submit(sided, piece))))
            arrivals_pass(sided, piece);
        else
            break;
    }
    return rc;
}

static int arrivals_deliver(struct tutti_sided *sided, bool feeds)
{
    int rc = arrivals_feed(sided, feeds);
    for (struct sided_arrival *next = TAILQ_FIRST(&sided->landed); !rc && next != sided->unmoved;) {
        struct sided_arrival *piece = next;
        struct sided_tally *tally = NULL;
        if (piece->ticket && piece->ticket > sided->mover->finished)
            break;
        if (piece->note.signal != SIDED_NO_SIGNAL)
            rc = tutti_sided_tally(sided, piece->peer, piece->note.signal, &tally);
        if (tally) {
            tally->count += 1 + piece->repeats;
            tally->bearer = tally->bearer == piece ? NULL : tally->bearer;
        }
        next = TAILQ_NEXT(piece, link);
        arrival_destroy(sided, piece);
        sided->span->mail.moved = true;
    }
    return rc;
}

int tutti_arrivals_advance(struct tutti_sided *sided, bool feeds)
{
    /* Sheets get their slots before new pieces do. */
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
            if (!(piece->note.bytes || piece->sheet) || piece->note.window != window)
                continue;
            if (piece->landed && !piece->ticket)
                arrival_empty(sided, piece);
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
        arrival_destroy(sided, piece);
    }
}
