/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rank's messages, over whichever link reaches each peer. A short one goes at once, against a
 * credit. For any other the receiver says where it wants it, and the sender puts it there.
 */
#ifndef TUTTI_SPAN_PORT_H
#define TUTTI_SPAN_PORT_H

#include <sys/queue.h>

#include "net/link.h"
#include "net/member.h"
#include "net/roster.h"
#include "plan/map.h"

/* A send or a receive. It must stay in place until it is done or the port has stopped. */
struct tutti_request {
    struct tutti_frame frame; /* the caller sets target, number, tag, signature, value and landed */
    char *address;
    uint64_t *scale; /* gets the sender's, unless it is NULL */
    bool sends;
    bool small; /* both ranks know it to be of a small call */

    bool eager;
    bool listed;
    uint32_t left;
    atomic_int pending;
    TAILQ_ENTRY(tutti_request) link;
};

/* Collectives and transfers have a credit each, since either may overtake the other. */
enum {
    TUTTI_WINDOWS = 2
};

struct tutti_contact {
    struct tutti_link *link;
    TAILQ_HEAD(, tutti_request) requests;
    struct tutti_letter *letters; /* that no request has claimed yet */
    uint64_t owed[TUTTI_WINDOWS]; /* by the peer: eager bytes that it has not given back */
    uint64_t used[TUTTI_WINDOWS]; /* of the peer's, and not yet given back */
    uint64_t sends;               /* transfers begun */
    uint64_t receives;
    uint64_t put; /* bytes, ever */
    uint64_t landed;

    struct tutti_letter *farewell;
    bool suspect; /* it seemed gone at its latest review */
    uint64_t reviewed;
    SLIST_ENTRY(tutti_contact) next;
    int rank;
};

enum {
    TUTTI_HISTORY = 16
};

struct tutti_port {
    struct tutti_member *member;
    const struct tutti_map *map;
    uint64_t comm;
    struct tutti_inbox inbox;
    struct tutti_link *tcp;
    struct tutti_link *far;  /* tcp, or another */
    struct tutti_link *near; /* NULL for a lone rank */

    struct tutti_contact **contacts; /* by rank; NULL until first used */
    SLIST_HEAD(, tutti_contact) met;
    size_t unclaimed;
    uint64_t collectives;                          /* begun */
    struct tutti_signature history[TUTTI_HISTORY]; /* of the latest */
    uint64_t polls;
    bool moved; /* since the flag was last cleared */

    uint64_t reviews;
    bool departed;
    char first_cause[TUTTI_ERROR_TEXT]; /* if a peer's fate has failed this rank */
};

int tutti_port_contact(struct tutti_port *port, int rank, struct tutti_contact **contact);

/* Numbers the next collective, and checks what peers have sent for it already. */
int tutti_port_begin(struct tutti_port *port, struct tutti_signature signature);

int tutti_port_start(struct tutti_port *port, struct tutti_request *request);

/* Tells the peer of a send that will wait for it, unless it goes eagerly. */
int tutti_port_announce(struct tutti_port *port, struct tutti_request *request);

/* Whether a transfer that has not been started would finish without more from the peer's caller. */
int tutti_port_peek(struct tutti_port *port, struct tutti_request *request, bool *ready);

int tutti_port_poll(struct tutti_port *port);

/* Frees the contacts and the letters. */
void tutti_port_clear(struct tutti_port *port);

TUTTI_INLINE bool tutti_request_is_done(const struct tutti_request *request)
{
    return !request->listed && atomic_load_explicit(&request->pending, memory_order_acquire) == 0;
}

/* fate.c: what is done when a wait has gone on for a while, and when a rank is at an end. */

/* Looks at the peer of an unfinished request. The caller counts its rounds of these in reviews. */
int tutti_port_review(struct tutti_port *port, const struct tutti_request *request, bool probes);

/* Stops the links, and tells the peers. The first word counts. */
void tutti_port_depart(struct tutti_port *port, enum tutti_presence how, const char *cause);

#endif
