/* SPDX-License-Identifier: BSD-3-Clause */
/* Ranks that disagree, leave, die or come late. In these cases each thread drives one rank. */
#include "config.h"

#include "failure.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct batch *batch_of(struct op op)
{
    struct batch *batch = batch_create();
    batch_add(batch, op);
    batch_load(batch);
    return batch;
}

ncclResult_t outcome_await(const struct member *m, ncclResult_t state)
{
    if (!suite.backend->gpu || state != ncclSuccess)
        return state;
    for (bool busy = true; busy && state == ncclSuccess; sleep_ms(1)) {
        busy = suite.backend->busy(m);
        MUST(ncclCommGetAsyncError(m->seats[0].comm, &state));
    }
    if (state != ncclSuccess) {
        sleep_ms(10);
        if (!suite.backend->busy(m))
            fail("rank %d's stream went on after a failure", m->rank);
    }
    return state;
}

ncclResult_t outcome(const struct batch *batch, const struct member *m)
{
    doing("waiting for the outcome of %s", op_describe(&batch->ops[0], crew.team));
    return outcome_await(m, batch_call(batch, 0, m));
}

void expect_blame(ncclResult_t got, ncclResult_t want, int rank, const char *words)
{
    char phrase[32];
    char host[HOST_NAME_MAX + 1] = "";
    snprintf(phrase, sizeof(phrase), "rank %d (pid ", rank);
    gethostname(host, sizeof(host));
    result_expect(got, want, words, "the failing call");
    const char *named = strstr(ncclGetLastError(NULL), phrase);
    if (got == want && !(named && strstr(named, host)))
        fail("the message \"%s\" does not name rank %d and its host", ncclGetLastError(NULL), rank);
}

void expect_odd_one(int rank)
{
    char phrase[48];
    snprintf(phrase, sizeof(phrase), "the odd one is rank %d:", rank);
    if (!strstr(ncclGetLastError(NULL), phrase))
        fail("the message \"%s\" lacks \"%s\"", ncclGetLastError(NULL), phrase);
}

long clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool is_full(void)
{
    const char *level = getenv("TUTTI_TEST_LEVEL");
    return level && strcmp(level, "full") == 0;
}

/* A machine that is busy with other tests gets longer, but not as long as any time-out. */
void expect_prompt(long since_ms)
{
    const long limit = getenv("TUTTI_TEST_IDLE") ? 1000 : 15000;
    const long taken = clock_ms() - since_ms;
    dprintf(STDOUT_FILENO, "rank %d had its error after %ld ms\n", crew.index, taken);
    if (taken > limit)
        fail("the error took %ld ms", taken);
}

void signal_after(int number, long microseconds)
{
    timer_t timer;
    const struct itimerspec when = {
        .it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number},
                     &timer) ||
        timer_settime(timer, 0, &when, NULL))
        give_up("cannot set a timer: %s", strerror(errno));
}

void member_abort(struct member *m)
{
    doing("aborting");
    MUST(ncclCommAbort(m->seats[0].comm));
    m->seats[0].comm = NULL;
    suite.backend->wait(m);
}

/* A failed communicator stays failed, and what PyTorch calls before aborting still works. */
static void expect_broken(const struct batch *batch, const struct member *m, ncclResult_t error)
{
    ncclResult_t state = ncclSuccess;
    MUST(ncclCommGetAsyncError(m->seats[0].comm, &state));
    EXPECT(state == error);
    RETURNS(batch_call(batch, 0, m), error);
    MUST(ncclCommDeregister(m->seats[0].comm, NULL));
}

static const struct mismatch {
    const char *name;
    int ranks;
    struct op usual, odd; /* rank 1 makes the odd call */
    const char *words;
} mismatches[] = {
    {"count", 3, CALL(.count = 1024), CALL(.count = 1000), "1024 1000"},
    {"protocol", 3, CALL(.count = 17), CALL(.count = 900001), "17 900001"},
    {"large-count", 2, CALL(.count = 900000), CALL(.count = 800000), "900000 800000"},
    {"type", 3, CALL(.count = 64), {.type = ncclInt32, .count = 64}, "float32 int32"},
    {"operator", 3, CALL(.count = 64), CALL(.count = 64, .op = ncclMax), "sum max"},
    {"kind", 2, CALL(.count = 64), CALL(.count = 64, .kind = ALL_GATHER),
     "ncclAllReduce ncclAllGather"},
    {"two-roots", 2, CALL(.count = 64, .kind = BCAST), CALL(.count = 64, .kind = BCAST, .root = 1),
     "root"},
    {"no-root", 2, CALL(.count = 64, .kind = BCAST, .root = 1), CALL(.count = 64, .kind = BCAST),
     "root"},
};

static void case_mismatch(int index)
{
    const struct mismatch *mismatch = &mismatches[index];
    struct batch *batch = batch_of(crew.index == 1 ? mismatch->odd : mismatch->usual);
    const long start = clock_ms();
    FOR_MEMBERS (m) {
        expect_blame(outcome(batch, m), ncclInvalidUsage, 1, mismatch->words);
        expect_prompt(start);
        expect_broken(batch, m, ncclInvalidUsage);
        crew_signal();
        crew_await(crew.team);
        member_abort(m);
    }
    batch_destroy(batch);

    /* The processes, and their GPUs, are fit for a new communicator. */
    crew_barrier();
    team_cycle(false);
}

/*
 * One rank skips the second of three calls. A rank that is slow to come is not heard, which a busy
 * machine may bring about, so all try again.
 */
static void case_skipped(int odd)
{
    struct batch *batch = batch_create();
    for (size_t i = 0; i < 3; i++)
        batch_add(batch, (struct op)CALL(.count = i ? (odd ? 40 : 40000) * i : 4));
    for (int tries = 5;; team_join(0, NULL)) {
        batch_load(batch);
        FOR_MEMBERS (m) {
            MUST(outcome(batch, m));
            /* It then finds the others' messages waiting, and has all the evidence at once. */
            sleep_ms(odd > 0 && m->rank == odd ? 30 : 0);
            expect_blame(outcome_await(m, batch_call(batch, m->rank == odd ? 2 : 1, m)),
                         ncclInvalidUsage, odd,
                         odd ? "collective 2 40 80" : "collective 2 40000 80000");
        }
        /* The last error is the process's, and other threads may be ranks. */
        crew_barrier();
        const bool again =
            crew_any(crew.count && !strstr(ncclGetLastError(NULL), "odd one")) && --tries;
        FOR_MEMBERS (m) {
            if (!again)
                expect_odd_one(odd);
            member_abort(m);
        }
        crew_barrier();
        if (!again)
            break;
    }
    batch_destroy(batch);
}

/* Rank 0 comes only once the two that disagree have their errors. */
static void case_mismatch_while_late(int)
{
    struct batch *batch = batch_of((struct op)CALL(.count = crew.index == 1 ? 2000 : 3000));
    FOR_MEMBERS (m) {
        crew_await(m->rank ? 0 : 2);
        const long start = clock_ms();
        expect_blame(outcome(batch, m), ncclInvalidUsage, 1, "2000 3000");
        expect_prompt(start);
        crew_signal();
        crew_await(crew.team);
        member_abort(m);
    }
    batch_destroy(batch);
}

static void case_message_size(int sent)
{
    const size_t count = crew.index == 0 ? (size_t)sent : 1000;
    struct batch *batch = batch_of((struct op)CALL(.kind = MESSAGE, .count = count, .peer = 1));
    FOR_MEMBERS (m) {
        if (m->rank == 1) {
            expect_blame(outcome(batch, m), ncclInvalidUsage, 0, "");
            crew_signal();
        } else {
            /* The sender may finish, or fail with the receiver. */
            (void)batch_call(batch, 0, m);
            crew_await(1);
        }
        member_abort(m);
    }
    batch_destroy(batch);
}

/* NCCL accepts these: calls that only move data need agree only on the bytes. */
static void case_same_bytes(int)
{
    struct batch *batch = batch_create();
    for (int kind = REDUCTIONS; kind < KINDS; kind++)
        batch_add(batch, (struct op){.kind = kind, .type = ncclInt32, .count = 999, .peer = 1});
    batch_load(batch);
    for (int i = 0; i < batch->count && crew.index == 1; i++) {
        batch->ops[i].type = ncclUint8;
        batch->ops[i].count *= 4;
    }
    batch_issue(batch, 0, batch->count);
    batch_check(batch);
    batch_destroy(batch);
}

enum {
    DESTROYS = 0,
    ABORTS = 1,
    MEANWHILE = 2
};

static void case_departed(int how)
{
    struct batch *batch = batch_of((struct op)CALL(.count = how & ABORTS ? 500000 : 8));
    FOR_MEMBERS (m) {
        if (m->rank == 1) {
            sleep_ms(how & MEANWHILE ? 50 : 0);
            MUST(how & ABORTS ? ncclCommAbort(m->seats[0].comm)
                              : ncclCommDestroy(m->seats[0].comm));
            m->seats[0].comm = NULL;
            crew_signal();
            continue;
        }
        crew_await(how & MEANWHILE ? 0 : 1);
        expect_blame(outcome(batch, m), ncclRemoteError, 1, "");
        expect_broken(batch, m, ncclRemoteError);
        member_abort(m);
    }
    batch_destroy(batch);
}

enum {
    WHILE_AWAITED,
    MID_TRANSFER,
    WITH_CHILD,
    BEHIND_LATE_RANK,
};

/* Its memory may go with it, so the rank that comes late must not be left with an offer of it. */
static void case_killed_lender(int)
{
    struct member *m = crew.members;
    struct batch *batch =
        batch_of((struct op)CALL(.count = suite.backend->modelled ? 300000 : 1500000));
    void *handle = NULL;
    MUST(ncclCommRegister(m->seats[0].comm, m->arena.memory, m->arena.size, &handle));
    /* Peers map a registered buffer in the background. */
    sleep_ms(100);
    MUST(outcome(batch, m));
    if (m->rank == 1) {
        crew_expect_death();
        signal_after(SIGKILL, 100000);
        (void)outcome(batch, m);
        pause();
    }
    sleep_ms(suite.backend->modelled ? 200 : 1500);
    expect_blame(outcome(batch, m), ncclRemoteError, 1, "killed");
    member_abort(m);
    batch_destroy(batch);
}

static void case_killed(int when)
{
    struct batch *batch = batch_of((struct op)CALL(.count = when == MID_TRANSFER ? 2000000 : 800));
    struct member *m = crew.members;
    const int victim = when == BEHIND_LATE_RANK ? 2 : 1;
    const long death = clock_ms() + 100;
    if (m->rank == victim) {
        /* Like a data loader's worker, the child outlives the rank with copies of its sockets. */
        if (when == WITH_CHILD && fork() == 0) {
            alarm(suite.deadline + 2);
            crew_await(crew.team - 1);
            _exit(EXIT_SUCCESS);
        }
        crew_expect_death();
        signal_after(SIGKILL, 100000);
        if (when != MID_TRANSFER)
            pause();
    }
    const bool late = when == BEHIND_LATE_RANK && m->rank == 0;
    crew_await(late);
    const long since = late ? clock_ms() : death;
    ncclResult_t result = ncclSuccess;
    while (result == ncclSuccess)
        result = outcome(batch, m);
    expect_blame(result, ncclRemoteError, victim, "killed");
    expect_prompt(since);
    crew_signal();
    crew_await(crew.team - 1);
    member_abort(m);
    batch_destroy(batch);
}

/* Rank 0 does its part and exits without a word, perhaps before the others have read its data. */
static void case_early_exit(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op)CALL(.count = 300000));
    batch_add(batch, (struct op)CALL(.kind = MESSAGE, .count = 9, .peer = 2));
    batch_add(batch, (struct op)CALL(.kind = MESSAGE, .count = 300000, .root = 1, .peer = 2));
    batch_load(batch);
    struct member *m = crew.members;
    for (int i = 0; i < batch->count; i++) {
        sleep_ms(i && m->rank ? 150 : 0);
        batch_issue(batch, i, i + 1);
        suite.backend->wait(m);
    }
    batch_check(batch);
    batch_destroy(batch);
    if (m->rank == 0)
        _exit(EXIT_SUCCESS);
    ncclResult_t state = ncclInProgress;
    MUST(ncclCommGetAsyncError(m->seats[0].comm, &state));
    EXPECT(state == ncclSuccess);
    MUST(ncclCommFinalize(m->seats[0].comm));
    team_leave();
}

/* Init sets the handle before it waits, and that is all that the watchdog has to go by. */
ncclComm_t handle_peek(void *handle)
{
    return __atomic_load_n((ncclComm_t *)handle, __ATOMIC_ACQUIRE);
}

static void *watchdog_run(void *handle)
{
    while (!handle_peek(handle))
        sleep_ms(1);
    ncclComm_t comm = handle_peek(handle);
    sleep_ms(50);
    MUST(ncclCommAbort(comm));
    return NULL;
}

pthread_t watchdog_start(ncclComm_t *handle)
{
    return thread_start(watchdog_run, handle);
}

/* Rank 1 never makes the call, and does nothing to help. */
static void case_abort_call(int count)
{
    struct batch *batch = batch_of((struct op)CALL(.count = (size_t)count));
    if (crew.index == 0) {
        struct member *m = crew.members;
        if (suite.backend->gpu)
            MUST(batch_call(batch, 0, m));
        const pthread_t watchdog = watchdog_start(&m->seats[0].comm);
        doing("waiting to be aborted");
        if (!suite.backend->gpu)
            EXPECT(batch_call(batch, 0, m) != ncclSuccess);
        suite.backend->wait(m);
        pthread_join(watchdog, NULL);
        m->seats[0].comm = NULL;
    }
    batch_destroy(batch);
}

enum {
    BY_MESSAGE = 1,
    AS_SENDER = 2,
    REGISTERED = 4,
    AT_ONCE = 8, /* a broadcast whose root sends it all before it hears from the others */
};

/*
 * Rank 0 stops in mid-transfer. Rank 1 aborts and fills its buffers anew, and only then does rank 0
 * go on. It must neither write to those buffers nor succeed with what they now hold.
 */
static void case_refill(int how)
{
    struct member *m = crew.members;
    pid_t sleeper = getpid();
    crew_share(&sleeper, sizeof(sleeper));
    const enum kind kind = how & AT_ONCE ? BROADCAST : how & BY_MESSAGE ? MESSAGE : ALL_REDUCE;
    const size_t large = suite.backend->modelled ? 300000 : 1500000;
    struct batch *batch =
        batch_of((struct op)CALL(.kind = kind, .count = how & AT_ONCE ? 65536 : large,
                                 .root = !!(how & AS_SENDER), .peer = !(how & AS_SENDER)));
    void *handle = NULL;
    if (how & REGISTERED)
        MUST(ncclCommRegister(m->seats[0].comm, m->arena.memory, m->arena.size, &handle));
    /* Peers map a registered buffer in the background. */
    sleep_ms(how & REGISTERED ? 100 : 0);
    MUST(outcome(batch, m));
    if (m->rank == 0) {
        signal_after(SIGSTOP, 500);
        while (outcome(batch, m) == ncclSuccess)
            batch_check(batch);
        crew_signal();
        member_abort(m);
    } else {
        const pthread_t watchdog = watchdog_start(&m->seats[0].comm);
        doing("waiting to be aborted");
        while (batch_call(batch, 0, m) == ncclSuccess)
            suite.backend->wait(m);
        pthread_join(watchdog, NULL);
        batch_refill(batch);
        doing("waiting for the rank that was stopped");
        while (!crew_has(1)) {
            kill(sleeper, SIGCONT);
            sleep_ms(5);
        }
        batch_check(batch);
    }
    batch_destroy(batch);
}

/* One rank of two comes, as the first rank and then as the second. */
static void case_abort_init(int blocking)
{
    for (int rank = 0; rank < 2 && crew.count; rank++) {
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = blocking;
        ncclUniqueId id;
        ncclComm_t comm = NULL;
        MUST(ncclGetUniqueId(&id));
        suite.backend->select(crew.members);
        const pthread_t watchdog = watchdog_start(&comm);
        doing("waiting in init to be aborted");
        const ncclResult_t result = ncclCommInitRankConfig(&comm, 2, id, rank, &config);
        EXPECT(result != ncclSuccess && (result == ncclInProgress) == !blocking);
        pthread_join(watchdog, NULL);
    }
}

enum {
    SAME_RANK,
    OTHER_SIZE
};

static void case_bad_roster(int how)
{
    const ncclUniqueId id = crew_unique_id();
    FOR_MEMBERS (m) {
        ncclComm_t comm = NULL;
        suite.backend->select(m);
        const int size = how == SAME_RANK ? crew.team : 2 + m->rank;
        const int rank = how == SAME_RANK && m->rank == crew.team - 1 ? m->rank - 1 : m->rank;
        doing("init as rank %d of %d", rank, size);
        RETURNS(ncclCommInitRank(&comm, size, id, rank), ncclInvalidUsage);
    }
}

bool is_reported(const char *phrase)
{
    bool reported = false;
    char *output = case_output();
    char *rest = NULL;
    for (char *line = strtok_r(output, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        reported |= strstr(line, "WARN") && strstr(line, phrase);
    free(output);
    return reported;
}

void await_report(const char *phrase)
{
    doing("waiting for a report that names %s", phrase);
    while (!is_reported(phrase))
        sleep_ms(10);
}

/* Rank 2 comes only once the others have said that they await it, and that is no error. */
static void case_stall(int extra_ms)
{
    struct batch *batch = batch_of((struct op)CALL(.count = 100));
    if (crew.index == 2) {
        await_report("rank 2");
        sleep_ms((unsigned)extra_ms);
    }
    batch_issue(batch, 0, 1);
    batch_check(batch);
    batch_destroy(batch);
}

static void case_stall_init(int)
{
    const ncclUniqueId id = crew_unique_id();
    FOR_MEMBERS (m) {
        if (m->rank == 2)
            await_report("rank 2");
        m->seats[0] = seat_among(m->rank, crew.team, false);
        suite.backend->select(m);
        MUST(ncclCommInitRank(&m->seats[0].comm, crew.team, id, m->rank));
    }
    crew_barrier();
    batch_exercise(0);
}

static void failure_add(void (*run)(int), int parameter, int ranks, unsigned traits,
                        const char *name)
{
    struct test_case test = {run, parameter, ranks, traits | NEEDS_THREADS, "", ""};
    if (run == case_stall || run == case_stall_init)
        snprintf(test.settings, sizeof(test.settings), "TUTTI_STALL_REPORT=1%s",
                 traits & FATAL ? " TUTTI_HOLD_TIMEOUT=1" : "");
    /* Processes that take turns on a GPU would offer nothing. */
    if (run == case_killed_lender)
        snprintf(test.settings, sizeof(test.settings), "TUTTI_STREAM_WAITS=0");
    case_add(test, "%s/%s", traits & FATAL ? "fatal" : "failure", name);
}

void failure_register(void)
{
    const unsigned fatal = FATAL | NEEDS_PROCESSES;
    for (int i = 0; i < LENGTH(mismatches); i++) {
        char name[48];
        snprintf(name, sizeof(name), "mismatch-%s", mismatches[i].name);
        failure_add(case_mismatch, i, mismatches[i].ranks, 0, name);
    }
    failure_add(case_skipped, 0, 3, 0, "mismatch-first-skips");
    failure_add(case_skipped, 3, 4, 0, "mismatch-last-skips");
    failure_add(case_mismatch_while_late, 0, 3, NEEDS_ONE_HOST, "mismatch-behind-late-rank");
    failure_add(case_message_size, 0, 2, 0, "message-empty");
    failure_add(case_message_size, 1001, 2, 0, "message-a-little-long");
    failure_add(case_message_size, 700000, 2, 0, "message-too-long");
    failure_add(case_same_bytes, 0, 2, 0, "same-bytes-agree");
    failure_add(case_departed, DESTROYS, 2, 0, "peer-destroyed");
    failure_add(case_departed, ABORTS, 2, 0, "peer-aborted");
    failure_add(case_departed, DESTROYS | MEANWHILE, 2, 0, "peer-destroys");
    failure_add(case_departed, ABORTS | MEANWHILE, 2, 0, "peer-aborts");
    failure_add(case_abort_call, 8, 2, 0, "abort-small-call");
    failure_add(case_abort_call, 2000000, 2, 0, "abort-large-call");
    failure_add(case_abort_init, true, 1, NO_COMM, "abort-init");
    failure_add(case_abort_init, false, 1, NO_COMM, "abort-nonblocking-init");
    failure_add(case_bad_roster, SAME_RANK, 2, NO_COMM | NEEDS_HOST, "init-same-rank");
    failure_add(case_bad_roster, SAME_RANK, 3, NO_COMM | NEEDS_HOST, "init-same-later-rank");
    failure_add(case_bad_roster, OTHER_SIZE, 2, NO_COMM | NEEDS_HOST, "init-other-size");
    failure_add(case_stall, 0, 3, 0, "stall-report");
    failure_add(case_stall_init, 0, 3, NO_COMM | NEEDS_HOST, "stall-report-init");
    failure_add(case_stall, 600, 3, fatal | NEEDS_GPU, "late-rank-is-not-timed-out");
    failure_add(case_killed, WHILE_AWAITED, 3, fatal, "killed-while-awaited");
    failure_add(case_killed, MID_TRANSFER, 3, fatal, "killed-mid-transfer");
    failure_add(case_killed, WITH_CHILD, 3, fatal, "killed-leaving-a-child");
    failure_add(case_killed, BEHIND_LATE_RANK, 3, fatal | NEEDS_ONE_HOST,
                "killed-behind-late-rank");
    failure_add(case_killed_lender, 0, 2, fatal | NEEDS_GPU | NEEDS_ONE_HOST, "killed-lender");
    failure_add(case_refill, 0, 2, fatal, "refill-allreduce");
    failure_add(case_refill, BY_MESSAGE, 2, fatal, "refill-recv");
    failure_add(case_refill, BY_MESSAGE | AS_SENDER, 2, fatal, "refill-send");
    failure_add(case_refill, AT_ONCE | AS_SENDER, 2, fatal, "refill-broadcast");
    /* A real GPU finishes its kernel when its process stops, and the test driver cannot. */
    failure_add(case_refill, REGISTERED, 2, fatal | NEEDS_HARDWARE, "refill-registered");
    failure_add(case_early_exit, 0, 3, fatal, "early-exit");
}
