/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a rank shows while it waits for others to meet it: the round, and whom it waits for. Two
 * ranks that wait for each other in different rounds, as after shrinks with different lists, can so
 * tell. A placard starts as zeros, and may be in shared memory.
 */
#ifndef TUTTI_NET_PLACARD_H
#define TUTTI_NET_PLACARD_H

#include "net/rendezvous.h"

struct tutti_placard;

size_t tutti_placard_size(int ranks);

/* For the owner. Raising fails once it has disagreed. Lowering follows it either way. */
int tutti_placard_raise(struct tutti_placard *placard, int ranks, uint64_t round,
                        const struct tutti_circle *circle);
void tutti_placard_lower(struct tutti_placard *placard);

/* What a placard says to one rank. */
uint64_t tutti_placard_read(const struct tutti_placard *placard, int reader);

/* A peer that has been seen to wait for this rank in another round. Starts as zeros. */
struct tutti_suspicion {
    int rank;
    uint64_t round;
    uint64_t since; /* 0 if there is none */
};

/* Takes what a peer's placard says to this rank, and fails if the two will never meet. */
int tutti_placard_compare(struct tutti_placard *own, const struct tutti_member *member, int peer,
                          uint64_t theirs, struct tutti_suspicion *suspicion);

#endif
