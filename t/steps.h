/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For a program that is one process of a job, and takes the steps on its command line in order.
 * Ids and signals are files in the current folder.
 *
 * usage: PROGRAM RANK RANKS STEP...
 *
 * A step is NAME or NAME=ARGUMENT. After RANK: it is for that rank, and after ^RANK: for others.
 */
#ifndef TUTTI_T_STEPS_H
#define TUTTI_T_STEPS_H

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

enum {
    BROKEN = 99 /* an exit status that is no ncclResult_t */
};

struct step {
    const char *name; /* NULL ends a table */
    void (*run)(const char *argument);
};

static int rank;
static int ranks;

static inline void expect(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "rank %d: expected %s\n", rank, what);
    exit(BROKEN);
}

static inline long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static inline void file_write(const char *name, const void *data, size_t size)
{
    char draft[64];
    snprintf(draft, sizeof(draft), "draft.%d", (int)getpid());
    FILE *file = fopen(draft, "w");
    expect(file && fwrite(data, 1, size, file) == size && !fclose(file) && !rename(draft, name),
           "to write a file");
}

/* A long wait must cost next to nothing, as some tests measure the process's idleness. */
static inline void step_await(const char *name)
{
    for (unsigned nap = 2000; access(name, F_OK); nap += nap < 20000 ? 500 : 0)
        usleep(nap + 200 * (unsigned)ranks);
}

static inline void step_stop(const char *)
{
    raise(SIGSTOP);
}

static inline void step_run(const struct step *step, char *word)
{
    const bool inverts = *word == '^';
    const size_t digits = strspn(word + inverts, "0123456789");
    if (digits && (number(word + inverts) == rank) == inverts)
        return;
    char *argument = word + (digits ? inverts + digits + 1 : 0);
    const char *name = strsep(&argument, "=");
    while (strcmp(step->name, name) != 0)
        expect((++step)->name, "a known step");
    step->run(argument ? argument : "");
}

static inline int steps_run(const struct step *steps, int argc, char **argv)
{
    expect(argc > 2, "RANK RANKS STEP...");
    expect(tuttiGetVersion() != NULL, "Tutti");
    rank = (int)number(argv[1]);
    ranks = (int)number(argv[2]);
    for (int i = 3; i < argc; i++)
        step_run(steps, argv[i]);
    return EXIT_SUCCESS;
}

#endif
