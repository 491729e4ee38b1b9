/* SPDX-License-Identifier: BSD-3-Clause */
/* Reaches another process's door, by trying its candidate addresses. */
#ifndef TUTTI_NET_DIAL_H
#define TUTTI_NET_DIAL_H

#include <stdatomic.h>

#include "net/address.h"
#include "net/secret.h"
#include "net/socket.h"

/* Seconds that a machine may be silent in one round of a siege. */
enum {
    TUTTI_SIEGE_ROUND = 3
};

/* Makes a dial one short round of many, for a caller that waits for a network to come back. */
struct tutti_siege {
    bool wary;             /* a path is down, so a refusal on another one may be a firewall's */
    int before;            /* unless it is 0, only the candidates ahead of this place are tried */
    int place;             /* gets the winner's */
    uint64_t silent_since; /* 0, or carried from round to round; a silent one sets it */
};

struct tutti_dial {
    const struct tutti_address *address;
    const struct tutti_secret *secret;
    unsigned stream;              /* streams take turns among the best candidates */
    const atomic_bool *cancelled; /* looked at every 50 ms; may be NULL */

    /* The rest may be left out. */
    const struct tutti_patience *patience; /* ends the wait too, and has a long one reported */
    uint64_t limit;             /* nanoseconds after which even a stopped process is unreachable */
    const unsigned char *local; /* the key of a Unix socket, used if it is on this machine */
    const void *note;           /* for the door's keeper */
    size_t note_size;
    struct tutti_siege *siege;
    bool *denied; /* set if a process has answered, but has no door with this secret */
};

/*
 * Waits until a candidate proves the secret, and gives a nonblocking TCP socket. A process that is
 * stopped is waited for. A failure lists each address and what happened there. It is
 * TUTTI_ERR_REMOTE if the door is not there, and TUTTI_ERR_SYSTEM if its machine cannot be reached.
 * In a siege, the latter is TUTTI_IN_PROGRESS, and the socket is left hastened (see port.h).
 */
int tutti_dial(const struct tutti_dial *dial, int *fd);

#endif
