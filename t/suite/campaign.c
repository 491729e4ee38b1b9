/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The fault campaign. Each run is a short job of random calls, in which one fault strikes one rank
 * at a random moment. No rank may hang or crash, whatever looks finished must be right, and every
 * error must name the rank that was struck.
 */
#include "config.h"

#include "../faults/saboteur.h"
#include "failure.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum fault {
    KILL,
    STOP,
    ABORT,
    MISMATCH,
    SYSCALL,
    GARBLE, /* of messages, so any result will do but a crash or an abort that hangs */
    DOWN,
    LOSS,
    FAULTS
};

static const char *const fault_names[] = {"kill",    "stop",   "abort", "mismatch",
                                          "syscall", "garble", "down",  "loss"};

enum {
    RUNS = 50, /* of each fault, for one seed and layout */
    CALLS = 8,
    IN_INIT = -1,
};

/* Shared by the ranks of a run. */
static struct news {
    atomic_long struck;   /* when, or 0 */
    atomic_bool deserted; /* a rank has left init, perhaps before any other had heard of it */
    atomic_bool relieved; /* and another has given up on it, after the report */
    atomic_bool stranded; /* a bystander has failed in init, which others may have finished */
    atomic_int ended;     /* ranks that have their outcome */
} *news;

/* All ranks draw the same, up to step. */
static struct run {
    enum fault fault;
    uint64_t draws;
    int victim;
    long delay;   /* microseconds into the step */
    long length;  /* microseconds of a fault that passes */
    bool lingers; /* ranks keep their communicators until all have an outcome */
    int step;     /* the call in which the fault strikes, or IN_INIT */

    uint64_t seed;
    int descriptors; /* after a rehearsal, if there was one */
    struct member *member;
    const struct saboteur *saboteur;
    atomic_int at; /* the step that this rank has reached */
    atomic_bool aborting;
    atomic_bool over;
} run;

static uint64_t draw(uint64_t limit)
{
    return mix(run.seed, run.draws++) % limit;
}

/* As often small as large. */
static uint64_t draw_up_to_power(int power)
{
    return 1 + draw(2ULL << draw((uint64_t)power));
}

static bool is_victim(void)
{
    return run.member->rank == run.victim;
}

/* The last call needs every rank, so nobody ends well unless all have come that far. */
static struct batch *run_plan(void)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < CALLS; i++) {
        struct op op = {.kind = i == CALLS - 1 ? ALL_REDUCE : draw(KINDS), .type = ncclInt32};
        op.count = 1 + draw_up_to_power(draw(4) ? 12 : 18);
        op.root = (int)draw(MAX_RANKS);
        op.peer = op.root + 1 + (int)draw((uint64_t)crew.team - 1);
        batch_add(batch, op);
    }
    return batch;
}

/* Makes the call of the step one on which a rank can differ, and returns how the victim does. */
static struct op mismatch_plan(struct batch *batch)
{
    static const enum kind kinds[] = {KINDS, ALL_REDUCE, REDUCE, BCAST, REDUCE, KINDS};
    struct op *op = &batch->ops[run.step];
    const uint64_t how = draw(LENGTH(kinds));
    op->kind = kinds[how] == KINDS ? draw(MESSAGE) : kinds[how];
    op->in_place = op->kind == BCAST || op->kind == REDUCE;
    op[1] = (struct op){.type = ncclInt32, .count = op->count + 1, .seed = op[1].seed};
    struct op odd = *op;
    odd.count = how == 0 ? op->count - 1 : how == 5 ? 0 : op->count;
    odd.type = how == 1 ? ncclUint32 : op->type;
    odd.op = how == 2 ? ncclMax : op->op;
    odd.root += how == 3;
    odd.kind = how == 4 ? ALL_REDUCE : op->kind;
    return odd;
}

/* TUTTI_TEST_LINK names a command that does something to the links of a host. */
static void link_change(const char *change)
{
    char command[512];
    snprintf(command, sizeof(command), "$TUTTI_TEST_LINK %s %d", change, layout_host(run.victim));
    /* NOLINTNEXTLINE(bugprone-command-processor): the command is the test's own */
    if (system(command))
        give_up("%s has failed", command);
}

static void run_strike(void)
{
    news->deserted = run.step == IN_INIT && (run.fault == KILL || run.fault == ABORT);
    if (run.fault == KILL) {
        crew_expect_death();
        signal_after(SIGKILL, run.delay);
    } else if (run.fault == STOP) {
        signal_after(SIGCONT, run.delay + run.length);
        signal_after(SIGSTOP, run.delay);
    } else if (run.fault == GARBLE) {
        run.saboteur->garble(run.seed, 1 + (unsigned)draw_up_to_power(run.step == IN_INIT ? 6 : 3));
    } else if (run.fault == DOWN || run.fault == LOSS) {
        link_change(fault_names[run.fault]);
    }
    news->struck = clock_ms() + run.delay / 1000;
}

static void run_reach(int step)
{
    doing("step %d of a run in which %s strikes rank %d at step %d", step, fault_names[run.fault],
          run.victim, run.step);
    run.at = step;
    if (step == run.step && is_victim())
        run_strike();
}

/* A rank that never came is waited for, but not in silence. Its launcher would end the job. */
static bool guard_would_abort(long start)
{
    if (run.fault == GARBLE)
        return clock_ms() > start + 500;
    if (run.fault == ABORT && is_victim())
        return news->struck && clock_ms() >= news->struck;
    return run.at == IN_INIT && news->deserted && clock_ms() > start + 1000 &&
           is_reported("has waited");
}

static void *guard_run(void *unused)
{
    const long start = clock_ms();
    const bool heals = is_victim() && (run.fault == DOWN || run.fault == LOSS);
    while (!run.over || (heals && news->struck)) {
        ncclComm_t comm = handle_peek(&run.member->seats[0].comm);
        if (heals && news->struck && (run.over || clock_ms() > news->struck + run.length / 1000)) {
            link_change("up");
            break;
        }
        if (comm && guard_would_abort(start)) {
            run.aborting = true;
            if (!is_victim())
                news->relieved = true;
            ncclCommAbort(comm);
            break;
        }
        sleep_ms(run.fault == ABORT && is_victim() ? 1 : 20);
    }
    return unused;
}

/* A stream that goes on counts as a success, as it does for a program that never asks. */
static ncclResult_t run_call(const struct batch *batch, int index)
{
    const struct member *m = run.member;
    ncclResult_t state = batch_call(batch, index, m);
    while (state == ncclSuccess && suite.backend->busy(m) && !run.aborting) {
        sleep_ms(1);
        ncclCommGetAsyncError(m->seats[0].comm, &state);
    }
    return suite.backend->gpu && run.aborting ? ncclInvalidUsage : state;
}

/* Returns how the job ends for this rank. run.at is then the number of calls that it has finished.
 */
static ncclResult_t run_job(const struct batch *batch, const ncclUniqueId *id)
{
    struct seat *seat = run.member->seats;
    suite.backend->select(run.member);
    run_reach(IN_INIT);
    ncclResult_t result = ncclCommInitRank(&seat->comm, seat->size, *id, seat->rank);
    if (result != ncclSuccess)
        news->deserted = true;
    if (result != ncclSuccess && !is_victim())
        news->stranded = true;
    for (int i = 0; result == ncclSuccess && i <= CALLS; i++) {
        run_reach(i);
        result = i < CALLS ? run_call(batch, i) : ncclSuccess;
    }
    return result;
}

/* The id's maker stays a while after a failure, to tell late ranks of it. */
static void run_expect_no_leak(void)
{
    doing("waiting for its descriptors to be closed");
    while (run.descriptors && crew.index != 0 && folder_count("/proc/self/fd") > run.descriptors)
        sleep_ms(5);
#ifdef __SANITIZE_ADDRESS__
    EXPECT(suite.backend->gpu || !__lsan_do_recoverable_leak_check());
#endif
}

/* A rehearsal shows how often the library uses each call, so that any of those uses can fail. */
static void sabotage_call(const struct batch *batch, int number)
{
    const struct saboteur *saboteur = run.saboteur;
    team_join(0, NULL);
    batch_issue(batch, 0, CALLS);
    batch_check(batch);
    crew_barrier();
    MUST(ncclCommDestroy(run.member->seats[0].comm));
    run.member->seats[0].comm = NULL;
    run.descriptors = folder_count("/proc/self/fd");
    if (!is_victim())
        return;
    int call = (int)((suite.seed * RUNS + (uint64_t)number) % (uint64_t)saboteur->calls);
    while (!saboteur->uses(call))
        call = (int)draw((uint64_t)saboteur->calls);
    const long passes = (long)(mix(run.seed, UINT32_MAX) % (uint64_t)saboteur->uses(call));
    const long length = run.length % 4 ? 0 : run.length / 1000;
    dprintf(STDOUT_FILENO, "use %ld of %s fails on rank %d, for %ld ms\n", passes + 1,
            saboteur->name(call), run.victim, length);
    saboteur->arm(call, passes, length);
}

static void run_judge(ncclResult_t result)
{
    char phrase[32];
    snprintf(phrase, sizeof(phrase), "rank %d", run.victim);
    const char *error = ncclGetLastError(NULL);
    if (run.fault == STOP || run.fault == DOWN || run.fault == LOSS)
        result_expect(result, ncclSuccess, "", "the job");
    else if (run.fault == MISMATCH)
        expect_blame(result, ncclInvalidUsage, run.victim, "disagree");
    else if (result == ncclSuccess || run.fault == GARBLE || news->relieved || is_victim() ||
             (run.at != IN_INIT && news->stranded))
        return;
    else if (run.at == IN_INIT || run.fault == SYSCALL)
        EXPECT(strstr(error, phrase) || strstr(error, "commId"));
    else
        expect_blame(result, ncclRemoteError, run.victim, "");
    if (result != ncclSuccess && run.step != IN_INIT && run.fault != SYSCALL && news->struck)
        expect_prompt(news->struck);
}

/* An aborted rank's buffers are its own again, whatever its peers still do. */
static void run_check(struct batch *batch, int finished)
{
    batch->count = finished;
    if (finished > 0 && run.fault != GARBLE)
        batch_check(batch);
    batch->count = CALLS;
    if (run.fault != ABORT || !is_victim())
        return;
    batch_refill(batch);
    while (news->ended < crew.team)
        sleep_ms(2);
    batch_check(batch);
}

static void run_end(ncclResult_t result)
{
    const int survivors = crew.team - (run.fault == KILL);
    ncclComm_t comm = run.member->seats[0].comm;
    doing("waiting for the others to end");
    for (news->ended++; run.lingers && run.at != IN_INIT && !run.aborting && run.fault != GARBLE &&
                        news->ended < survivors;)
        sleep_ms(2);
    doing("ending its communicator");
    if (comm && !run.aborting && run.at != IN_INIT)
        (void)(result == ncclSuccess ? ncclCommDestroy(comm) : ncclCommAbort(comm));
}

static bool run_prepare(int parameter)
{
    run = (struct run){.fault = parameter / RUNS, .seed = crew.seed, .member = crew.members};
    run.victim = (int)draw((uint64_t)crew.team);
    run.delay = (long)draw_up_to_power(12);
    run.length = 20000 + (long)draw(run.fault == STOP || run.fault == SYSCALL ? 300000 : 1500000);
    run.lingers = draw(2);
    run.step = run.fault == MISMATCH ? (int)draw(CALLS - 1) : (int)draw(CALLS + 1) + IN_INIT;
    if (run.fault == GARBLE && draw(3) == 0)
        run.step = IN_INIT;
    run.saboteur = dlsym(RTLD_DEFAULT, SABOTEUR_SYMBOL);
    run.member->seats[0] = seat_among(run.member->rank, crew.team, false);
    if (crew.index == 0)
        *news = (struct news){0};
    const char *lack = NULL;
    if (!run.saboteur && (run.fault == SYSCALL || run.fault == GARBLE))
        lack = "saboteur.so is not in LD_PRELOAD";
    if (!getenv("TUTTI_TEST_LINK") && (run.fault == DOWN || run.fault == LOSS))
        lack = "TUTTI_TEST_LINK names no command";
    if (lack)
        skip("%s", lack);
    return !lack;
}

/* The others hear of a failure to make the id as they would in a real job: not at all. */
static bool run_share_id(ncclUniqueId *id)
{
    const bool failed = crew.index == 0 && ncclGetUniqueId(id) != ncclSuccess;
    EXPECT(!failed || (run.fault == SYSCALL && is_victim()));
    crew_share(id, sizeof(*id));
    return !crew_any(failed);
}

static void case_run(int parameter)
{
    ncclUniqueId id = {0};
    if (!crew.count)
        give_up("a run needs a rank on every process: see -r");
    if (!run_prepare(parameter))
        return;
    struct batch *batch = run_plan();
    const struct op odd = run.fault == MISMATCH ? mismatch_plan(batch) : batch->ops[0];
    batch_load(batch);
    if (run.fault == SYSCALL) {
        sabotage_call(batch, parameter % RUNS);
        batch_load(batch);
    }
    const bool differs = run.fault == MISMATCH && is_victim();
    if (differs)
        batch->ops[run.step] = odd;
    if (!run_share_id(&id))
        return;
    run.at = IN_INIT;
    const pthread_t guard = thread_start(guard_run, NULL);
    if (mix(run.seed, INT32_MAX) % 4 == 0)
        interruptions_start();
    const ncclResult_t result = run_job(batch, &id);
    interruptions_stop();
    while (run.fault == KILL && is_victim() && news->struck)
        pause();
    run_judge(result);
    run.over = true;
    pthread_join(guard, NULL);
    run_end(result);
    if (is_victim() && run.saboteur && (run.fault == SYSCALL || run.fault == GARBLE))
        dprintf(STDOUT_FILENO, "the saboteur struck %ld times\n", run.saboteur->strikes());
    run_check(batch, differs && run.at > run.step ? run.step : run.at);
    run_expect_no_leak();
    batch_destroy(batch);
}

void campaign_register(void)
{
    news = mmap(NULL, sizeof(*news), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (news == MAP_FAILED)
        give_up("cannot map memory: %s", strerror(errno));
    for (int i = 0; i < FAULTS * RUNS; i++)
        case_add((struct test_case){.run = case_run,
                                    .parameter = i,
                                    .traits = ON_REQUEST | FATAL | NO_COMM | NEEDS_PROCESSES,
                                    .settings = "TUTTI_STALL_REPORT=1"},
                 "campaign/%s-%02d", fault_names[i / RUNS], i % RUNS);
}
