/* SPDX-License-Identifier: BSD-3-Clause */
/* The supervisor: starts a world's processes, reports their cases, and ends them if they hang. */
#include "config.h"

#include "world.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct world world;

static pid_t children[MAX_RANKS];
static char trouble[200];

char *world_output(off_t from, off_t to)
{
    if (to < 0)
        to = lseek(world.output, 0, SEEK_END);
    char *text = allocate((size_t)(to - from) + 1);
    if (pread(world.output, text, (size_t)(to - from), from) < 0)
        give_up("cannot read the ranks' output: %s", strerror(errno));
    return text;
}

static void world_create(const struct test_case *const *cases, int count)
{
    world = (struct world){.cases = cases, .count = count, .layout = suite.layout};
    /* A process that a fatal case does not use would only cost a context. */
    if (case_is_fatal(cases[0]) && cases[0]->ranks && suite.layout.threads == 1 &&
        suite.layout.ranks == 1)
        world.layout.processes = cases[0]->ranks;
    world.output = memfd_create("output", 0);
    void *shared =
        mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || world.output < 0 || fcntl(world.output, F_SETFL, O_APPEND))
        give_up("cannot set up the ranks' shared state: %s", strerror(errno));
    world.board = shared;

    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&world.board->barrier, &attributes,
                         (unsigned)(world.layout.processes * world.layout.threads));
    pthread_barrierattr_destroy(&attributes);
}

static void world_start(void)
{
    trouble[0] = '\0';
    for (int process = 0; process < world.layout.processes; process++) {
        children[process] = fork();
        if (children[process] < 0)
            give_up("cannot fork: %s", strerror(errno));
        if (children[process] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            dup2(world.output, STDOUT_FILENO);
            dup2(world.output, STDERR_FILENO);
            crew_process(process);
        }
    }
}

/* Returns how many processes are left. */
static int world_reap(void)
{
    int left = 0;
    for (int process = 0; process < world.layout.processes; process++) {
        int status = 0;
        if (!children[process])
            continue;
        if (waitpid(children[process], &status, WNOHANG) != children[process]) {
            left++;
            continue;
        }
        children[process] = 0;
        if (!status || trouble[0] || world.board->doomed[process])
            continue;
        if (WIFSIGNALED(status))
            snprintf(trouble, sizeof(trouble), "process %d died: %s", process,
                     strsignal(WTERMSIG(status)));
        else
            snprintf(trouble, sizeof(trouble), "process %d exited with status %d", process,
                     WEXITSTATUS(status));
    }
    return left;
}

static void world_kill(void)
{
    for (int thread = 0; thread < world.layout.processes * world.layout.threads; thread++)
        if (world.board->doing[thread][0])
            dprintf(world.output, "thread %d was at: %s\n", thread, world.board->doing[thread]);
    for (int process = 0; process < world.layout.processes; process++)
        if (children[process])
            kill(children[process], SIGKILL);
    while (world_reap())
        sleep_ms(1);
}

static void world_report_case(int index, bool last, world_report *report)
{
    const struct verdict *verdict = &world.board->verdicts[index];
    char *output = world_output(verdict->output_start, last ? -1 : verdict[1].output_start);
    report(world.cases[index], verdict, last && trouble[0] ? trouble : NULL, output);
    free(output);
}

/* The last case waits for the processes, so that it answers for how they exit. */
static int world_watch(world_report *report)
{
    int reported = 0;
    long heartbeat = -1;
    time_t progress = 0;
    for (int left = 1; left && !trouble[0]; sleep_ms(5)) {
        left = world_reap();
        while (reported < world.board->finished && reported < world.count - 1)
            world_report_case(reported++, false, report);
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (heartbeat != world.board->heartbeat) {
            heartbeat = world.board->heartbeat;
            progress = now.tv_sec;
        } else if (now.tv_sec - progress > (time_t)suite.deadline && !trouble[0]) {
            snprintf(trouble, sizeof(trouble), "hung: no progress for %u s", suite.deadline);
        }
    }
    if (trouble[0])
        world_kill();
    else if (world.board->finished < world.count && !case_is_fatal(world.cases[0]))
        snprintf(trouble, sizeof(trouble), "the processes exited in the middle of the case");
    return reported;
}

int world_run(const struct test_case *const *cases, int count, world_report *report, char **absent)
{
    world_create(cases, count);
    world_start();
    int reported = world_watch(report);
    if (world.board->absent[0])
        *absent = strdup(world.board->absent);
    else
        world_report_case(reported++, true, report);
    munmap(world.board, sizeof(struct board));
    close(world.output);
    world.board = NULL;
    return reported;
}
