/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two ranks whose calls differ cannot tell which of them is the odd one. So a rank that finds a
 * mismatch listens to others for a moment before it fails.
 */
#ifndef TUTTI_NET_DISPUTE_H
#define TUTTI_NET_DISPUTE_H

#include "plan/call.h"

struct tutti_member;

/* The ranks that are known to have made one call. */
struct tutti_party {
    struct tutti_signature call;
    int rank; /* the first to be heard */
    int count;
};

struct tutti_dispute {
    uint64_t since; /* 0 until there is one */
    uint64_t number;
    struct tutti_party mine;
    struct tutti_party theirs;
    int heard; /* ranks, of any party */
};

/* Opens the member's dispute, or starts its count again. Fails as tutti_dispute_fail() does. */
int tutti_member_mismatch(struct tutti_member *member, int peer, uint64_t number,
                          struct tutti_signature mine, struct tutti_signature theirs);

/* Counts a third rank. */
void tutti_dispute_hear(struct tutti_member *member, struct tutti_signature call);

/* Whether so many ranks have been heard, or there is no point in waiting for more. */
bool tutti_dispute_is_over(const struct tutti_member *member, int quorum);

/* Fails with both calls, and with who made them as far as that is known. */
int tutti_dispute_fail(const struct tutti_member *member);

#endif
