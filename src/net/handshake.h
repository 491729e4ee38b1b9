/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a caller and a door say to each other first: challenge, knock, verdict. The door proves the
 * secret only to a caller that has proved it. All is made of bytes, and of a fixed size.
 */
#ifndef TUTTI_NET_HANDSHAKE_H
#define TUTTI_NET_HANDSHAKE_H

#include <sodium.h>

#include "net/address.h"
#include "net/secret.h"

#define TUTTI_HANDSHAKE_MAGIC "tutti\r\n"

enum {
    /* Covers every message between ranks, and the layout and protocol of shared memory. */
    TUTTI_WIRE_VERSION = 7,
    TUTTI_NOTE_BYTES = 640,
};

/* The same in every wire version. */
struct tutti_challenge {
    [[gnu::nonstring]] char magic[7];
    unsigned char version;
    unsigned char machine[TUTTI_KEY_BYTES];
    unsigned char nonce[16];
};

struct tutti_knock {
    unsigned char proof[TUTTI_SECRET_BYTES];
    unsigned char nonce[16];
    unsigned char note[TUTTI_NOTE_BYTES]; /* for the door's owner */
};

/* Zeros if no door has the caller's secret. */
struct tutti_verdict {
    unsigned char proof[TUTTI_SECRET_BYTES];
};

/* What both proofs vouch for. */
struct tutti_transcript {
    unsigned char digest[crypto_generichash_BYTES];
};

static inline struct tutti_transcript tutti_transcript_make(const struct tutti_challenge *challenge,
                                                            const struct tutti_knock *knock)
{
    struct tutti_transcript transcript;
    crypto_generichash(transcript.digest, sizeof(transcript.digest),
                       (const unsigned char *)knock + sizeof(knock->proof),
                       sizeof(*knock) - sizeof(knock->proof), (const unsigned char *)challenge,
                       sizeof(*challenge));
    return transcript;
}

static inline struct tutti_secret tutti_transcript_prove(const struct tutti_transcript *transcript,
                                                         const struct tutti_secret *secret,
                                                         bool as_door)
{
    return tutti_secret_derive(secret, as_door ? "verdict" : "knock", transcript,
                               sizeof(*transcript));
}

#endif
