/* SPDX-License-Identifier: BSD-3-Clause */
/* One rank's membership of a communicator: who it is, and whether it can go on. */
#ifndef TUTTI_NET_MEMBER_H
#define TUTTI_NET_MEMBER_H

#include <stdatomic.h>

#include "net/dispute.h"
#include "util/error.h"
#include "util/settings.h"

struct tutti_record;
struct tutti_roster;

/* Where a rank runs, for messages. */
struct tutti_whereabouts {
    int32_t pid;
    char host[HOST_NAME_MAX]; /* without a NUL if it is full */
};

enum {
    TUTTI_NAME_TEXT = HOST_NAME_MAX + 48
};

struct tutti_member {
    int rank;
    int ranks;
    uint64_t id; /* of the communicator, for operators; it tells nothing of the secret */
    struct tutti_record *record; /* may be NULL */
    char label[112];             /* opens a message with the config's commName, or is empty */
    struct tutti_settings settings;
    struct tutti_whereabouts *whereabouts; /* by rank; NULL until the ranks have met */
    struct tutti_dispute dispute;
    struct tutti_roster *roster; /* NULL for one rank, and early in init */
    atomic_bool aborted;         /* or revoked */
    atomic_bool failing;
    atomic_int status; /* once this is not TUTTI_OK, the next two are fixed */
    struct tutti_error cause;
    char first_cause[TUTTI_ERROR_TEXT]; /* what peers are told; it names the rank at fault */
};

/* "rank 1 (pid 4242 on node1)", or as much of that as is known. */
const char *tutti_member_name(const struct tutti_member *member, int rank,
                              char text[TUTTI_NAME_TEXT]);

/* The journal's fields for a message about this rank. call may be NULL. */
struct tutti_tags tutti_member_tags(const struct tutti_member *member, enum tutti_message message,
                                    int peer, const struct tutti_signature *call);

/* Makes this thread's latest failure the communicator's, unless it has one. Says if it was first.
 */
bool tutti_member_fail(struct tutti_member *member, int status);

/* Passes on status. If it is a failure, its text then starts with the communicator's label. */
int tutti_member_label(const struct tutti_member *member, int status);

/* Fails if the communicator has failed, or is being aborted. */
int tutti_member_check(struct tutti_member *member);

/*
 * Fails a call, and the communicator, because of another rank. This thread's latest failure is the
 * first cause, which goes on to further ranks unchanged.
 */
int tutti_member_inherit(struct tutti_member *member, int peer, int status,
                         struct tutti_signature mine);

/* Words what a peer has said on leaving. TUTTI_PRESENT is one that has gone without a word. */
int tutti_member_describe_fate(const struct tutti_member *member, int peer, uint64_t presence,
                               const char *cause, size_t length);

/* Fails a call for a peer that the roster shows to be gone. */
int tutti_member_lost(struct tutti_member *member, int peer, struct tutti_signature mine);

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
