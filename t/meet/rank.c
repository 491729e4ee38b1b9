/* SPDX-License-Identifier: BSD-3-Clause */
/* One process of a job that meets. It exits with the first result that is not ncclSuccess. */
#include "config.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/wait.h>

#include "../steps.h"

enum {
    MOST_IDS = 8
};

static ncclUniqueId ids[MOST_IDS];
static int id_count;
static ncclComm_t comm;
static int holdings_at_start;

static void must(ncclResult_t result)
{
    if (result != ncclSuccess)
        exit((int)result);
}

static void step_signal(const char *name)
{
    file_write(name, "", 0);
}

static void step_make(const char *name)
{
    ncclUniqueId id;
    must(ncclGetUniqueId(&id));
    file_write(name, &id, sizeof(id));
}

/* Without a name it makes the id for itself, as every process does with NCCL_COMM_ID. */
static void step_take(const char *name)
{
    expect(id_count < MOST_IDS, "fewer ids");
    ncclUniqueId *id = &ids[id_count++];
    if (!*name) {
        must(ncclGetUniqueId(id));
        return;
    }
    step_await(name);
    FILE *file = fopen(name, "r");
    expect(file && fread(id, sizeof(*id), 1, file) == 1 && !fclose(file), "to read an id");
}

static void step_init(const char *)
{
    must(id_count > 1 ? ncclCommInitRankScalable(&comm, ranks, rank, id_count, ids, NULL)
                      : ncclCommInitRank(&comm, ranks, *ids, rank));
    id_count = 0;
}

/* Starts a nonblocking init, and aborts it once a file is there. */
static void step_abandon(const char *name)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    expect(ncclCommInitRankConfig(&comm, ranks, *ids, rank, &config) == ncclInProgress,
           "init to be in progress");
    step_await(name);
    must(ncclCommAbort(comm));
}

static void step_sum(const char *)
{
    int values[] = {1, rank, rank * rank};
    must(ncclAllReduce(values, values, 3, ncclInt32, ncclSum, comm, NULL));
    expect(values[0] == ranks && values[1] == ranks * (ranks - 1) / 2 &&
               values[2] == ranks * (ranks - 1) * (2 * ranks - 1) / 6,
           "the right sums");
}

static void step_destroy(const char *)
{
    must(ncclCommDestroy(comm));
}

/* Goes on in a child, in reverse order: of runs of N ranks, or with -N of every Nth rank. */
static void step_split(const char *text)
{
    const int n = (int)number(text);
    const int color = n > 0 ? rank / n : rank % -n;
    int size = 0;
    int place = 0;
    for (int other = 0; other < ranks; other++) {
        const int same = color == (n > 0 ? other / n : other % -n);
        size += same;
        place += same && other > rank;
    }
    ncclComm_t child = NULL;
    must(ncclCommSplit(comm, color, -rank, &child, NULL));
    must(ncclCommDestroy(comm));
    comm = child;
    must(ncclCommCount(comm, &ranks));
    must(ncclCommUserRank(comm, &rank));
    expect(ranks == size && rank == place, "another place in the child");
}

static int process_holdings(void)
{
    int count = 0;
    for (int i = 0; i < 2; i++) {
        DIR *folder = opendir(i ? "/proc/self/fd" : "/proc/self/task");
        expect(folder != NULL, "/proc");
        while (readdir(folder))
            count++;
        closedir(folder);
    }
    return count;
}

static void *thread_return(void *argument)
{
    return argument;
}

/* A sanitizer starts a thread of its own along with the program's first. */
static void holdings_note(void)
{
    pthread_t thread;
    expect(!pthread_create(&thread, NULL, thread_return, NULL) && !pthread_join(thread, NULL),
           "a thread");
    usleep(2000);
    holdings_at_start = process_holdings();
}

/* Waits until the library holds no thread and no descriptor. */
static void step_idle(const char *)
{
    while (process_holdings() > holdings_at_start)
        usleep(2000);
}

/* The child takes the remaining steps, as the given rank, while its parent waits for it. */
static void step_fork(const char *text)
{
    int status = 0;
    const pid_t child = fork();
    if (child == 0) {
        rank = (int)number(text);
        return;
    }
    expect(waitpid(child, &status, 0) == child && WIFEXITED(status), "the child to exit");
    exit(WEXITSTATUS(status));
}

static const struct step steps[] = {
    {"await", step_await},
    {"signal", step_signal},
    {"make", step_make},
    {"take", step_take},
    {"init", step_init},
    {"abandon", step_abandon},
    {"sum", step_sum},
    {"destroy", step_destroy},
    {"split", step_split},
    {"idle", step_idle},
    {"fork", step_fork},
    {"stop", step_stop},
    {0},
};

int main(int argc, char **argv)
{
    holdings_note();
    alarm(120);
    return steps_run(steps, argc, argv);
}
