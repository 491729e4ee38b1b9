/* SPDX-License-Identifier: BSD-3-Clause */
/* Works out from the records what each rank is doing, and who holds a communicator up. */
#include "config.h"

#include <stdlib.h>

#include "cmd/command.h"
#include "cmd/status/snapshot.h"
#include "util/number.h"
#include "util/sync.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

const char *const status_state_names[STATUS_STATES] = {
    [STATUS_STARTING] = "starting",   [STATUS_IDLE] = "idle",       [STATUS_QUEUED] = "queued",
    [STATUS_RUNNING] = "running",     [STATUS_WAITING] = "waiting", [STATUS_STOPPED] = "stopped",
    [STATUS_SUSPENDED] = "suspended", [STATUS_REVOKED] = "revoked", [STATUS_FAILED] = "failed",
};

double status_age(const struct status_snapshot *snapshot, uint64_t since)
{
    const uint64_t milliseconds = tutti_excess(snapshot->now, since) / TUTTI_MILLISECOND;
    return (double)milliseconds / 1000;
}

struct tutti_record_total status_total(const struct status_rank *rank, enum tutti_kind kind)
{
    const struct tutti_record_total *totals = rank->record.totals;
    const struct tutti_record_total own =
        kind == TUTTI_SEND ? totals[TUTTI_SELF] : (struct tutti_record_total){0};
    if (kind == TUTTI_SELF)
        return own;
    return (struct tutti_record_total){
        totals[kind].calls + own.calls,
        tutti_record_size(kind, totals[kind].bytes, rank->record.ranks) + own.bytes};
}

static int judge_compare_waits(const void *a, const void *b)
{
    return ORDER(((const struct tutti_record_wait *)a)->peer,
                 ((const struct tutti_record_wait *)b)->peer);
}

static void judge_waits(struct status_rank *rank)
{
    struct tutti_record *record = &rank->record;
    struct tutti_record_wait *waits = record->waits;
    size_t count = 0;
    if (record->phase != TUTTI_PHASE_READY)
        return;
    for (size_t i = 0; i < TUTTI_RECORD_WAITS; i++) {
        if (tutti_record_is_recent(waits[i].review, record->review))
            waits[count++] = waits[i];
    }
    qsort(waits, count, sizeof(*waits), judge_compare_waits);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || waits[i].peer != waits[rank->wait_count - 1].peer)
            waits[rank->wait_count++] = waits[i];
    }
    rank->waits_for_more = tutti_record_is_recent(record->overflow, record->review);
}

/* Of a group that is under way, the first call stands for all. */
static struct tutti_record_call judge_operation(const struct status_rank *rank)
{
    const struct tutti_record *record = &rank->record;
    struct tutti_record_call operation = record->replay;
    const size_t back = tutti_min(tutti_max(record->running, 1), rank->history_count);
    if (back && rank->history[back - 1].at >= operation.at)
        operation = rank->history[back - 1];
    for (size_t i = 0; i < rank->wait_count; i++) {
        if (i == 0 || record->waits[i].call.at < operation.at)
            operation = record->waits[i].call;
    }
    return operation;
}

static enum status_state judge_state(const struct status_rank *rank)
{
    static const enum status_state of_phase[] = {
        [TUTTI_PHASE_STARTING] = STATUS_STARTING,   [TUTTI_PHASE_READY] = STATUS_IDLE,
        [TUTTI_PHASE_SUSPENDED] = STATUS_SUSPENDED, [TUTTI_PHASE_REVOKED] = STATUS_REVOKED,
        [TUTTI_PHASE_FAILED] = STATUS_FAILED,
    };
    const enum status_state state = of_phase[rank->record.phase];
    if (rank->stopped && state != STATUS_FAILED)
        return STATUS_STOPPED;
    if (state != STATUS_IDLE)
        return state;
    return rank->wait_count ? STATUS_WAITING : rank->record.running ? STATUS_RUNNING : state;
}

static void judge_rank(struct status_rank *rank)
{
    rank->total = rank->record.replays;
    for (int kind = 0; kind < TUTTI_RECORD_KINDS; kind++) {
        rank->total.calls += status_total(rank, kind).calls;
        rank->total.bytes += status_total(rank, kind).bytes;
    }
    judge_waits(rank);
    rank->operation = judge_operation(rank);
    rank->state = judge_state(rank);
    rank->since = tutti_max(rank->record.phase_since, rank->operation.at);
}

/* One user's records must not be able to pass for part of another's communicator. */
static int judge_compare_comms(const struct status_rank *a, const struct status_rank *b)
{
    return a->user != b->user ? ORDER(a->user, b->user) : ORDER(a->record.comm, b->record.comm);
}

static int judge_compare_ranks(const void *first, const void *second)
{
    const struct status_rank *a = first;
    const struct status_rank *b = second;
    const int order = judge_compare_comms(a, b);
    if (order || a->record.rank != b->record.rank)
        return order ? order : ORDER(a->record.rank, b->record.rank);
    return ORDER(a->pid, b->pid);
}

static int judge_compare_number(const void *number, const void *rank)
{
    return ORDER(*(const int *)number, ((const struct status_rank *)rank)->record.rank);
}

const struct status_rank *status_comm_find(const struct status_comm *comm, int rank)
{
    return bsearch(&rank, comm->ranks, comm->count, sizeof(*comm->ranks), judge_compare_number);
}

static int judge_compare_ints(const void *a, const void *b)
{
    return ORDER(*(const int *)a, *(const int *)b);
}

/* A GPU rank that has enqueued the collective in which a peer waits for it has other work ahead. */
static void judge_awaited(struct status_comm *comm, const struct tutti_record_wait *wait)
{
    const struct status_rank *found = status_comm_find(comm, (int)wait->peer);
    if (found && found->state == STATUS_WAITING)
        return;
    comm->laggards[comm->laggard_count++] = (int)wait->peer;
    if (!found || found->state != STATUS_IDLE || !wait->call.number ||
        tutti_kind_is_transfer(wait->call.signature.form & 0xff) ||
        found->record.queued < wait->call.number)
        return;
    comm->ranks[found - comm->ranks].state = STATUS_QUEUED;
}

static void judge_comm(struct status_comm *comm)
{
    size_t waits = 1;
    size_t kept = 0;
    for (size_t i = 0; i < comm->count; i++)
        waits += comm->ranks[i].wait_count;
    comm->laggards = command_resize(NULL, waits, sizeof(*comm->laggards));
    for (const struct status_rank *rank = comm->ranks; rank < comm->ranks + comm->count; rank++) {
        for (size_t i = 0; rank->state == STATUS_WAITING && i < rank->wait_count; i++)
            judge_awaited(comm, &rank->record.waits[i]);
    }
    qsort(comm->laggards, comm->laggard_count, sizeof(int), judge_compare_ints);
    for (size_t i = 0; i < comm->laggard_count; i++) {
        if (i == 0 || comm->laggards[i] != comm->laggards[kept - 1])
            comm->laggards[kept++] = comm->laggards[i];
    }
    comm->laggard_count = kept;
}

void status_judge(struct status_snapshot *snapshot)
{
    struct status_rank *ranks = snapshot->ranks;
    size_t kept = 0;
    if (!snapshot->rank_count)
        return;
    qsort(ranks, snapshot->rank_count, sizeof(*ranks), judge_compare_ranks);
    snapshot->comms = command_resize(NULL, snapshot->rank_count, sizeof(*snapshot->comms));
    for (size_t i = 0; i < snapshot->rank_count; i++) {
        /* Prometheus refuses a whole page for one repeated series. */
        if (kept && judge_compare_ranks(&ranks[kept - 1], &ranks[i]) == 0)
            continue;
        struct status_rank *rank = &ranks[kept++];
        *rank = ranks[i];
        judge_rank(rank);
        if (rank == ranks || judge_compare_comms(rank - 1, rank))
            snapshot->comms[snapshot->comm_count++] = (struct status_comm){.ranks = rank};
        snapshot->comms[snapshot->comm_count - 1].count++;
    }
    snapshot->rank_count = kept;
    for (size_t i = 0; i < snapshot->comm_count; i++)
        judge_comm(&snapshot->comms[i]);
}
