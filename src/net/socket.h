/* SPDX-License-Identifier: BSD-3-Clause */
/* Unix stream sockets with abstract names. Every wait can be aborted. */
#ifndef TUTTI_NET_SOCKET_H
#define TUTTI_NET_SOCKET_H

#include <poll.h>

#include "net/member.h"

/* What ends a wait early. */
struct tutti_patience {
    struct tutti_member *member;
    uint64_t deadline; /* 0 for none */
};

int tutti_patience_check(const struct tutti_patience *patience);

/* *fd is -1 if the name is taken. */
int tutti_socket_listen(const char *name, int *fd);

/* *fd is -1 if nobody listens yet. */
int tutti_socket_connect(const char *name, int *fd);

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
