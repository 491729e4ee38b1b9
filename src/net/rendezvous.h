/* SPDX-License-Identifier: BSD-3-Clause */
/* How ranks of one host find one another: all connect to the first, at a name from the secret. */
#ifndef TUTTI_NET_RENDEZVOUS_H
#define TUTTI_NET_RENDEZVOUS_H

#include "net/secret.h"
#include "net/socket.h"

/* Some of a communicator's ranks. */
struct tutti_circle {
    const int *ranks; /* NULL for all */
    int count;
    int index; /* of this rank */
};

static inline int tutti_circle_rank(const struct tutti_circle *circle, int index)
{
    return circle->ranks ? circle->ranks[index] : index;
}

/*
 * Returns once the whole circle has joined. sockets has an entry for each index, all -1. The first
 * gets a socket to each other, and they get one to it. The caller closes them, after a failure too.
 */
int tutti_rendezvous(const struct tutti_patience *patience, const struct tutti_secret *secret,
                     const struct tutti_circle *circle, int *sockets);

#endif
