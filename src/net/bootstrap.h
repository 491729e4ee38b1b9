/* SPDX-License-Identifier: BSD-3-Clause */
/* The exchanges of init, through rank 0. Every call is collective. */
#ifndef TUTTI_NET_BOOTSTRAP_H
#define TUTTI_NET_BOOTSTRAP_H

#include "net/member.h"
#include "net/secret.h"

struct tutti_bootstrap;

/* deadline is a tutti_now() past which every wait fails, or 0. */
int tutti_bootstrap_create(struct tutti_member *member, const struct tutti_secret *secret,
                           uint64_t deadline, struct tutti_bootstrap **bootstrapp);
void tutti_bootstrap_destroy(struct tutti_bootstrap *bootstrap);

int tutti_bootstrap_rank(const struct tutti_bootstrap *bootstrap);

/* *all gets a new array of every rank's size bytes, for the caller to free. */
int tutti_bootstrap_gather(struct tutti_bootstrap *bootstrap, const void *mine, size_t size,
                           void **all);

/* Gives each rank a copy of the owner's *fd. The owner may have none (-1). */
int tutti_bootstrap_share(struct tutti_bootstrap *bootstrap, int owner, int *fd);

/* A barrier that succeeds only if every rank's status is TUTTI_OK, and else names a cause. */
int tutti_bootstrap_agree(struct tutti_bootstrap *bootstrap, int status);

/* Whether an exchange itself has failed, after which all fail. */
bool tutti_bootstrap_is_broken(const struct tutti_bootstrap *bootstrap);

#endif
