/* SPDX-License-Identifier: BSD-3-Clause */
/* One rank's membership of a communicator: who it is, and whether it can go on. */
#ifndef TUTTI_NET_MEMBER_H
#define TUTTI_NET_MEMBER_H

#include <stdatomic.h>

#include "plan/call.h"
#include "util/error.h"
#include "util/settings.h"

struct tutti_roster;

struct tutti_member {
    int rank;
    int ranks;
    char label[112]; /* opens a message with the config's commName, or is empty */
    struct tutti_settings settings;
    struct tutti_roster *roster; /* NULL for one rank, and early in init */
    atomic_bool aborted;         /* or revoked */
    atomic_bool failing;
    atomic_int status; /* once this is not TUTTI_OK, cause is fixed */
    struct tutti_error cause;
};

/* Makes this thread's latest failure the communicator's, unless it has one. Says if it was first.
 */
bool tutti_member_fail(struct tutti_member *member, int status);

/* Passes on status. If it is a failure, its text then starts with the communicator's label. */
int tutti_member_label(const struct tutti_member *member, int status);

/* Fails if the communicator has failed, or is being aborted. */
int tutti_member_check(struct tutti_member *member);

/* The two ways in which a wait for a peer fails. */
int tutti_member_mismatch(const struct tutti_member *member, int peer, uint64_t number,
                          struct tutti_signature mine, struct tutti_signature theirs);
int tutti_member_lost(const struct tutti_member *member, int peer, struct tutti_signature mine);

/* Tracks one wait, so that it is reported each time that its length doubles. */
struct tutti_stall {
    uint64_t since;
    uint64_t reported; /* seconds */
};

/* The seconds waited so far if a report is due, else 0. */
uint64_t tutti_stall_due(struct tutti_stall *stall, const struct tutti_member *member);

void tutti_member_report_stall(const struct tutti_member *member, int peer,
                               struct tutti_signature mine, uint64_t seconds);

#endif
