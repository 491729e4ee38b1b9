/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of a one-sided span share. */
#ifndef TUTTI_SPAN_PIECES_H
#define TUTTI_SPAN_PIECES_H

#include <pthread.h>

#include "span/rank.h"
#include "span/sheet.h"
#include "span/sided.h"

/* The working memory has this many slots for each direction. */
enum {
    SIDED_SLOTS = 16,
    SIDED_PIECE = SPAN_SIDED_BYTES / 2 / SIDED_SLOTS,
};

#define SIDED_NO_SIGNAL UINT64_MAX

struct sided_note {
    uint64_t window;
    uint64_t offset;
    uint64_t bytes; /* of the body; 0 if there is none */
    uint64_t signal;
};

/* A piece on its way out. Its slot goes by its place in the ring. */
struct sided_departure {
    const struct tutti_call *call;
    struct sided_note note;
    struct tutti_request requests[2]; /* the note and the body */
    struct tutti_work copy;           /* into the slot, or straight into the window */
    uint64_t ticket;
    const char *data; /* of the body */
    uint32_t loan;    /* that is held for the copy */
};

/* A piece on its way in. It lands, and then waits in line to be delivered. */
struct sided_arrival {
    int peer;
    struct sided_note note;
    struct tutti_request body;
    char *to;
    char *data;                /* in its slot; NULL once nothing is left to copy */
    int slot;                  /* or -1 */
    struct tutti_sheet *sheet; /* whose place in the line it keeps */
    uint64_t repeats;          /* of its signal, which it bears for earlier pieces */
    bool needs_mover;
    bool landed;
    uint64_t ticket;
    TAILQ_ENTRY(sided_arrival) link;
};

TAILQ_HEAD(sided_line, sided_arrival);

/* Signals that have come, and that no wait has taken. */
struct sided_tally {
    uint64_t signal;
    uint64_t count;
    struct sided_arrival *bearer; /* of those that wait in line behind a sheet, or NULL */
    SLIST_ENTRY(sided_tally) link;
};

struct sided_peer {
    uint64_t sent; /* messages */
    uint64_t received;
    struct tutti_request listening; /* for the next note */
    struct sided_note note;
    int landing; /* pieces */
    SLIST_HEAD(, sided_tally) tallies;
};

/* In a rank's share, so that the ranks of its host see it. */
struct sided_gate {
    uint64_t closed;
    uint64_t writing[]; /* by index on the host: pieces that this rank is copying to that one */
};

struct tutti_sided {
    struct tutti_mover front; /* of the batches' movers, for the links as well */
    struct tutti_span *span;
    struct tutti_borrowing borrowing;
    pthread_t keeper;
    bool kept;
    atomic_uint stopping;

    pthread_mutex_t lock; /* guards the rest */
    LIST_HEAD(, tutti_window) windows;
    struct sided_peer *peers;
    bool serving;               /* a batch has the span, and the keeper stays away */
    uint64_t since;             /* it began or ended */
    struct tutti_mover *mover;  /* the front; NULL on a host rank */
    struct tutti_mover *behind; /* the batch's */
    uint64_t ticket;            /* its latest */

    size_t called; /* calls of the batch that are through */
    uint64_t at;   /* bytes of the next */
    struct sided_departure departures[SIDED_SLOTS];
    uint64_t cut; /* departures, ever */
    uint64_t posted;
    uint64_t departed;

    struct sided_line landing;
    struct sided_line landed;
    struct sided_arrival *unmoved;            /* the first of those that the mover has not got */
    struct sided_arrival *unspilled;          /* the first of those that may yet go to a sheet */
    struct sided_arrival *slots[SIDED_SLOTS]; /* what is in each */
    void *folder;
    size_t sheets;
    uint64_t readings;
    bool unread; /* some note may be waiting */
};

/* sided.c: the span's executor calls these around and for a batch. */
void tutti_sided_begin(struct tutti_sided *sided, struct tutti_mover *mover);
int tutti_sided_step(struct tutti_sided *sided);
void tutti_sided_end(struct tutti_sided *sided);
/* What the batch waits for, one peer at a time from *index on. False after the last. */
bool tutti_sided_waits(struct tutti_sided *sided, size_t *index, struct tutti_request *request);
/* From its return on, no peer writes to a window by itself. These two accept NULL. */
void tutti_sided_stop(struct tutti_sided *sided);
void tutti_sided_destroy(struct tutti_sided *sided);

/* The rest needs the lock. */
struct tutti_window *tutti_sided_find(const struct tutti_sided *sided, uint64_t number);
struct sided_gate *tutti_sided_gate(const struct tutti_sided *sided, int rank);
int tutti_sided_tally(struct tutti_sided *sided, int peer, uint64_t signal,
                      struct sided_tally **tallyp);
/* Numbers and starts the next message to or from a peer. */
int tutti_sided_start(struct tutti_sided *sided, int peer, bool sends, const void *address,
                      uint64_t bytes, struct tutti_request *request);
/* Whether a message to or from a peer can use a user's buffer itself. */
bool tutti_sided_reaches(const struct tutti_sided *sided, int peer, const char *buffer,
                         uint64_t bytes, bool needs_mover);

/* departure.c: cutting takes as many pieces as there is room for, and says if that was all. */
bool tutti_departures_cut(struct tutti_sided *sided, const struct tutti_call *call);
int tutti_departures_advance(struct tutti_sided *sided);

/* arrival.c. Unless it feeds the mover, what needs that goes to sheets. */
int tutti_arrivals_listen(struct tutti_sided *sided, int peer);
int tutti_arrivals_advance(struct tutti_sided *sided, bool feeds);
/* Where a note's body belongs. Fails unless that is inside a window of this rank. */
int tutti_arrivals_locate(const struct tutti_sided *sided, int peer, const struct sided_note *note,
                          char **to, bool *needs_mover);
/* Drops what waits for a window, and says whether nothing is being written to it. */
bool tutti_arrivals_abandon(struct tutti_sided *sided, uint64_t window);
void tutti_arrivals_clear(struct tutti_sided *sided);

#endif
