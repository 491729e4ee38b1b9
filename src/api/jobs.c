/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs jobs side by side, as one thread may be starting or ending several ranks of a communicator.
 */
#include "config.h"

#include <stdlib.h>

#include "api/group.h"
#include "util/thread.h"

struct runner {
    struct tutti_job job;
    pthread_t thread;
    bool started;
    struct tutti_error error;
};

int tutti_job_hold(struct tutti_job *job, ncclComm_t handle, int bars)
{
    const int rc = tutti_comm_enter(tutti_api_comm(handle));
    if (rc)
        return rc;
    job->parent = tutti_api_comm(handle);
    tutti_comm_hold(job->parent);
    return tutti_comm_check_despite(job->parent, bars);
}

ncclResult_t tutti_job_submit(struct tutti_job *job, int status)
{
    return tutti_group_result(job->name,
                              status ? tutti_job_release(job, status) : tutti_group_add_job(job));
}

int tutti_job_release(struct tutti_job *job, int status)
{
    free((int *)job->round.circle.ranks);
    job->round.circle.ranks = NULL;
    if (job->parent)
        tutti_comm_release(job->parent, job->occupies, status);
    job->parent = NULL;
    return status;
}

static void *jobs_work(void *argument)
{
    struct runner *runner = argument;
    tutti_error_save(runner->job.run(&runner->job), &runner->error);
    return NULL;
}

static void *jobs_work_detached(void *argument)
{
    struct tutti_job *job = argument;
    tutti_api_result(job->name, job->run(job));
    free(job);
    return NULL;
}

/* For a job that can have no thread. One that cannot be cancelled waits for no other rank. */
static int jobs_abandon(struct tutti_job *job, int status)
{
    if (!job->cancel)
        return job->run(job);
    job->cancel(job);
    return status;
}

static int jobs_detach(struct tutti_job *job)
{
    struct tutti_job *copy = malloc(sizeof(*copy));
    if (!copy)
        return jobs_abandon(job, tutti_fail_memory());
    job->occupies = job->parent != NULL;
    if (job->occupies)
        tutti_comm_occupy(job->parent);
    *copy = *job;
    const int rc = tutti_thread_start(jobs_work_detached, copy, NULL);
    if (!rc)
        return TUTTI_IN_PROGRESS;
    free(copy);
    return jobs_abandon(job, rc);
}

static void jobs_start(struct runner *runner)
{
    int rc = runner->job.detached ? jobs_detach(&runner->job)
                                  : tutti_thread_start(jobs_work, runner, &runner->thread);
    runner->started = !rc && !runner->job.detached;
    if (rc && !runner->job.detached)
        rc = jobs_abandon(&runner->job, rc);
    if (!runner->started)
        tutti_error_save(rc, &runner->error);
}

/* A rank's own failure says more than a peer's report of it. */
static int jobs_weight(int status)
{
    return status == TUTTI_OK            ? 0
           : status == TUTTI_IN_PROGRESS ? 1
           : status == TUTTI_ERR_REMOTE  ? 2
                                         : 3;
}

int tutti_jobs_run(struct tutti_job *jobs, size_t count)
{
    if (count == 1)
        return jobs->detached ? jobs_detach(jobs) : jobs->run(jobs);
    struct runner *runners = calloc(count, sizeof(*runners));
    if (!runners) {
        for (size_t i = 0; i < count; i++)
            jobs_abandon(&jobs[i], TUTTI_ERR_SYSTEM);
        return tutti_fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        runners[i].job = jobs[i];
        jobs_start(&runners[i]);
    }
    const struct tutti_error *worst = &runners[0].error;
    for (size_t i = 0; i < count; i++) {
        if (runners[i].started)
            pthread_join(runners[i].thread, NULL);
        if (jobs_weight(runners[i].error.status) > jobs_weight(worst->status))
            worst = &runners[i].error;
    }
    const int rc = tutti_error_restore(worst);
    free(runners);
    return rc;
}
