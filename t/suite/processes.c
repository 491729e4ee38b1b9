/* SPDX-License-Identifier: BSD-3-Clause */
/* The library as a guest in a busy process: forks, other communicators, limits and idleness. */
#include "config.h"

#include "failure.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static atomic_bool forking;

/* Keeps the library's locks busy, so that a fork finds them held. */
static void *busybody_run(void *comm)
{
    while (forking) {
        ncclResult_t state;
        ncclCommGetAsyncError(comm, &state);
        ncclGetLastError(NULL);
    }
    return NULL;
}

/* As a data loader's exit handlers do, it uses what it has inherited. Then it makes its own. */
static void child_live(const struct batch *batch, const struct member *m)
{
    ncclComm_t own = NULL;
    int value = 7;
    alarm(suite.deadline);
    REFUSED(batch_call(batch, 0, m), ncclInvalidArgument, "fork");
    REFUSED(ncclCommAbort(m->seats[0].comm), ncclInvalidArgument, "fork");
    REFUSED(ncclCommDestroy(m->seats[0].comm), ncclInvalidArgument, "fork");
    setenv("TUTTI_DEVICE", "host", 1);
    MUST(ncclCommInitAll(&own, 1, NULL));
    MUST(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, own, NULL));
    MUST(ncclCommDestroy(own));
    _exit(value != 7);
}

static void case_fork(int)
{
    struct batch *batch = batch_of((struct op)CALL(.count = 100000));
    FOR_MEMBERS (m) {
        forking = true;
        const pthread_t busybody = thread_start(busybody_run, m->seats[0].comm);
        for (int i = 0; i < 4; i++) {
            int status = 0;
            MUST(batch_call(batch, 0, m));
            const pid_t child = fork();
            if (child == 0)
                child_live(batch, m);
            EXPECT(waitpid(child, &status, 0) == child && status == 0);
        }
        forking = false;
        pthread_join(busybody, NULL);
    }
    batch_check(batch);
    batch_destroy(batch);
    batch_exercise(0);
}

/* The ranks issue two communicators' calls in opposite orders, on a stream for each. */
static void case_opposite_orders(int)
{
    team_join(1, NULL);
    struct batch *batch = batch_create();
    for (int i = 0; i < 2 * SEATS; i++)
        batch_add(batch, (struct op)CALL(.count = i < SEATS ? 10 : 300000, .seat = i % SEATS,
                                         .stream = i % SEATS));
    batch_load(batch);
    for (int i = 0; i < batch->count; i++)
        batch_issue(batch, i ^ crew.index % 2, (i ^ crew.index % 2) + 1);
    batch_check(batch);
    batch_destroy(batch);
}

static void *breaker_run(void *comm)
{
    await_report("count 10");
    await_report("count 11");
    MUST(ncclCommAbort(comm));
    return NULL;
}

/* A host rank's call blocks, so the same is a cycle. Each rank says where it is stuck. */
static void case_cycle(int)
{
    team_join(1, NULL);
    struct batch *batch = batch_create();
    for (int i = 0; i < SEATS; i++)
        batch_add(batch, (struct op)CALL(.count = 10 + (size_t)i, .seat = i));
    batch_load(batch);
    const pthread_t breaker = thread_start(breaker_run, crew.members->seats[crew.index].comm);
    EXPECT(batch_call(batch, crew.index, crew.members) != ncclSuccess);
    pthread_join(breaker, NULL);
    batch_destroy(batch);
}

/* Nanoseconds on a processor, of the threads that the library has started. */
static long long library_time(void)
{
    long long sum = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        char path[300];
        char text[64] = "";
        snprintf(path, sizeof(path), "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        const bool ours = file && fgets(text, sizeof(text), file) && strcmp(text, "tutti\n") == 0;
        struct timespec used;
        /* This is how Linux numbers the clock of a thread. */
        if (ours && !clock_gettime((clockid_t)(~strtoul(task->d_name, NULL, 10) << 3 | 6), &used))
            sum += used.tv_sec * 1000000000LL + used.tv_nsec;
        if (file)
            fclose(file);
    }
    if (tasks)
        closedir(tasks);
    return sum;
}

/* The caller's own time counts too, since a host rank waits in it. */
static long long rank_time(void)
{
    struct timespec own;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
    return own.tv_sec * 1000000000LL + own.tv_nsec + library_time();
}

enum {
    IDLE,
    WAITING
};

/* A short wait has the spinning at its start to pay for, so only the full one must stay at 1%. */
static void case_rest(int how)
{
    enum {
        COMMS = 8
    };
    const unsigned length = is_full() ? 30000 : 1000;
    ncclComm_t comms[COMMS];
    struct member *m = crew.members;
    struct batch *batch = batch_of((struct op)CALL(.count = 1000));
    for (int i = 0; i < COMMS; i++) {
        if (i)
            team_join(0, NULL);
        comms[i] = m->seats[0].comm;
        MUST(outcome(batch, m));
    }
    EXPECT(library_time() > 0 || !(suite.backend->gpu || seat_spans_hosts(m->seats)));
    crew_barrier();
    const long long before = rank_time();
    if (how == WAITING && m->rank == 0)
        MUST(batch_call(batch, 0, m));
    if (how == IDLE || m->rank || suite.backend->gpu)
        sleep_ms(length);
    const double share = (double)(rank_time() - before) / 1e4 / length;
    dprintf(STDOUT_FILENO, "rank %d used %.2f%% of a processor for %u ms\n", m->rank, share,
            length);
    EXPECT(share < (is_full() ? 1 : 10));
    if (how == WAITING && m->rank)
        MUST(batch_call(batch, 0, m));
    batch_check(batch);
    batch_destroy(batch);
    crew_barrier();
    for (int i = 0; i < COMMS; i++)
        MUST(ncclCommDestroy(comms[i]));
}

/* Even the hard limit is low, so the library cannot raise it. */
static void case_few_descriptors(int)
{
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}))
        give_up("cannot limit the descriptors: %s", strerror(errno));
    const int comms = is_full() || crew.team <= USUAL_RANKS ? 50 : 2;
    for (int i = 0; i < comms; i++) {
        struct batch *batch = batch_create();
        team_join(0, NULL);
        batch_add(batch, (struct op){.kind = ALL_TO_ALL, .count = 16});
        batch_finish(batch);
    }
}

static void case_no_descriptors(int)
{
    const ncclUniqueId id = crew_unique_id();
    struct member *m = crew.members;
    const rlim_t limit = (rlim_t)dup(STDIN_FILENO);
    if (m->rank == 1) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit});
        REFUSED(ncclCommInitRank(&m->seats[0].comm, 2, id, 1), ncclSystemError,
                "descriptors ulimit");
    }
    crew_barrier();
}

/* The slices have too few multiprocessors to be shared, so taking them for one GPU would show. */
static void case_slices(int)
{
    team_expect_path(0, "host memory");
    batch_exercise(0);
}

static void case_foreign_id(int)
{
    ncclUniqueId id = crew_unique_id();
    ncclComm_t comm = NULL;
    id.internal[strlen("tutti")]++;
    REFUSED(ncclCommInitRank(&comm, 2, id, 0), ncclInvalidUsage, "wire version");
    /* NVIDIA's starts with a random number, and goes on with a socket's address. */
    id = (ncclUniqueId){"\x31\xc5\x9e\x07\x52\x6b\x18\xa4\x02\x00\x9c\x41\x7f\x00\x00\x01"};
    REFUSED(ncclCommInitRank(&comm, 2, id, 0), ncclInvalidArgument, "NVIDIA");
}

static void case_settings_differ(int)
{
    const ncclUniqueId id = crew_unique_id();
    setenv("TUTTI_PROTOCOL", crew.index ? "staged" : "auto", 1);
    suite.backend->select(crew.members);
    REFUSED(ncclCommInitRank(&crew.members->seats[0].comm, 2, id, crew.index), ncclInvalidUsage,
            "TUTTI_PROTOCOL differs");
}

/* Each is failed at its first use, and at its third. Launches go on after init. */
static const char *const driver_calls[] = {
    "cuMemAlloc",        "cuMemHostAlloc",      "cuMemHostRegister", "cuMemCreate",
    "cuMemMap",          "cuMemAddressReserve", "cuStreamCreate",    "cuEventCreate",
    "cuLibraryLoadData", "cuLaunchKernelEx"};

/* Returns once a call has failed, or all have been made. */
static ncclResult_t calls_try(ncclComm_t comm)
{
    void *buffer = NULL;
    ncclResult_t result = ncclMemAlloc(&buffer, 64);
    for (int i = 0; i < 4 && result == ncclSuccess; i++)
        result = ncclAllReduce(buffer, buffer, 16, ncclInt32, ncclSum, comm, NULL);
    return result == ncclSuccess ? ncclCommFinalize(comm) : result;
}

/* Rank 1's driver refuses a call. Either all do without it, or all name that rank and that call. */
static void case_driver_fails(int number)
{
    char setting[64];
    ncclComm_t comm = NULL;
    const char *call = driver_calls[number / 2];
    snprintf(setting, sizeof(setting), "%s:%d:2", call, number % 2 ? 3 : 1);
    if (crew.index == 1)
        setenv("FAKE_CUDA_FAIL", setting, 1);
    ncclResult_t result = ncclCommInitRank(&comm, crew.team, crew_unique_id(), crew.index);
    if (result == ncclSuccess && strstr(call, "Launch"))
        result = calls_try(comm);
    const char *error = ncclGetLastError(NULL);
    if (result != ncclSuccess && !(strstr(error, call) && strstr(error, "memory") &&
                                   (crew.index == 1 || strstr(error, "rank 1"))))
        fail("the message \"%s\" lacks the rank, %s or its result", error, call);
    long long (*counter)(const char *) =
        (typeof(counter))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "fakeCudaCounter");
    if (crew.index == 1 && !counter("injected"))
        skip("the library does not use %s that often here", call);
    EXPECT(crew_any(result == ncclSuccess) == (result == ncclSuccess));
    MUST(ncclCommAbort(comm));
}

/* Returns as the first process of the new namespaces, or says why there are none. */
static const char *container_enter(int spaces)
{
    char map[64];
    snprintf(map, sizeof(map), "0 %d 1", (int)geteuid());
    const int user = geteuid() ? CLONE_NEWUSER : 0;
    if (unshare(spaces | user))
        return strerror(errno);
    FILE *file = user ? fopen("/proc/self/uid_map", "w") : NULL;
    if (user && !(file && fputs(map, file) >= 0 && fclose(file) == 0))
        return strerror(errno);
    int status = 0;
    const pid_t child = fork();
    if (child != 0)
        _exit(waitpid(child, &status, 0) != child || status != 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (spaces & CLONE_NEWNS && (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
                                 mount("none", "/dev/shm", "tmpfs", 0, "size=1m")))
        return strerror(errno);
    return NULL;
}

/* What has no name cannot be left behind, nor be opened by another user. */
static void expect_nameless_memory(void)
{
    char line[512];
    int shared = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof(line), maps)) {
        shared += strstr(line, "/memfd:tutti") != NULL;
        if (strstr(line, " /dev/shm/") || strstr(line, " /SYSV"))
            fail("this mapping has a name: %s", line);
    }
    if (maps)
        fclose(maps);
    EXPECT(shared > 0 || seat_spans_hosts(crew.members->seats));
}

/* Each rank has namespaces of its own. In new PID namespaces, all are process 1. */
static void case_container(int spaces)
{
    struct member *m = crew.members;
    const char *obstacle = container_enter(spaces);
    if (crew_any(obstacle)) {
        skip("cannot make namespaces: %s", obstacle ? obstacle : "another rank has failed to");
        return;
    }
    EXPECT((getpid() == 1) == !!(spaces & CLONE_NEWPID));
    if (suite.backend->start())
        give_up("the back end does not start in the namespaces");
    suite.backend->open(m);
    team_join(0, NULL);
    team_expect_path(0, "peer access");
    batch_exercise(0);
    expect_nameless_memory();
    struct batch *batch = batch_of((struct op)CALL(.count = 8));
    if (m->rank == 1)
        _exit(EXIT_SUCCESS);
    expect_blame(outcome(batch, m), ncclRemoteError, 1, "exited");
    member_abort(m);
    batch_destroy(batch);
}

static void processes_add(struct test_case test, unsigned traits, const char *name)
{
    test.traits = traits | NEEDS_PROCESSES;
    case_add(test, "process/%s", name);
}

/* ThreadSanitizer allows the child of a process with threads nothing but exec. */
static void processes_register_forks(void)
{
#ifdef __SANITIZE_THREAD__
    return;
#endif
    processes_add((struct test_case){case_fork, .ranks = 2}, FATAL, "fork");
    static const struct {
        const char *name;
        int spaces;
    } containers[] = {{"container-mount", CLONE_NEWNS},
                      {"container-ipc", CLONE_NEWIPC},
                      {"container-pid", CLONE_NEWPID},
                      {"container-all", CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWUTS}};
    for (int i = 0; i < LENGTH(containers); i++)
        processes_add((struct test_case){case_container, containers[i].spaces, .ranks = 3},
                      NO_BACKEND | ON_REQUEST, containers[i].name);
}

void processes_register(void)
{
    const unsigned own = FATAL | NO_COMM;
    processes_register_forks();
    processes_add((struct test_case){case_cycle, .ranks = 2, .settings = "TUTTI_STALL_REPORT=1"},
                  FATAL | NEEDS_HOST, "cycle-is-reported");
    processes_add((struct test_case){case_opposite_orders, .ranks = 2,
                                     .settings = "CUDA_DEVICE_MAX_CONNECTIONS=4"},
                  ISOLATED | NEEDS_GPU, "opposite-orders");
    processes_add((struct test_case){case_rest, IDLE, .ranks = 2}, FATAL | ON_REQUEST, "rest-idle");
    processes_add((struct test_case){case_rest, WAITING, .ranks = 2}, FATAL | ON_REQUEST,
                  "rest-waiting");
    processes_add((struct test_case){.run = case_few_descriptors}, own | NEEDS_HOST | ON_REQUEST,
                  "few-descriptors");
    processes_add((struct test_case){case_no_descriptors, .ranks = 2}, own | NEEDS_HOST,
                  "no-descriptors");
    for (int i = 0; i < 2 * LENGTH(driver_calls); i++)
        case_add(
            (struct test_case){case_driver_fails, i, 3,
                               NO_BACKEND | NEEDS_MODEL | NEEDS_GPU | NEEDS_PROCESSES | ON_REQUEST,
                               "", ""},
            "driver/%s-%d", driver_calls[i / 2], i % 2 ? 3 : 1);
    processes_add((struct test_case){case_slices, .ranks = 2,
                                     .settings = "FAKE_CUDA_SLICES=2 FAKE_CUDA_SMS=1 "
                                                 "FAKE_CUDA_PEER=denied CUDA_VISIBLE_DEVICES=%p"},
                  ISOLATED | NEEDS_MODEL | NEEDS_GPU | NEEDS_ONE_HOST, "mig-slices");
    processes_add((struct test_case){case_foreign_id, .ranks = 1}, own | NEEDS_HOST, "foreign-id");
    processes_add((struct test_case){case_settings_differ, .ranks = 2}, own, "settings-differ");
}
