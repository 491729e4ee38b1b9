/* SPDX-License-Identifier: BSD-3-Clause */
/* What ranks send one another over links, and the box in which it waits for its rank. */
#ifndef TUTTI_NET_INBOX_H
#define TUTTI_NET_INBOX_H

#include <stdatomic.h>

#include "plan/call.h"

enum tutti_frame_kind {
    TUTTI_FRAME_EAGER,    /* a message or part of one; without a payload if it is in place */
    TUTTI_FRAME_CLEAR,    /* a receive is ready; the payload is its landing */
    TUTTI_FRAME_LANDED,   /* part of a put has arrived */
    TUTTI_FRAME_PROBE,    /* the source is in this call, and waits for the target */
    TUTTI_FRAME_CREDIT,   /* the source has used up this many eager bytes */
    TUTTI_FRAME_FAREWELL, /* the source sends nothing more; the payload says why */
    TUTTI_FRAME_ASIDE,    /* from one end of another link to the other, over TCP */
    TUTTI_FRAME_DETOUR,   /* the same, with a frame that the other link could not carry */
};

/* Every supported host is little-endian. */
struct tutti_frame {
    uint64_t comm; /* known only to the communicator's ranks */
    int32_t source;
    int32_t target;
    uint8_t kind;
    uint8_t company; /* about how many other messages the source sends at the same time */
    uint16_t credit; /* that an eager message brings along, in the mail's units */
    uint32_t bytes;  /* of the payload that follows */
    uint64_t number; /* of the collective, or of the message between the two ranks */
    uint64_t tag;    /* within the call */
    struct tutti_signature signature;
    uint64_t value; /* the source's scale, a credit, or an enum tutti_presence */
    uint32_t landed;
    uint32_t
        spare; /* the link's own; in a letter with part of an eager message, where that starts */
};

struct tutti_letter {
    struct tutti_letter *next;
    struct tutti_frame frame;
    char payload[];
};

/* Lets a thread sleep until there may be work. It may be in shared memory. */
struct tutti_bell {
    atomic_uint rings;
    atomic_int sleepers;
};

struct tutti_inbox {
    _Atomic(struct tutti_letter *) newest;
    struct tutti_bell *bell;
};

TUTTI_INLINE bool tutti_frame_is_transfer(const struct tutti_frame *frame)
{
    return tutti_kind_is_transfer(frame->signature.form & 0xff);
}

/* Whether an eager message is worth a link's expect. A shorter one is copied sooner. */
TUTTI_INLINE bool tutti_frame_is_expected(const struct tutti_frame *frame)
{
    return frame->landed >= 8 * 1024 && !tutti_frame_is_transfer(frame);
}

/* Follows the store that a sleeper would want to see. */
void tutti_bell_ring(struct tutti_bell *bell);

/* Has room for the frame's payload, and is for free(). NULL without memory. */
struct tutti_letter *tutti_letter_create(const struct tutti_frame *frame);

/* Frees a list, which may be empty. */
void tutti_letters_free(struct tutti_letter *letter);

/* Takes over the letter. Any thread may call it. */
void tutti_inbox_deliver(struct tutti_inbox *inbox, struct tutti_letter *letter);

/* Delivers a copy of a frame and its payload. */
int tutti_inbox_copy(struct tutti_inbox *inbox, const struct tutti_frame *frame,
                     const void *payload);

/* All letters, oldest first. */
struct tutti_letter *tutti_inbox_take(struct tutti_inbox *inbox);

#endif
