/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rank's place in the binomial tree that joins ranks across hosts: a door, and the others'
 * addresses. No connection is kept, so any ranks can later form a tree without the rest.
 */
#ifndef TUTTI_NET_TREE_H
#define TUTTI_NET_TREE_H

#include "net/bootstrap.h"
#include "net/placard.h"

enum {
    TUTTI_MOST_NEIGHBOURS = 14,
    TUTTI_MOST_RANKS = 1 << TUTTI_MOST_NEIGHBOURS, /* which keeps every size in range */
};

struct tutti_tree;

/* A rank's parent and then its children, and their number. */
int tutti_tree_neighbours(int rank, int ranks, int neighbours[TUTTI_MOST_NEIGHBOURS]);

/* *address gets where the other ranks can call. */
int tutti_tree_create(struct tutti_member *member, const struct tutti_secret *secret,
                      struct tutti_tree **treep, struct tutti_address *address);

/* Accepts NULL. */
void tutti_tree_destroy(struct tutti_tree *tree);

/* Of the two ends of a branch, exactly one calls. That one must learn before the first round. */
void tutti_tree_learn(struct tutti_tree *tree, int neighbour, const struct tutti_address *address,
                      bool calls);

/* Collective: the first round, in which all ranks take part. */
int tutti_tree_connect(struct tutti_tree *tree, const struct tutti_patience *patience,
                       struct tutti_bootstrap **bootstrapp);

/* Collective over the first round's bootstrap. Later rounds need it. */
int tutti_tree_survey(struct tutti_tree *tree, struct tutti_bootstrap *world);

/* Collective over a circle. Rounds with different numbers may run side by side. */
int tutti_tree_convene(struct tutti_tree *tree, const struct tutti_patience *patience,
                       uint64_t number, const struct tutti_circle *circle,
                       struct tutti_bootstrap **bootstrapp);

/* This rank's own. */
struct tutti_placard *tutti_tree_placard(struct tutti_tree *tree);

/* What a rank's placard says to this one, or 0. Gives up soon, and fails only if the rank is gone.
 */
int tutti_tree_ask(struct tutti_tree *tree, struct tutti_member *waiter, int rank,
                   uint64_t *answer);

#endif
