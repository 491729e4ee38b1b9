/* SPDX-License-Identifier: BSD-3-Clause */
/* A copy of the records of this machine's ranks, as far as the caller may read them. */
#ifndef TUTTI_CMD_STATUS_SNAPSHOT_H
#define TUTTI_CMD_STATUS_SNAPSHOT_H

#include <stdio.h>
#include <sys/types.h>

#include "net/record.h"

enum status_state {
    STATUS_STARTING,
    STATUS_IDLE,
    STATUS_QUEUED,
    STATUS_RUNNING,
    STATUS_WAITING,
    STATUS_STOPPED,
    STATUS_SUSPENDED,
    STATUS_REVOKED,
    STATUS_FAILED,
    STATUS_STATES,
};

extern const char *const status_state_names[STATUS_STATES];

/* Every text is valid UTF-8 without control characters, and every call has a known kind. */
struct status_rank {
    pid_t pid;
    uid_t user;
    char program[32];
    bool stopped;
    struct tutti_record record;

    /* What follows from the record. */
    enum status_state state;
    uint64_t since;
    struct tutti_record_total total;
    struct tutti_record_call operation; /* the current or else the last; at is 0 for none */
    struct tutti_record_call history[TUTTI_RECORD_SHOWN]; /* newest first */
    size_t history_count;
    size_t wait_count; /* the record's waits start with those that go on, by peer */
    bool waits_for_more;
};

struct status_comm {
    struct status_rank *ranks; /* that are on this machine, in order */
    size_t count;
    int *laggards; /* ranks that are waited for, and are not seen to wait themselves */
    size_t laggard_count;
};

struct status_snapshot {
    uint64_t now;
    struct status_rank *ranks;
    size_t rank_count;
    struct status_comm *comms;
    size_t comm_count;
    size_t unreadable; /* records of another release */
};

/* snapshot.c: of the listed processes, or with none of all. */
void status_snapshot_take(const pid_t *pids, size_t count, struct status_snapshot *snapshot);
void status_snapshot_free(struct status_snapshot *snapshot);

/* judge.c: fills in what follows from the records, and groups them. */
void status_judge(struct status_snapshot *snapshot);
const struct status_rank *status_comm_find(const struct status_comm *comm, int rank);
double status_age(const struct status_snapshot *snapshot, uint64_t since);
/* The calls and bytes of one kind. A send to oneself counts as a send. */
struct tutti_record_total status_total(const struct status_rank *rank, enum tutti_kind kind);

/* text.c, json.c and metrics.c */
void status_print_text(const struct status_snapshot *snapshot, bool history);
void status_print_json(const struct status_snapshot *snapshot);
void status_print_metrics(const struct status_snapshot *snapshot, FILE *out);

#endif
