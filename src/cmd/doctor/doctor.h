/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks of tutti doctor. Each runs in a process of its own, which may crash or hang. */
#ifndef TUTTI_CMD_DOCTOR_DOCTOR_H
#define TUTTI_CMD_DOCTOR_DOCTOR_H

#include "cmd/command.h"

enum doctor_grade {
    DOCTOR_OK,
    DOCTOR_NOTE,
    DOCTOR_WARNING, /* jobs run, but slowly or not all of them */
    DOCTOR_PROBLEM,
    DOCTOR_STEP, /* no finding: what the check is about to do */
};

struct doctor_finding {
    enum doctor_grade grade;
    char text[1024];
    char remedy[512];
};

struct doctor_options {
    const char *program; /* or NULL */
    const char *python;  /* or NULL */
    int gpus;            /* that there must be; negative for any number */
    int timeout;
};

typedef void (*doctor_check_fn)(const struct doctor_options *options);
typedef void (*doctor_finding_fn)(void *context, const struct doctor_finding *finding);

/* ward.c: runs a check, and passes on its findings. An early end is one of them. */
void doctor_examine(doctor_check_fn check, const struct doctor_options *options,
                    doctor_finding_fn take, void *context);

/* ward.c, for the checks. Each step has the whole timeout. */
void doctor_say(enum doctor_grade grade, const char *remedy, const char *format, ...)
    COMMAND_PRINTF(3, 4);
#define doctor_ok(...) doctor_say(DOCTOR_OK, "", __VA_ARGS__)
#define doctor_note(...) doctor_say(DOCTOR_NOTE, "", __VA_ARGS__)
#define doctor_step(...) doctor_say(DOCTOR_STEP, "", __VA_ARGS__)

/* What the check has written to stdout and stderr since it last asked. It lasts until the next. */
char *doctor_overhear(void);

/* The first line of a small file, or nothing. */
enum {
    DOCTOR_LINE = 128
};
const char *doctor_read(char line[DOCTOR_LINE], const char *format, ...) COMMAND_PRINTF(2, 3);

/* Two ranks in this process, which all-reduce and check the result. */
struct doctor_trial {
    void *contexts[2]; /* NULL for host ranks */
    void *streams[2];
    bool apart; /* as if on two hosts */

    char path[64];
    char error[768];   /* empty if it has worked */
    char warning[768]; /* the library's first */
    char addresses[384];
};

/* trial.c: says whether it has worked. */
bool doctor_try(struct doctor_trial *trial);

/* gpu.c: makes a context current, unless it is NULL. */
void doctor_enter(void *context);

/* rdma.c */
bool doctor_has_rdma(void);

void doctor_check_library(const struct doctor_options *options);
void doctor_check_gpus(const struct doctor_options *options);
void doctor_check_rdma(const struct doctor_options *options);
void doctor_check_network(const struct doctor_options *options);
void doctor_check_limits(const struct doctor_options *options);
void doctor_check_loader(const struct doctor_options *options);

#endif
