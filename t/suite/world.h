/* SPDX-License-Identifier: BSD-3-Clause */
/* A world is one set of processes that runs cases in turn, watched by a supervisor. */
#ifndef TUTTI_T_WORLD_H
#define TUTTI_T_WORLD_H

#include "suite.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

enum {
    MAX_CASES = 1024
};

struct verdict {
    atomic_int failures;
    atomic_int signals;
    atomic_flag skipping;
    char skipped[200];
    off_t output_start;
};

/* Shared by the supervisor and all ranks. */
struct board {
    pthread_barrier_t barrier;
    atomic_long heartbeat;
    atomic_int finished; /* cases; so also the index of the running one */
    atomic_long votes[2];
    atomic_bool doomed[MAX_RANKS]; /* by process */
    char doing[MAX_RANKS][200];    /* by thread */
    char absent[512];              /* why the back end cannot run here */
    unsigned char mail[256];
    struct verdict verdicts[MAX_CASES + 1];
};

struct world {
    const struct test_case *const *cases;
    int count;
    struct layout layout;
    int output; /* a file that takes every rank's stdout and stderr */
    struct board *board;
};

extern struct world world;

/* Called for each case as it ends. trouble is NULL unless the ranks crashed or hung. */
typedef void world_report(const struct test_case *test, const struct verdict *verdict,
                          const char *trouble, const char *output);

/* Runs cases until one breaks the world. Returns how many it reported; 0 with *absent set. */
int world_run(const struct test_case *const *cases, int count, world_report *report, char **absent);

/* Reads the world's output between two offsets; -1 is its end. The caller frees the text. */
char *world_output(off_t from, off_t to);

/* Puts this process on its host, with its back end. */
void layout_enter(int process);

/* The life of one of the world's processes. */
[[noreturn]] void crew_process(int process);

static inline bool case_is_fatal(const struct test_case *test)
{
    return test->traits & (FATAL | NO_BACKEND);
}

static inline bool case_is_isolated(const struct test_case *test)
{
    return case_is_fatal(test) || (test->traits & ISOLATED);
}

static inline int case_team(const struct test_case *test)
{
    const int size = layout_size(suite.layout);
    const int usual = size < suite.team ? size : suite.team;
    return test->ranks ? test->ranks : usual;
}

#endif
