/* SPDX-License-Identifier: BSD-3-Clause */
/* One call of the user's, and the signature by which ranks compare theirs. */
#ifndef TUTTI_PLAN_CALL_H
#define TUTTI_PLAN_CALL_H

#include <stddef.h>

#include "plan/element.h"

enum tutti_kind {
    TUTTI_ALL_REDUCE,
    TUTTI_REDUCE,
    TUTTI_REDUCE_SCATTER,
    TUTTI_BROADCAST,
    TUTTI_ALL_GATHER,
    TUTTI_ALL_TO_ALL,
    TUTTI_GATHER,
    TUTTI_SCATTER,
    TUTTI_SEND,
    TUTTI_RECV,
    TUTTI_SELF, /* a send to oneself, joined with its receive */
    TUTTI_PUT,  /* this and the next two are one-sided */
    TUTTI_SIGNAL,
    TUTTI_WAIT, /* its bytes count signals */
    TUTTI_KINDS,
};

/* What a rank does in a kind of call. */
struct tutti_traits {
    const char *name;
    bool reduces;
    bool root_sends;    /* the root is the only source */
    bool root_receives; /* the root is the only sink */
    bool scatters;      /* the input has a piece for each rank */
    bool gathers;       /* the output has a piece from each rank */
};

extern const struct tutti_traits tutti_traits[];

/* The function of tutti.h that a call is a part of. It matches only parts of the same. */
enum tutti_guise {
    TUTTI_PLAIN,
    TUTTI_BARRIER,
    TUTTI_ALL_GATHER_V,
    TUTTI_ALL_TO_ALL_V,
};

extern const char *const tutti_guise_names[];

struct tutti_call {
    enum tutti_kind kind;
    enum tutti_type type;
    enum tutti_operator op;
    int peer;       /* or root; 0 if the call has neither */
    uint64_t bytes; /* the count argument, in bytes */
    const char *input;
    union {
        char *output;
        uint64_t offset; /* of a put, in its window */
    };
    union {
        uint64_t scale;
        uint64_t signal; /* of a one-sided call: its context and index */
    };
    const void *scale_address; /* an element to read the scale from when the call runs, or NULL */
    void *stream;
    uint8_t guise;
    bool skips_own; /* an all-to-all's own block is copied by other means */
    union {
        size_t order;    /* in its group; for a sorted transfer, among the calls of its chain */
        uint64_t window; /* the number of a put's */
    };
};

struct tutti_signature {
    uint64_t bytes; /* stamped */
    uint64_t form;  /* kind, type, operator and root */
};

enum {
    TUTTI_GUISE_SHIFT = 62
};

/* All that the two ends of a message compare. No count reaches the guise's bits. */
TUTTI_INLINE uint64_t tutti_stamp(uint64_t bytes, uint8_t guise)
{
    return bytes | (uint64_t)guise << TUTTI_GUISE_SHIFT;
}

TUTTI_INLINE bool tutti_kind_is_transfer(enum tutti_kind kind)
{
    return kind >= TUTTI_SEND;
}

TUTTI_INLINE bool tutti_kind_is_one_sided(enum tutti_kind kind)
{
    return kind >= TUTTI_PUT;
}

/* Calls that only move data compare their bytes, and user operators only their kind. */
TUTTI_INLINE struct tutti_signature tutti_call_signature(const struct tutti_call *call)
{
    uint64_t form = (uint64_t)call->peer << 32 | call->kind;
    if (tutti_traits[call->kind].reduces)
        form |= (uint64_t)call->type << 8 | (uint64_t)call->op << 16;
    return (struct tutti_signature){tutti_stamp(call->bytes, call->guise), form};
}

/* How many bytes a rank reads from its input, and writes to its output. */
TUTTI_INLINE uint64_t tutti_call_input_bytes(const struct tutti_call *call, int rank, int ranks)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    if (call->kind == TUTTI_RECV || call->kind == TUTTI_WAIT ||
        (traits->root_sends && rank != call->peer))
        return 0;
    return call->bytes * (uint64_t)(traits->scatters ? ranks : 1);
}

TUTTI_INLINE uint64_t tutti_call_output_bytes(const struct tutti_call *call, int rank, int ranks)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    if (call->kind == TUTTI_SEND || tutti_kind_is_one_sided(call->kind) ||
        (traits->root_receives && rank != call->peer))
        return 0;
    return call->bytes * (uint64_t)(traits->gathers ? ranks : 1);
}

/* The function that was called. */
const char *tutti_signature_name(struct tutti_signature signature);

enum {
    TUTTI_SIGNATURE_TEXT = 96
};

/* Writes the call in words, and returns text. */
const char *tutti_signature_describe(struct tutti_signature signature,
                                     char text[TUTTI_SIGNATURE_TEXT]);

const char *tutti_type_name(enum tutti_type type);

#endif
