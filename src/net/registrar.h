/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process that makes a unique id keeps a registrar for it. That tells the ranks whether they
 * are all on its own host, and if not, where their neighbours in the tree are. A call is one
 * request, as the knock's note, and one reply. Only ranks of its own host are ever kept waiting.
 */
#ifndef TUTTI_NET_REGISTRAR_H
#define TUTTI_NET_REGISTRAR_H

#include "net/tree.h"

/* Where a registrar is. */
struct tutti_venue {
    struct tutti_secret secret;
    unsigned char host[TUTTI_KEY_BYTES];
    unsigned char local[TUTTI_KEY_BYTES];
    struct tutti_address address;
    bool exact; /* of a named address */
};

enum tutti_errand {
    TUTTI_ERRAND_ASK,  /* whether all ranks are on the registrar's host */
    TUTTI_ERRAND_JOIN, /* with an address; again from time to time, for news */
    TUTTI_ERRAND_FAIL,
    TUTTI_ERRAND_DONE, /* no rank needs the registrar any more */
};

struct tutti_request {
    uint64_t token;         /* random, and never 0: it tells one rank's calls from a duplicate's */
    unsigned char salt[16]; /* as a reply has given it, or zeros */
    unsigned char host[TUTTI_KEY_BYTES];
    int32_t errand;
    int32_t rank;
    int32_t ranks;
    int32_t first; /* the block of ranks that this registrar serves */
    int32_t end;
    int32_t resident; /* the rank is in the registrar's process */
    union {
        struct tutti_address address;
        struct tutti_error error;
    };
};

enum tutti_answer {
    TUTTI_ANSWER_NONE,
    TUTTI_ANSWER_WAIT, /* another follows; the registrar's process is a rank, so it must not end */
    TUTTI_ANSWER_LOCAL,
    TUTTI_ANSWER_NETWORK,
};

struct tutti_reply {
    int32_t answer;
    unsigned char salt[16]; /* random, for each registrar */
    struct tutti_error error;
    struct {
        unsigned char joined;
        unsigned char earlier; /* than the caller, which must therefore call it */
        struct tutti_address address;
    } neighbours[TUTTI_MOST_NEIGHBOURS];
};

/*
 * Opens a door with the venue's secret, and fills in the rest of the venue. A named address and its
 * local key are given; if that key is taken, *opened is false. The registrar retires by itself.
 */
int tutti_registrar_open(const struct tutti_settings *settings, struct tutti_venue *venue,
                         bool named, bool *opened);

#endif
