/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An abort in every state of a communicator. Rank 0 gets into the state, and one thread aborts it
 * while another polls it. Rank 1 does nothing to help.
 */
#include "config.h"

#include "failure.h"

#include <stdatomic.h>
#include <time.h>

struct victim {
    ncclComm_t comm;
    ncclComm_t child;
    const struct member *member;
    const struct batch *batch;
    long microseconds; /* before the abort */
    atomic_bool aborted;
};

static ncclResult_t enter_call(struct victim *victim)
{
    return batch_call(victim->batch, 0, victim->member);
}

static ncclResult_t enter_message(struct victim *victim)
{
    return batch_call(victim->batch, 1, victim->member);
}

static ncclResult_t enter_group(struct victim *victim)
{
    MUST(ncclGroupStart());
    (void)enter_call(victim);
    while (!victim->aborted)
        sleep_ms(1);
    return ncclGroupEnd();
}

static ncclResult_t enter_split(struct victim *victim)
{
    return ncclCommSplit(victim->comm, 0, 0, &victim->child, NULL);
}

static ncclResult_t enter_shrink(struct victim *victim)
{
    return ncclCommShrink(victim->comm, &(int){2}, 1, &victim->child, NULL, NCCL_SHRINK_ABORT);
}

static ncclResult_t enter_grow(struct victim *victim)
{
    return ncclCommGrow(victim->comm, 4, NULL, -1, &victim->child, NULL);
}

static ncclResult_t enter_suspend(struct victim *victim)
{
    return ncclCommSuspend(victim->comm, NCCL_SUSPEND_MEM);
}

static ncclResult_t enter_resume(struct victim *victim)
{
    return ncclCommResume(victim->comm);
}

/* These wait only on a GPU, where a call is left for them to wait for. */
static ncclResult_t enter_finalize(struct victim *victim)
{
    const ncclResult_t result = suite.backend->gpu ? enter_call(victim) : ncclSuccess;
    return result ? result : ncclCommFinalize(victim->comm);
}

static ncclResult_t enter_destroy(struct victim *victim)
{
    const ncclResult_t result = suite.backend->gpu ? enter_call(victim) : ncclSuccess;
    return result ? result : ncclCommDestroy(victim->comm);
}

static ncclResult_t enter_revoke(struct victim *victim)
{
    return ncclCommRevoke(victim->comm, NCCL_REVOKE_DEFAULT);
}

static ncclResult_t enter_abort(struct victim *victim)
{
    return ncclCommAbort(victim->comm);
}

static ncclResult_t enter_register(struct victim *victim)
{
    void *handle = NULL;
    ncclResult_t result = ncclSuccess;
    while (!result) {
        result = ncclCommRegister(victim->comm, victim->member->arena.memory, MIB, &handle);
        if (!result)
            result = ncclCommDeregister(victim->comm, handle);
    }
    return result;
}

enum {
    NEVER = 1 << 0,    /* the call cannot succeed */
    ENQUEUES = 1 << 1, /* but on a GPU it only enqueues */
    ENDS = 1 << 2,     /* it may end the communicator before the abort does */
    SUSPENDED = 1 << 3,
    DESERTED = 1 << 4, /* the other ranks have aborted */
};

static const struct state {
    const char *name;
    ncclResult_t (*enter)(struct victim *victim);
    unsigned flags;
} states[] = {
    {"call", enter_call, NEVER | ENQUEUES},
    {"message", enter_message, NEVER | ENQUEUES},
    {"failure", enter_call, NEVER | ENQUEUES | DESERTED},
    {"group", enter_group, NEVER},
    {"split", enter_split, NEVER},
    {"shrink", enter_shrink, NEVER},
    {"grow", enter_grow, NEVER},
    {"suspend", enter_suspend, NEVER},
    {"resume", enter_resume, NEVER | SUSPENDED},
    {"register", enter_register, NEVER},
    {"finalize", enter_finalize, 0},
    {"revoke", enter_revoke, 0},
    {"destroy", enter_destroy, ENDS},
    {"abort", enter_abort, ENDS},
};

static void *victim_abort(void *argument)
{
    struct victim *victim = argument;
    nanosleep(&(struct timespec){.tv_nsec = victim->microseconds * 1000}, NULL);
    const ncclResult_t result = ncclCommAbort(victim->comm);
    victim->aborted = true;
    return result == ncclSuccess ? victim : NULL;
}

static void *victim_poll(void *argument)
{
    const struct victim *victim = argument;
    ncclResult_t state;
    while (ncclCommGetAsyncError(victim->comm, &state) == ncclSuccess)
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    return NULL;
}

static void victim_suffer(struct victim *victim, const struct state *state)
{
    void *aborted;
    doing("being aborted in its %s after %ld us", state->name, victim->microseconds);
    const pthread_t poller = thread_start(victim_poll, victim);
    const pthread_t watchdog = thread_start(victim_abort, victim);
    const ncclResult_t result = state->enter(victim);
    pthread_join(watchdog, &aborted);
    pthread_join(poller, NULL);
    suite.backend->wait(victim->member);
    EXPECT(aborted || state->flags & ENDS);
    if (state->flags & NEVER && !(state->flags & ENQUEUES && suite.backend->gpu))
        EXPECT(result != ncclSuccess);
    /* Only a grow gives the new handle before it has succeeded. */
    EXPECT(!victim->child || state->enter == enter_grow);
    MUST(ncclCommAbort(victim->child));
}

/* The abort comes once when the state has settled, and then as it begins. */
static void case_state(int index)
{
    const struct state *state = &states[index];
    for (int round = 0; round < (is_full() ? 40 : 2); round++) {
        team_join(0, NULL);
        struct batch *batch = batch_create();
        batch_add(batch, (struct op)CALL(.count = round % 2 ? 100 : 100000));
        batch_add(batch, (struct op)CALL(.kind = MESSAGE, .count = 100, .root = 1));
        batch_load(batch);
        if (state->flags & SUSPENDED)
            team_suspend(0);
        if (state->flags & DESERTED && crew.index > 0 && crew.count)
            member_abort(crew.members);
        crew_barrier();
        const long early = (long)(mix(crew.seed, (uint64_t)round) % 300);
        if (crew.index == 0) {
            victim_suffer(&(struct victim){crew.members->seats[0].comm, NULL, crew.members, batch,
                                           round ? early : 10000, false},
                          state);
            crew.members->seats[0].comm = NULL;
        }
        crew_barrier();
        team_leave();
        batch_destroy(batch);
    }
}

/* All cases before this have left the processes fit for a new communicator. */
static void case_afterwards(int)
{
    batch_exercise(0);
}

void states_register(void)
{
    for (int i = 0; i < LENGTH(states); i++)
        case_add((struct test_case){case_state, i, states[i].enter == enter_shrink ? 3 : 2,
                                    .traits = NO_COMM | NEEDS_THREADS},
                 "abort/%s", states[i].name);
    case_add((struct test_case){.run = case_afterwards, .ranks = 2, .traits = NEEDS_THREADS},
             "abort/afterwards");
}
