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
    bool detached;             /* nobody waits for it */
    struct tutti_comm *comm;   /* entered, for the job to leave */
    struct tutti_comm *parent; /* held, for the job to release */
    bool occupies;             /* the parent, since the job is in the background */
    ncclComm_t *handle;
    struct tutti_round round;
    int color;
    int key;
    ncclWindow_t *window;
    void *base; /* of that */
    size_t bytes;
    bool opens; /* the annex */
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

/* Makes a handle the job's parent, if nothing but these bars stands in the way. */
int tutti_job_hold(struct tutti_job *job, ncclComm_t handle, int bars);

/* Ends an API call: adds its job to the group, or releases it if status is a failure. */
ncclResult_t tutti_job_submit(struct tutti_job *job, int status);

/* Lets go of the job's parent and round, if it has them, and passes on its status. */
int tutti_job_release(struct tutti_job *job, int status);

/* init.c: a job that connects its comm, whose handle the program has already. */
int tutti_job_connect(struct tutti_job *job, int status);
void tutti_job_cancel_birth(struct tutti_job *job);

/* init.c: ncclCommInitRankScalable, under another name. */
ncclResult_t tutti_api_init_rank(const char *name, ncclComm_t *comm, int nranks,
                                 const ncclUniqueId *ids, int id_count, int rank,
                                 const ncclConfig_t *config);

/* init.c: *ids is for the caller to free, after a failure too. */
int tutti_api_parse_ids(const ncclUniqueId *given, int count, struct tutti_id **ids);

#endif
