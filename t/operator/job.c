/* SPDX-License-Identifier: BSD-3-Clause */
/* One process of a job for the operator's tools to look at. It goes on after a failed call. */
#include "config.h"

#include <dirent.h>

#include "../steps.h"
#include "net/record.h"
#include "util/sync.h"

#ifdef HAVE_CUDA
#include "cuda/driver.h"
#endif

enum {
    MOST_COMMS = 8,
    MOST_COUNT = 1 << 20,
};

static ncclComm_t comms[MOST_COMMS];
static int comm_count;
static ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
static void *buffer;
static cudaStream_t streams[MOST_COMMS];

/* The file's name ends in the rank. */
static void step_signal(const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "%s.%d", name, rank);
    file_write(path, "", 0);
}

static void step_init(const char *name)
{
    char path[16];
    ncclUniqueId id;
    expect(comm_count < MOST_COMMS, "fewer communicators");
    static int made;
    snprintf(path, sizeof(path), "id.%d", made++);
    if (rank == 0) {
        expect(!ncclGetUniqueId(&id), "an id");
        file_write(path, &id, sizeof(id));
    }
    step_await(path);
    FILE *file = fopen(path, "r");
    expect(file && fread(&id, sizeof(id), 1, file) == 1 && !fclose(file), "to read an id");
    config.commName = *name ? name : NULL;
    expect(!ncclCommInitRankConfig(&comms[comm_count++], ranks, id, rank, &config), "init to work");
}

/* On every communicator, side by side. */
static void step_sum(const char *count)
{
    if (comm_count > 1)
        ncclGroupStart();
    for (int i = 0; i < comm_count; i++) {
        int *values = (int *)buffer + (size_t)i * (MOST_COUNT / MOST_COMMS);
        ncclAllReduce(values, values, (size_t)number(count), ncclInt32, ncclSum, comms[i],
                      streams[i]);
    }
    if (comm_count > 1)
        ncclGroupEnd();
}

static void step_gather(const char *count)
{
    ncclAllGather((int *)buffer + rank * number(count), buffer, (size_t)number(count), ncclInt32,
                  *comms, *streams);
}

static void step_send(const char *peer)
{
    ncclSend(buffer, 5, ncclInt32, (int)number(peer), *comms, *streams);
}

static void step_receive(const char *peer)
{
    ncclRecv(buffer, 5, ncclInt32, (int)number(peer), *comms, *streams);
}

static void step_end(const char *how)
{
    if (strcmp(how, "revoke") == 0)
        ncclCommRevoke(*comms, 0);
    else
        (*how ? ncclCommAbort : ncclCommDestroy)(comms[--comm_count]);
}

/* Makes communicators, uses them and ends them. */
static void step_churn(const char *rounds)
{
    for (long round = 0; round < number(rounds); round++) {
        step_init("churn");
        for (int i = 0; i < 20; i++)
            step_sum("3");
        step_end("");
    }
}

static void step_sleep(const char *milliseconds)
{
    const struct timespec span = tutti_timespec((uint64_t)number(milliseconds) * TUTTI_MILLISECOND);
    nanosleep(&span, NULL);
}

/* The child lives until a file is there. */
static void step_fork(const char *name)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        step_await(name);
        _Exit(EXIT_SUCCESS);
    }
    printf("child %d\n", (int)child);
}

/* Puts a few seeded bytes anywhere in each record, as a program that has gone astray might. */
static void step_scribble(const char *text)
{
    unsigned seed = (unsigned)number(text);
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    expect(maps, "/proc");
    while (fgets(line, sizeof(line), maps)) {
        unsigned char *record = (void *)(uintptr_t)strtoull(line, NULL, 16);
        for (int i = 0; i < 24 && strstr(line, TUTTI_RECORD_FILE); i++) {
            const size_t reach =
                i % 4 ? offsetof(struct tutti_record, history[1]) : sizeof(struct tutti_record);
            record[(size_t)rand_r(&seed) % reach] = (unsigned char)rand_r(&seed);
        }
    }
    fclose(maps);
}

/* The processor time of the caller, and of the threads that the library has named. */
static void cpu_measure(uint64_t *caller, uint64_t *library)
{
    DIR *threads = opendir("/proc/self/task");
    *caller = *library = 0;
    expect(threads, "/proc");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        const unsigned long thread = (unsigned long)number(entry->d_name);
        char path[64];
        char name[16] = "";
        struct timespec used;
        snprintf(path, sizeof(path), "/proc/self/task/%lu/comm", thread);
        FILE *file = thread ? fopen(path, "r") : NULL;
        if (!file)
            continue;
        const bool ours = fgets(name, sizeof(name), file) && strcmp(name, "tutti\n") == 0;
        fclose(file);
        /* This is how Linux numbers a thread's clock. */
        if (clock_gettime((clockid_t)(~thread << 3 | 6), &used))
            continue;
        const uint64_t time = (uint64_t)used.tv_sec * TUTTI_SECOND + (uint64_t)used.tv_nsec;
        *library += ours ? time : 0;
        *caller += thread == (unsigned long)getpid() ? time : 0;
    }
    closedir(threads);
}

/* With a word, prints the shares of a core that have been used since the last such step. */
static void step_cpu(const char *word)
{
    static uint64_t before[3];
    uint64_t now[3] = {tutti_now()};
    cpu_measure(&now[1], &now[2]);
    const double span = (double)(now[0] - before[0]);
    if (*word)
        printf("%s: rank %d, %.1f s, caller %.3f %%, library %.3f %%\n", word, rank,
               span / TUTTI_SECOND, 100 * (double)(now[1] - before[1]) / span,
               100 * (double)(now[2] - before[2]) / span);
    memcpy(before, now, sizeof(now));
}

#ifdef HAVE_CUDA

/* clang-format off */
#define MORE_CALLS(X) \
    X(cuCtxSetCurrent) X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphLaunch) \
    X(cuGraphInstantiateWithFlags)
/* clang-format on */

static struct {
    MORE_CALLS(TUTTI_DRIVER_MEMBER)
} more;

static CUgraphExec graph;

static void step_gpu(const char *unused)
{
    static const char *const symbols[] = {MORE_CALLS(TUTTI_DRIVER_SYMBOL) NULL};
    const char *why = unused;
    CUcontext context;
    CUdeviceptr memory;
    int count = 0;
    expect(tutti_driver_load(&why) == TUTTI_DRIVER_READY && !tutti_driver_bind(&more, symbols) &&
               !cu.cuDeviceGetCount(&count) &&
               !cu.cuDevicePrimaryCtxRetain(&context, rank % count) &&
               !more.cuCtxSetCurrent(context) && !cu.cuMemAlloc(&memory, MOST_COUNT * sizeof(int)),
           "a GPU");
    buffer = (void *)(uintptr_t)memory;
    for (int i = 0; i < MOST_COMMS; i++)
        expect(!cu.cuStreamCreate((CUstream *)&streams[i], CU_STREAM_NON_BLOCKING), "a stream");
}

static void step_capture(const char *count)
{
    CUgraph captured;
    expect(!more.cuStreamBeginCapture((CUstream)*streams, CU_STREAM_CAPTURE_MODE_GLOBAL),
           "capture");
    step_sum(count);
    expect(!more.cuStreamEndCapture((CUstream)*streams, &captured) &&
               !more.cuGraphInstantiateWithFlags(&graph, captured, 0),
           "a graph");
}

static void step_replay(const char *)
{
    expect(!more.cuGraphLaunch(graph, (CUstream)*streams), "a replay");
}

/* Holds the stream back, as the program's own work would, until a file is there. */
static void step_clog(const char *name)
{
    static const char *const symbols[] = {"cuLaunchHostFunc", NULL};
    CUresult (*launch)(CUstream, void (*)(const char *), const char *);
    expect(!tutti_driver_bind((void *)&launch, symbols) &&
               !launch((CUstream)*streams, step_await, name),
           "a host function");
}

#endif

/* The driver's own wait would spin. */
static void step_sync(const char *)
{
#ifdef HAVE_CUDA
    for (int i = 0; i < comm_count && streams[i]; i++) {
        while (cu.cuStreamQuery((CUstream)streams[i]) == CUDA_ERROR_NOT_READY)
            usleep(20000);
    }
#endif
}

static const struct step steps[] = {
    {"await", step_await},
    {"signal", step_signal},
    {"init", step_init},
    {"sum", step_sum},
    {"gather", step_gather},
    {"send", step_send},
    {"receive", step_receive},
    {"end", step_end},
    {"churn", step_churn},
    {"stop", step_stop},
    {"sleep", step_sleep},
    {"fork", step_fork},
    {"cpu", step_cpu},
    {"sync", step_sync},
    {"scribble", step_scribble},
#ifdef HAVE_CUDA
    {"gpu", step_gpu},
    {"capture", step_capture},
    {"replay", step_replay},
    {"clog", step_clog},
#endif
    {0},
};

int main(int argc, char **argv)
{
    static int values[MOST_COUNT];
    buffer = values;
    setvbuf(stdout, NULL, _IOLBF, 0);
    alarm(180);
    return steps_run(steps, argc, argv);
}
