/* SPDX-License-Identifier: BSD-3-Clause */
/* Barriers and votes, which pass by the library that is timed. */
#include "config.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cmd/bench/rank.h"

/* The votes are valid until the ranks meet again. */
static const double *collect_votes(const struct bench_rank *self)
{
    struct bench_record *record = self->job->record;
    struct bench_courier *courier = self->job->round->machine->courier;
    atomic_fetch_add(&record->pulse, 1);
    if (!courier) {
        pthread_barrier_wait(&record->barrier);
        return self->job->votes;
    }
    const double *votes =
        bench_courier_meet(courier, self->job->votes[self->call.rank], &record->id);
    /* The parent says why. */
    if (!votes)
        _Exit(EXIT_FAILURE);
    return votes;
}

void bench_meet(const struct bench_rank *self)
{
    collect_votes(self);
}

void bench_settle(struct bench_rank *self)
{
    self->ops->wait(&self->device);
    if (self->call.comm)
        bench_library_check_health(self->call.comm, self->call.rank);
    bench_meet(self);
}

struct bench_tally bench_vote(const struct bench_rank *self, double value)
{
    self->job->votes[self->call.rank] = value;
    const double *votes = collect_votes(self);
    struct bench_tally tally = {votes[0], 0};
    for (int rank = 0; rank < self->ranks; rank++) {
        tally.largest = MAX(tally.largest, votes[rank]);
        tally.sum += votes[rank];
    }
    bench_meet(self);
    return tally;
}
