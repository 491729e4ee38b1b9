/* SPDX-License-Identifier: BSD-3-Clause */
/* Which of this machine's network interfaces to offer, and in what order. */
#ifndef TUTTI_NET_INTERFACE_H
#define TUTTI_NET_INTERFACE_H

#include "net/address.h"

/* Copies an IPv4 or IPv6 address, and says no to any other and to NULL. */
bool tutti_endpoint_from(const struct sockaddr *address, union tutti_endpoint *endpoint);

/* A new array of the addresses that the settings allow, best first. Having none is a failure. */
int tutti_interfaces_rank(const struct tutti_settings *settings,
                          struct tutti_candidate **candidates, size_t *count);

#endif
