/* SPDX-License-Identifier: BSD-3-Clause */
/* How the ranks of one machine find one another: all connect to rank 0, at a name from the secret.
 */
#ifndef TUTTI_NET_RENDEZVOUS_H
#define TUTTI_NET_RENDEZVOUS_H

#include "net/secret.h"
#include "net/socket.h"

/*
 * Returns once every rank has joined. sockets has an entry for each rank, all -1. Rank 0 gets a
 * socket to each other rank, and they get one to it. The caller closes them, after a failure too.
 */
int tutti_rendezvous(const struct tutti_patience *patience, const struct tutti_secret *secret,
                     int *sockets);

#endif
