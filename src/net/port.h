/* SPDX-License-Identifier: BSD-3-Clause */
/* TCP sockets: nonblocking, guarded (see descriptor.h), without delay and with keepalives. */
#ifndef TUTTI_NET_PORT_H
#define TUTTI_NET_PORT_H

#include "net/address.h"

/* From 0 to 0 leaves the choice to the kernel. */
struct tutti_port_range {
    int low;
    int high;
};

int tutti_port_range_parse(const char *text, struct tutti_port_range *range);

/* Listens on all addresses of both families, at a free port of the range. */
int tutti_port_listen(struct tutti_port_range range, int *fd, int *port);

/* Listens where NCCL_COMM_ID says: at that very address if exact, else at all. */
int tutti_port_listen_named(const struct tutti_address *address, bool exact, int *fd);

/* Starts to connect. Returns the socket, or -1 with errno. */
int tutti_port_connect(const union tutti_endpoint *endpoint);

/* Until it is settled, the socket fails if the other machine is silent for this long. */
void tutti_port_hasten(int fd, int seconds);

/* Follows the first word from the other end. */
void tutti_port_settle(int fd);

/* The errno with which connecting has ended, or 0. */
int tutti_port_outcome(int fd);

#endif
