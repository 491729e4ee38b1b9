/* SPDX-License-Identifier: BSD-3-Clause */
/* Communicators that lose ranks, gain ranks or are revoked. */
#include "config.h"

#include "batch.h"

#include <pthread.h>
#include <signal.h>

/* A parameter is a set of ranks, with a bit for each, and these. */
enum {
    SET = 0xff,
    ABORTS = 1 << 8,
    KILLS = 1 << 9,
    HASTY = 1 << 10, /* the survivors do not wait to be told of the failure */
};

static bool set_has(int set, int rank)
{
    return set >> rank & 1;
}

/* The seat that a rank gets by a shrink of the team. An excluded rank's has no size. */
static struct seat seat_without(int set, int rank)
{
    struct seat seat = {0};
    for (int r = 0; r < crew.team && !set_has(set, rank); r++) {
        if (r == rank)
            seat.rank = seat.size;
        if (!set_has(set, r))
            seat.ranks[seat.size++] = (unsigned char)r;
    }
    return seat;
}

/* From seat 0 to seat 1. The list is in no order, and is gone once the call returns. */
static ncclResult_t member_shrink(struct member *m, int how)
{
    int list[MAX_RANKS];
    int count = 0;
    for (int rank = crew.team - 1; rank >= 0; rank--) {
        if (set_has(how & SET, rank))
            list[count++] = rank;
    }
    doing("shrinking");
    m->seats[1] = seat_without(how & SET, m->rank);
    return m->seats[1].size ? ncclCommShrink(m->seats[0].comm, list, count, &m->seats[1].comm, NULL,
                                             how & ABORTS ? NCCL_SHRINK_ABORT : NCCL_SHRINK_DEFAULT)
                            : ncclSuccess;
}

static void team_shrink(int how)
{
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(member_shrink(m, how));
    crew_group_end();
}

static void team_vacate(int seat)
{
    crew_barrier();
    FOR_MEMBERS (m) {
        MUST(ncclCommDestroy(m->seats[seat].comm));
        m->seats[seat] = (struct seat){0};
    }
    crew_barrier();
}

static void member_expect_revoked(const struct member *m)
{
    DENIED(member_call_idly(m), ncclInvalidUsage, "revoked");
    RETURNS(comm_poll(m->seats[0].comm), ncclSuccess);
}

/* The same ranks shrink twice. The excluded have no part in that, yet stay in step for a split. */
static void case_shrink(int how)
{
    for (int i = 0; i < 2; i++) {
        team_shrink(how);
        if (i)
            team_verify(1);
        team_vacate(1);
    }
    FOR_MEMBERS (m) {
        if (how & ABORTS && !set_has(how, m->rank))
            member_expect_revoked(m);
    }
    if (!(how & ABORTS))
        team_verify(0);
    team_mirror();
    team_vacate(0);
    team_verify(1);
}

/*
 * A call on seat 0 that can never finish. On the largest GPU too it needs several steps: in one,
 * the others could finish with what a rank gave before it left.
 */
enum {
    DOOMED_COUNT = 4000000
};

static void *doomed_allocate(void)
{
    return crew.count ? suite.backend->allocate(crew.members, MEMORY_PLAIN, DOOMED_COUNT) : NULL;
}

static ncclResult_t doomed_call(const struct member *m, void *buffer)
{
    doing("making a call that cannot finish");
    return ncclAllReduce(buffer, buffer, DOOMED_COUNT, ncclUint8, ncclMax, m->seats[0].comm,
                         m->streams[0]);
}

static void doomed_expect_failure(const struct member *m, void *buffer)
{
    ncclResult_t state = doomed_call(m, buffer);
    for (; suite.backend->gpu && state == ncclSuccess; sleep_ms(1))
        state = comm_poll(m->seats[0].comm);
    RETURNS(state, ncclRemoteError);
    EXPECT(!suite.backend->gpu || suite.backend->busy(m));
}

static void doomed_release(void *buffer)
{
    crew_barrier();
    if (buffer)
        suite.backend->release(crew.members, MEMORY_PLAIN, buffer);
}

static void member_vanish(struct member *m, int how)
{
    if (how & KILLS) {
        crew_expect_death();
        raise(SIGKILL);
    }
    MUST(ncclCommAbort(m->seats[0].comm));
    m->seats[0].comm = NULL;
}

static void member_survive(struct member *m, int how, void *buffer)
{
    if (!(how & HASTY))
        doomed_expect_failure(m, buffer);
    else if (suite.backend->gpu)
        MUST(doomed_call(m, buffer));
    MUST(member_shrink(m, how));
    doing("waiting for the shrink to have released its stream");
    suite.backend->wait(m);
    if (how & ABORTS)
        member_expect_revoked(m);
    else
        RETURNS(comm_poll(m->seats[0].comm), ncclRemoteError);
}

/* Everything that needs the whole crew comes first, as some of it is then killed. */
static void case_outlive(int how)
{
    void *buffer = doomed_allocate();
    struct batch *batch = batch_create();
    FOR_MEMBERS (m)
        m->seats[1] = seat_without(how & SET, m->rank);
    batch_add_sample(batch, 1);
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 1000, .seat = 1});
    batch_load(batch);
    FOR_MEMBERS (m) {
        if (set_has(how & SET, m->rank))
            member_vanish(m, how);
        else
            member_survive(m, how, buffer);
    }
    if (!(how & KILLS))
        crew_barrier();
    batch_issue(batch, 0, batch->count);
    batch_check(batch);
    batch_destroy(batch);
    if (how & KILLS)
        team_leave();
    else
        doomed_release(buffer);
}

/* Rank 2 is gone too, but is not on the first list. Rank 1 comes when rank 0 has given that up. */
static void case_second_loss(int)
{
    FOR_MEMBERS (m) {
        if (m->rank >= 2) {
            member_vanish(m, 0);
            continue;
        }
        crew_await(m->rank);
        RETURNS(member_shrink(m, 1 << 3), ncclRemoteError);
        EXPECT(!m->seats[1].comm);
        crew_signal();
        MUST(member_shrink(m, 1 << 3 | 1 << 2));
    }
    team_verify(1);
}

/* Lists by rank. A rank whose own list has it does not call. */
static const int differing_lists[][USUAL_RANKS] = {
    {1 << 3, 1 << 2, 1 << 3, 1 << 2},
    {1 << 0, 1 << 0 | 1 << 3, 1 << 3, 1 << 3},
};

/* All stay until all have failed, so that no rank learns of it by another's exit. */
static void case_lists_differ(int index)
{
    FOR_MEMBERS (m) {
        const int list = differing_lists[index][m->rank];
        if (set_has(list, m->rank))
            continue;
        const ncclResult_t result = member_shrink(m, list);
        /* Across hosts, a rank may find only that its neighbour has given up. */
        if (result != ncclRemoteError || !seat_spans_hosts(&m->seats[0]))
            DENIED(result, ncclInvalidUsage, "disagree excludeRanksList");
        EXPECT(!m->seats[1].comm);
        m->seats[1] = (struct seat){0};
    }
    team_verify(0);
}

static void *watchdog_revoke(void *comm)
{
    sleep_ms(50);
    MUST(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    return NULL;
}

static void member_wait_in_vain(const struct member *m, void *buffer)
{
    if (suite.backend->gpu)
        MUST(doomed_call(m, buffer));
    const pthread_t watchdog = thread_start(watchdog_revoke, m->seats[0].comm);
    if (!suite.backend->gpu)
        RETURNS(doomed_call(m, buffer), ncclInvalidUsage);
    pthread_join(watchdog, NULL);
}

/* Rank 0 is revoked in a call. That fails the others' calls, and they revoke in turn. */
static void case_revoke(int)
{
    void *buffer = doomed_allocate();
    crew_barrier();
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        if (m->rank == 0) {
            member_wait_in_vain(m, buffer);
            crew_signal();
        } else {
            crew_await(1);
            doomed_expect_failure(m, buffer);
            MUST(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
        }
        doing("waiting for the revoke to have released its stream");
        suite.backend->wait(m);
        member_expect_revoked(m);
        DENIED(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), ncclInvalidArgument, "revoked");
        DENIED(ncclCommFinalize(comm), ncclInvalidArgument, "revoked");
    }
    doomed_release(buffer);
    team_mirror();
    team_verify(1);
}

/* Seat 1 has the team's first two ranks, and grows into seat 0. Its last rank makes the id. */
static void case_grow(int blocking)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id = {0};
    config.blocking = blocking;
    FOR_MEMBERS (m)
        m->seats[1] = m->rank < 2 ? seat_among(m->rank, 2, true) : (struct seat){0};
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(ncclCommSplit(m->seats[0].comm, m->rank < 2 ? 0 : NCCL_SPLIT_NOCOLOR, -m->rank,
                           &m->seats[1].comm, NULL));
    crew_group_end();
    team_vacate(0);
    if (crew.index == 0)
        MUST(ncclCommGetUniqueId(crew.members->seats[1].comm, &id));
    crew_share(&id, sizeof(id));
    doing("growing");
    MUST(ncclGroupStart());
    FOR_MEMBERS (m) {
        struct seat *seat = &m->seats[0];
        const bool old = m->rank < 2;
        *seat = seat_among(old ? 1 - m->rank : m->rank, crew.team, false);
        seat->ranks[0] = 1;
        seat->ranks[1] = 0;
        suite.backend->select(m);
        MUST(ncclCommGrow(m->seats[1].comm, crew.team, m->rank == 1 ? NULL : &id,
                          old ? -1 : m->rank, &seat->comm, &config));
    }
    RETURNS(ncclGroupEnd(), blocking || !crew.count ? ncclSuccess : ncclInProgress);
    FOR_MEMBERS (m)
        MUST(comm_await(m->seats[0].comm));
    team_verify(1);
    team_vacate(1);
    team_verify(0);
}

static void team_join_nonblocking(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclUniqueId id = crew_unique_id();
    FOR_MEMBERS (m) {
        m->seats[0] = seat_among(m->rank, crew.team, false);
        suite.backend->select(m);
        RETURNS(ncclCommInitRankConfig(&m->seats[0].comm, crew.team, id, m->rank, &config),
                ncclInProgress);
    }
    FOR_MEMBERS (m)
        MUST(comm_await(m->seats[0].comm));
    crew_barrier();
}

/* Rank 0's call returns before any other has begun, and no group is needed. set is 0 to split. */
static void case_nonblocking(int set)
{
    team_join_nonblocking();
    FOR_MEMBERS (m) {
        crew_await(m->rank != 0);
        RETURNS(set ? member_shrink(m, set) : member_mirror(m),
                set_has(set, m->rank) ? ncclSuccess : ncclInProgress);
        if (m->rank == 0) {
            RETURNS(comm_poll(m->seats[0].comm), ncclInProgress);
            DENIED(member_call_idly(m), ncclInvalidArgument, "busy");
            crew_signal();
        }
    }
    FOR_MEMBERS (m)
        MUST(comm_await(m->seats[0].comm));
    team_verify(1);
    team_verify(0);
}

/* Rank 0 finalizes behind a call that the others have yet to make. */
static void case_nonblocking_finalize(int)
{
    team_join_nonblocking();
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 1000});
    batch_load(batch);
    FOR_MEMBERS (m) {
        crew_await(m->rank != 0);
        MUST(batch_call(batch, 0, m));
        RETURNS(ncclCommFinalize(m->seats[0].comm), ncclInProgress);
        if (m->rank == 0) {
            sleep_ms(20);
            RETURNS(comm_poll(m->seats[0].comm), ncclInProgress);
            crew_signal();
        }
    }
    FOR_MEMBERS (m)
        MUST(comm_await(m->seats[0].comm));
    batch_check(batch);
    batch_destroy(batch);
}

enum {
    IN_SPLIT,
    IN_SHRINK,
    IN_GROW
};

/* Only rank 0 calls. Then rank 1 finds it gone, and is told so through its own parent. */
static void case_abort_parent(int where)
{
    team_join_nonblocking();
    FOR_MEMBERS (m) {
        ncclComm_t parent = m->seats[0].comm;
        if (m->rank == 2)
            continue;
        crew_await(m->rank);
        RETURNS(where == IN_SPLIT    ? member_mirror(m)
                : where == IN_SHRINK ? member_shrink(m, 1 << 2)
                                     : ncclCommGrow(parent, 4, NULL, -1, &m->seats[1].comm, NULL),
                ncclInProgress);
        if (m->rank == 0) {
            sleep_ms(20);
            member_vanish(m, 0);
            crew_signal();
        } else {
            RETURNS(comm_await(parent), ncclRemoteError);
        }
        EXPECT(!m->seats[1].comm == (where != IN_GROW));
        if (m->seats[1].comm)
            EXPECT(comm_await(m->seats[1].comm) != ncclSuccess);
        MUST(ncclCommAbort(m->seats[1].comm));
        m->seats[1].comm = NULL;
    }
}

/* One group has two splits of a parent, its destruction, an init, and the abort of another. */
static void case_one_group(int)
{
    ncclComm_t halves[MAX_RANKS] = {NULL};
    team_join(1, NULL);
    const ncclUniqueId id = crew_unique_id();
    MUST(ncclGroupStart());
    FOR_MEMBERS (m) {
        MUST(ncclCommAbort(m->seats[1].comm));
        MUST(member_mirror(m));
        MUST(ncclCommSplit(m->seats[0].comm, m->rank % 2, 0, &halves[m->rank], NULL));
        MUST(ncclCommDestroy(m->seats[0].comm));
        suite.backend->select(m);
        MUST(ncclCommInitRank(&m->seats[0].comm, crew.team, id, m->rank));
    }
    MUST(ncclGroupEnd());
    team_verify(0);
    team_verify(1);
    team_vacate(1);
    FOR_MEMBERS (m) {
        m->seats[1] = seat_without(m->rank % 2 ? 0x55 : 0xaa, m->rank);
        m->seats[1].comm = halves[m->rank];
    }
    team_verify(1);
}

static void membership_add(void (*run)(int), int parameter, int ranks, unsigned traits,
                           const char *name)
{
    case_add((struct test_case){run, parameter, ranks, traits, "", ""}, "%s/%s",
             traits & FATAL ? "fatal" : "members", name);
}

/* In a tree of four ranks, rank 2 is the one between others. */
void membership_register(void)
{
    const unsigned fatal = FATAL | NEEDS_PROCESSES;
    membership_add(case_shrink, 1 << 0, 4, 0, "shrink-first");
    membership_add(case_shrink, 1 << 2 | ABORTS, 4, 0, "shrink-inner");
    membership_add(case_shrink, 1 << 0 | 1 << 2, 3, 0, "shrink-to-one");
    membership_add(case_outlive, 1 << 1, 3, NEEDS_THREADS, "shrink-held");
    membership_add(case_outlive, 1 << 0 | ABORTS | HASTY, 3, NEEDS_THREADS, "shrink-waiting");
    membership_add(case_second_loss, 0, 4, NEEDS_THREADS, "shrink-again");
    membership_add(case_lists_differ, 0, 4, NEEDS_THREADS, "lists-differ");
    membership_add(case_lists_differ, 1, 4, NEEDS_THREADS, "lists-differ-root-hung");
    membership_add(case_revoke, 0, 3, NEEDS_THREADS, "revoke");
    membership_add(case_grow, true, 4, 0, "grow");
    membership_add(case_grow, false, 3, 0, "nonblocking-grow");
    membership_add(case_nonblocking, 0, 2, NO_COMM, "nonblocking-split");
    membership_add(case_nonblocking, 1 << 1, 3, NO_COMM, "nonblocking-shrink");
    membership_add(case_nonblocking_finalize, 0, 2, NO_COMM | NEEDS_GPU, "nonblocking-finalize");
    membership_add(case_abort_parent, IN_SPLIT, 2, NO_COMM, "abort-in-split");
    membership_add(case_abort_parent, IN_SHRINK, 3, NO_COMM, "abort-in-shrink");
    membership_add(case_abort_parent, IN_GROW, 2, NO_COMM, "abort-in-grow");
    membership_add(case_one_group, 0, 4, 0, "one-group");
    membership_add(case_outlive, 1 << 0 | KILLS | ABORTS, 3, fatal, "shrink-first-killed");
    membership_add(case_outlive, 1 << 2 | KILLS, 4, fatal, "shrink-inner-killed");
    membership_add(case_outlive, 1 << 0 | 1 << 4 | KILLS | ABORTS, 7, fatal, "shrink-two-killed");
}
