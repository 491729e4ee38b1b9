/* SPDX-License-Identifier: BSD-3-Clause */
/* The secret that admits a rank to a communicator, and what is derived from it. */
#ifndef TUTTI_NET_SECRET_H
#define TUTTI_NET_SECRET_H

#include <stddef.h>

enum {
    TUTTI_SECRET_BYTES = 32
};

struct tutti_secret {
    unsigned char bytes[TUTTI_SECRET_BYTES];
    bool guessable; /* so only ranks of the same user may join */
};

/* A secret that tells nothing of its parent, and differs for each purpose and detail. */
struct tutti_secret tutti_secret_derive(const struct tutti_secret *parent, const char *purpose,
                                        const void *detail, size_t size);

#endif
