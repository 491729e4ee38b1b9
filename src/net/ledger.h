/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps a rank's record. For a member that has none, these do nothing. */
#ifndef TUTTI_NET_LEDGER_H
#define TUTTI_NET_LEDGER_H

#include "net/member.h"
#include "net/record.h"
#include "plan/batch.h"

/* A rank can do without a record, so a failure is only a warning. A host rank's device is -1. */
void tutti_ledger_open(struct tutti_member *member, const char *name, int device);
void tutti_ledger_close(struct tutti_member *member);

/* Gives a member the id by which all ranks of its communicator are known. */
void tutti_ledger_identify(struct tutti_member *member, uint64_t id);
void tutti_ledger_set_path(const struct tutti_member *member, const char *path);
void tutti_ledger_set_phase(const struct tutti_member *member, enum tutti_phase phase);

TUTTI_INLINE void tutti_ledger_set_detours(const struct tutti_member *member, uint64_t peers)
{
    if (member->record)
        member->record->detours = peers;
}

/* Notes a member's first failure, and logs its last calls. */
void tutti_ledger_fail(const struct tutti_member *member, const char *cause);

/* Logs the last calls if the rank still waits for a peer: a framework has run out of patience. */
void tutti_ledger_give_up(const struct tutti_member *member);

/* A batch that the processor runs lies between these two. */
void tutti_ledger_begin(const struct tutti_member *member, const struct tutti_batch *batch);
void tutti_ledger_end(const struct tutti_member *member);

/* How many calls of the batch are under way: none, while its kernel has yet to start. */
void tutti_ledger_set_running(const struct tutti_member *member, size_t calls);

/* A batch that goes on a stream. It is noted here unless the processor will begin it. */
void tutti_ledger_enqueue(const struct tutti_member *member, const struct tutti_batch *batch,
                          bool captured, bool notes);

/* What kernels have told of the graphs that they were in. */
void tutti_ledger_replay(const struct tutti_member *member, struct tutti_record_total total,
                         struct tutti_signature latest, uint64_t number);

/* A review is followed by all that the rank waits for. A wait that two reviews miss is over. */
void tutti_ledger_review(const struct tutti_member *member);
void tutti_ledger_wait(const struct tutti_member *member, int peer,
                       struct tutti_signature signature, uint64_t number);

/* Ends all waits, since something has moved. */
void tutti_ledger_proceed(const struct tutti_member *member);

#endif
