/* SPDX-License-Identifier: BSD-3-Clause */
/* A set of child processes that start together, are watched together and never outlive us. */
#ifndef TUTTI_CMD_CREW_H
#define TUTTI_CMD_CREW_H

#include <signal.h>
#include <sys/types.h>

struct crew {
    pid_t *members; /* each leads a process group, and keeps its id until crew_close() */
    bool *ended;
    int size;
    int running;
    sigset_t watched;
    sigset_t original;
};

struct crew_event {
    enum {
        CREW_QUIET,
        CREW_SIGNALLED, /* we received a signal */
        CREW_ENDED,     /* a member did */
    } kind;
    int signal; /* that we received, or that killed the member */
    int member;
    int status; /* as a shell gives it */
};

/* signals, which ends with 0, lists those that crew_wait() is to report. */
void crew_open(struct crew *crew, int size, const int *signals);
/* Returns true in the new member. */
bool crew_fork(struct crew *crew, int member);
struct crew_event crew_wait(struct crew *crew, int seconds);
/* Reaches the members' descendants too. */
void crew_signal(const struct crew *crew, int signal);
/* Kills the members that still run. */
void crew_close(struct crew *crew);

/* "exited with status 3", or "was killed by signal 9 (Killed)". The caller frees it. */
char *crew_describe_end(const struct crew_event *event);

#endif
