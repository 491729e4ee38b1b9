/* SPDX-License-Identifier: BSD-3-Clause */
/* The addresses at which a process may be reached. */
#ifndef TUTTI_NET_ADDRESS_H
#define TUTTI_NET_ADDRESS_H

#include <netinet/in.h>
#include <stdint.h>

#include "util/settings.h"

enum {
    TUTTI_KEY_BYTES = 8,
    TUTTI_ENDPOINT_TEXT = INET6_ADDRSTRLEN,
    TUTTI_ADDRESS_TEXT = 320,
    TUTTI_MOST_CANDIDATES = 48,
};

/* Made of bytes, since it travels, and small enough for a unique id. */
struct tutti_address {
    unsigned char machine[TUTTI_KEY_BYTES]; /* zeros for an address that a user has named */
    unsigned char port[2];
    unsigned char candidates[78]; /* packed, best first */
};

union tutti_endpoint {
    struct sockaddr_in6 v6;
    struct sockaddr_in v4;
    struct sockaddr any;
};

/* One way in which this process might reach an address. */
struct tutti_candidate {
    union tutti_endpoint endpoint;
    int tier;      /* equal for equally good ones; 0 for loopback */
    bool shadowed; /* another machine's, but this one has the same address */
};

/* Equal for the processes of one kernel, which share its processors. */
void tutti_kernel_key(unsigned char key[TUTTI_KEY_BYTES]);

/* Equal for the processes of one kernel and network namespace. */
void tutti_machine_key(unsigned char key[TUTTI_KEY_BYTES]);

/* Equal for the ranks that may share memory: those of one machine and NCCL_HOSTID. */
void tutti_host_key(const struct tutti_settings *settings, unsigned char key[TUTTI_KEY_BYTES]);

/* This process's address, but for the port. If optional, it may have no candidate. */
int tutti_address_find(const struct tutti_settings *settings, bool optional,
                       struct tutti_address *address);

/* Reads NCCL_COMM_ID. *exact says whether its host means the same addresses on every machine. */
int tutti_address_resolve(const char *text, struct tutti_address *address, bool *exact);

bool tutti_address_is_named(const struct tutti_address *address);
bool tutti_address_is_here(const struct tutti_address *address);
int tutti_address_port(const struct tutti_address *address);
void tutti_address_set_port(struct tutti_address *address, int port);

/* The candidates that are worth a try from this process, best first, and their number. */
int tutti_address_unpack(const struct tutti_address *address,
                         struct tutti_candidate candidates[TUTTI_MOST_CANDIDATES]);

/* The port and all candidates, best first. */
const char *tutti_address_describe(const struct tutti_address *address,
                                   char text[TUTTI_ADDRESS_TEXT]);

/* Without the port and the scope. */
const char *tutti_endpoint_describe(const union tutti_endpoint *endpoint,
                                    char text[TUTTI_ENDPOINT_TEXT]);

#endif
