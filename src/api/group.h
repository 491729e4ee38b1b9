/* SPDX-License-Identifier: BSD-3-Clause */
/* The calling thread's group. Outside one, work runs at once, as a group of its own. */
#ifndef TUTTI_API_GROUP_H
#define TUTTI_API_GROUP_H

#include "api/api.h"

/* Work that may wait for other ranks on the host. A group's jobs run side by side. */
struct tutti_job {
    int (*run)(struct tutti_job *job);
    /* Replaces run if the group has failed. NULL if the job runs all the same. */
    void (*cancel)(struct tutti_job *job);
    const char *name;
    bool detached;           /* nobody waits for it */
    struct tutti_comm *comm; /* entered, for the job to leave */
    struct tutti_comm *parent;
    ncclComm_t *handle;
    uint64_t number;
    int color;
    int key;
};

void tutti_group_open(void);
int tutti_group_close(void);

/* Makes a failure, if status is one, that of the open group: its work is then dropped. */
void tutti_group_fail(int status);

/* The caller has entered comm. */
int tutti_group_add_call(struct tutti_comm *comm, struct tutti_call *call);

int tutti_group_add_job(const struct tutti_job *job);

/* Publishes a call's failure, which also fails the group that is open. */
ncclResult_t tutti_group_result(const char *name, int status);

/* estimate.c: raises *longest to the nanoseconds that a group's calls on comm would take. */
int tutti_estimate_calls(const struct tutti_comm *comm, struct tutti_call *calls, size_t count,
                         uint64_t *longest);

/* jobs.c: TUTTI_IN_PROGRESS if none has failed but some are detached. */
int tutti_jobs_run(struct tutti_job *jobs, size_t count);

#endif
