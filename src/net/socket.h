/* SPDX-License-Identifier: BSD-3-Clause */
/* Stream sockets in init, and Unix ones with abstract names. Every wait can be aborted. */
#ifndef TUTTI_NET_SOCKET_H
#define TUTTI_NET_SOCKET_H

#include <poll.h>

#include "net/address.h"
#include "net/member.h"

/* What ends a wait early. */
struct tutti_patience {
    struct tutti_member *member;
    uint64_t deadline;           /* 0 for none */
    int (*check)(void *context); /* NULL, or looks for a failure elsewhere */
    void *context;
};

int tutti_patience_check(const struct tutti_patience *patience);

/* Gives a guarded socket (see descriptor.h). *fd is -1 if the key is taken. */
int tutti_socket_listen(const unsigned char key[TUTTI_KEY_BYTES], int *fd);

/* Returns a guarded socket, or -1 with errno: ECONNREFUSED if nobody listens, EAGAIN if busy. */
int tutti_socket_connect(const unsigned char key[TUTTI_KEY_BYTES]);

/* Returns a guarded socket, or -1 with errno. */
int tutti_socket_accept(int listener);

/* Waits for a moment at most. */
int tutti_socket_poll(const struct tutti_patience *patience, struct pollfd *fds, size_t count);

/* passed is a descriptor to send along, or -1. peer is the rank to name if the other end is gone.
 */
int tutti_socket_send(const struct tutti_patience *patience, int fd, int peer, const void *data,
                      size_t size, int passed);

/* *passed, unless passed is NULL, gets the descriptor that came along, or is left alone. */
int tutti_socket_receive(const struct tutti_patience *patience, int fd, int peer, void *data,
                         size_t size, int *passed);

bool tutti_socket_is_same_user(int fd);

#endif
