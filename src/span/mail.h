/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rank's messages, over whichever link reaches each peer. A short one goes at once, against a
 * credit. For any other the receiver says where it wants it, and the sender puts it there.
 */
#ifndef TUTTI_SPAN_MAIL_H
#define TUTTI_SPAN_MAIL_H

#include <sys/queue.h>

#include "net/link.h"
#include "net/member.h"
#include "net/roster.h"
#include "plan/map.h"

/* A send or a receive. It must stay in place until it is done or its rank has departed. */
struct tutti_request {
    struct tutti_frame frame; /* the caller sets target, number, tag, signature, value and landed */
    char *address;
    uint64_t *scale; /* gets the sender's, unless it is NULL */
    bool sends;
    bool small; /* both ranks know it to be of a small call */

    bool eager;
    bool listed;
    bool expected; /* by its link, which gave this: */
    uint32_t ticket;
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
    uint64_t given; /* bytes of messages, ever */
    uint64_t taken;

    struct tutti_letter *farewell;
    bool suspect;     /* it seemed gone at its latest review */
    bool heard;       /* in an inquest */
    bool silent;      /* its host did not answer then */
    uint64_t vouched; /* when another link last reached it all the same */
    uint64_t reviewed;
    SLIST_ENTRY(tutti_contact) next;
    int rank;
};

enum {
    TUTTI_HISTORY = 16
};

struct tutti_mail {
    struct tutti_member *member;
    const struct tutti_map *map;
    uint64_t comm;
    struct tutti_inbox inbox;
    struct tutti_link *tcp;
    struct tutti_link *far;  /* tcp, or another */
    struct tutti_link *near; /* or NULL, and then tcp stands in */
    bool uses_tcp;           /* for data */

    struct tutti_contact **contacts; /* by rank; NULL until first used */
    SLIST_HEAD(, tutti_contact) met;
    size_t unclaimed;
    uint64_t collectives;                          /* begun */
    struct tutti_signature history[TUTTI_HISTORY]; /* of the latest */
    uint64_t polls;
    bool posted; /* since the latest poll */
    bool moved;  /* since the flag was last cleared */

    uint64_t reviews;
    bool departed;
    struct tutti_contact *herald; /* the first whose farewell has told of a failure */
    bool heeded;                  /* there has been a review since */
    bool inquires;
};

int tutti_mail_contact(struct tutti_mail *mail, int rank, struct tutti_contact **contact);

/* Numbers the next collective, and checks what peers have sent for it already. */
int tutti_mail_begin(struct tutti_mail *mail, struct tutti_signature signature);

int tutti_mail_start(struct tutti_mail *mail, struct tutti_request *request);

/* Tells the peer of a send that will wait for it, unless it goes eagerly. */
int tutti_mail_announce(struct tutti_mail *mail, struct tutti_request *request);

/* Whether a transfer that has not been started would finish without more from the peer's caller. */
int tutti_mail_peek(struct tutti_mail *mail, struct tutti_request *request, bool *ready);

int tutti_mail_poll(struct tutti_mail *mail);

/* Frees the contacts and the letters. */
void tutti_mail_clear(struct tutti_mail *mail);

TUTTI_INLINE bool tutti_request_is_done(const struct tutti_request *request)
{
    return !request->listed && atomic_load_explicit(&request->pending, memory_order_acquire) == 0;
}

/* fate.c: what is done when a wait has gone on for a while, and when a rank is at an end. */

/* Looks at the peer of an unfinished request. The caller counts its rounds of these in reviews. */
int tutti_mail_review(struct tutti_mail *mail, const struct tutti_request *request, bool probes);

/* Fails a call with a contact's fate, unless it is still there. */
int tutti_mail_mourn(struct tutti_mail *mail, struct tutti_contact *contact,
                     struct tutti_signature mine);

/* Stops the links, and tells the peers. The first word counts. */
void tutti_mail_depart(struct tutti_mail *mail, enum tutti_presence how, const char *cause);

/* silence.c: the nanoseconds for which every path to a peer may be dead. */
uint64_t tutti_silence_limit(const struct tutti_mail *mail);
/* Warns of a peer that has become unreachable, and fails past the limit. */
int tutti_silence_judge(const struct tutti_mail *mail, struct tutti_contact *contact);

/* inquest.c: says whether a failure is a mismatch on which other ranks are now to be heard. */
bool tutti_inquest_open(struct tutti_mail *mail);
void tutti_inquest_hear(struct tutti_mail *mail, struct tutti_contact *contact,
                        const struct tutti_frame *frame);
/* Stands in for all other progress from then on, and fails once the hearing is over. */
int tutti_inquest_advance(struct tutti_mail *mail);

#endif
