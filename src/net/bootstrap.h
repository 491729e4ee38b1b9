/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The exchanges of init, up and down a tree of sockets: a star of Unix sockets among ranks of one
 * host, or a binomial tree of TCP connections among all. Every exchange is collective.
 */
#ifndef TUTTI_NET_BOOTSTRAP_H
#define TUTTI_NET_BOOTSTRAP_H

#include "net/rendezvous.h"

struct tutti_bootstrap;

/* A socket to a neighbour. Beyond a child lie those from its own index on, count in all. */
struct tutti_branch {
    int fd;
    int rank;
    int index;
    int count;
};

/* A star of ranks of one host. The patience's check holds only until they have met. */
int tutti_bootstrap_create(const struct tutti_patience *patience, const struct tutti_secret *secret,
                           const struct tutti_circle *circle, struct tutti_bootstrap **bootstrapp);

/*
 * A star of some ranks, which are all of one host and of the world. The secret must be this
 * circle's alone. A failure breaks the world, and a world that breaks ends the wait.
 */
int tutti_bootstrap_create_near(struct tutti_bootstrap *world, const struct tutti_secret *secret,
                                const struct tutti_circle *circle,
                                struct tutti_bootstrap **bootstrapp);

/*
 * A tree of a circle. Takes over the guarded sockets: the parent's first, then the children's in
 * rank order. If status is a failure, some may be -1; it goes to the rest, and is returned.
 */
int tutti_bootstrap_adopt(const struct tutti_patience *patience, const struct tutti_circle *circle,
                          struct tutti_branch *branches, int count, int status,
                          struct tutti_bootstrap **bootstrapp);

/* Accepts NULL. */
void tutti_bootstrap_destroy(struct tutti_bootstrap *bootstrap);

/* This rank's index among those that take part. Arrays and owners go by index too. */
int tutti_bootstrap_rank(const struct tutti_bootstrap *bootstrap);

/* *all gets a new array of every rank's size bytes, for the caller to free. */
int tutti_bootstrap_gather(struct tutti_bootstrap *bootstrap, const void *mine, size_t size,
                           void **all);

/* Gives each rank of a star a copy of the owner's *fd. The owner may have none (-1). */
int tutti_bootstrap_share(struct tutti_bootstrap *bootstrap, int owner, int *fd);

/* A barrier that succeeds only if every rank's status is TUTTI_OK, and else names a cause. */
int tutti_bootstrap_agree(struct tutti_bootstrap *bootstrap, int status);

/* A barrier in which a patience's check holds. */
int tutti_bootstrap_assemble(struct tutti_bootstrap *bootstrap,
                             const struct tutti_patience *patience);

/* Whether an exchange itself has failed, after which all fail. */
bool tutti_bootstrap_is_broken(const struct tutti_bootstrap *bootstrap);

/* Words this thread's latest failure for the other ranks, unless it is theirs as well. */
void tutti_bootstrap_report(const struct tutti_member *member, int status,
                            struct tutti_error *report);

#endif
