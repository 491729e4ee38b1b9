/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/annex.h"

#include <stdlib.h>

#include "span/sided.h"
#include "util/sync.h"

/* What each rank tells all others. */
struct annex_card {
    int first; /* rank of its host */
    bool on_gpu;
    bool shm_disable;
};

/* Fills in a meeting's arrays, which the caller frees. */
static int annex_survey(struct tutti_comm *comm, struct tutti_meeting *meeting)
{
    const struct tutti_member *member = &comm->member;
    struct annex_card mine = {0};
    struct annex_card *all = NULL;
    int *host_of = calloc((size_t)member->ranks, sizeof(*host_of));
    bool *on_gpu = calloc((size_t)member->ranks, sizeof(*on_gpu));
    mine.first = tutti_circle_rank(&comm->near, 0);
    mine.on_gpu = comm->gpu != NULL;
    mine.shm_disable = member->settings.shm_disable != 0;
    meeting->host_of = host_of;
    meeting->on_gpu = on_gpu;
    int rc =
        tutti_bootstrap_agree(meeting->world, host_of && on_gpu ? TUTTI_OK : tutti_fail_memory());
    if (!rc)
        rc = tutti_bootstrap_gather(meeting->world, &mine, sizeof(mine), (void **)&all);
    for (int rank = 0, hosts = 0; !rc && host_of && on_gpu && rank < member->ranks; rank++) {
        host_of[rank] = all[rank].first == rank ? hosts++ : host_of[all[rank].first];
        on_gpu[rank] = all[rank].on_gpu;
        meeting->shm_disable |= all[rank].shm_disable;
    }
    free(all);
    return rc;
}

static int annex_build(struct tutti_comm *comm, const struct tutti_meeting *meeting,
                       struct tutti_executor *annex)
{
    struct tutti_span *span;
    if (comm->gpu)
        tutti_gpu_allow_loans(comm->gpu, meeting->near);
    int rc = tutti_span_create(meeting, 1, &span);
    if (rc)
        return rc;
    rc = comm->gpu ? tutti_gpu_create_spanning(meeting, comm->place, span, &annex->gpu)
                   : tutti_span_connect(span, meeting, NULL, TUTTI_OK);
    if (!rc || !comm->gpu)
        annex->span = span;
    if (!rc)
        rc = tutti_sided_create(span, (struct tutti_borrowing){comm->gpu, comm->place.context,
                                                               tutti_gpu_hold_loan,
                                                               tutti_gpu_release_loan});
    rc = tutti_bootstrap_agree(meeting->world, rc);
    if (rc)
        tutti_executor_destroy(annex, TUTTI_ABORTED);
    return rc;
}

int tutti_annex_open(struct tutti_comm *comm, const struct tutti_secret *secret,
                     struct tutti_bootstrap *world)
{
    struct tutti_meeting meeting = {.member = &comm->member,
                                    .secret = secret,
                                    .world = world,
                                    .machine_ranks = comm->near.count ? comm->near.count : 1,
                                    .one_sided = true};
    int rc = tutti_comm_convene_near(comm, secret, world, &meeting.near);
    if (!rc)
        rc = annex_survey(comm, &meeting);
    if (!rc)
        rc = annex_build(comm, &meeting, &comm->annex);
    tutti_error_save(rc, &comm->annex_failure);
    if (meeting.near != world)
        tutti_bootstrap_destroy(meeting.near);
    free((int *)meeting.host_of);
    free((bool *)meeting.on_gpu);
    atomic_store(&comm->annex_state, rc ? TUTTI_ANNEX_FAILED : TUTTI_ANNEX_OPEN);
    return tutti_bootstrap_is_broken(world) ? rc : TUTTI_OK;
}

int tutti_annex_open_early(struct tutti_comm *comm)
{
    const struct tutti_round round = tutti_round_of_all(comm);
    struct tutti_bootstrap *world = NULL;
    int rc = tutti_comm_convene(comm, &round, &comm->member, &world);
    if (!rc)
        rc = tutti_annex_open(comm, &round.secret, world);
    tutti_bootstrap_destroy(world);
    return rc;
}

int tutti_annex_await(struct tutti_comm *comm)
{
    int rc = TUTTI_OK;
    for (const uint64_t since = tutti_now();
         !rc && atomic_load(&comm->annex_state) == TUTTI_ANNEX_OPENING;
         rc = tutti_member_check(&comm->member))
        tutti_back_off(since);
    return rc;
}

int tutti_annex_check(const struct tutti_comm *comm)
{
    const enum tutti_annex_state state = atomic_load(&comm->annex_state);
    if (state == TUTTI_ANNEX_FAILED)
        return tutti_fail(comm->annex_failure.status, "one-sided calls could not be set up: %s",
                          comm->annex_failure.text);
    if (state != TUTTI_ANNEX_OPEN)
        return tutti_fail(TUTTI_ERR_USAGE, "comm has had no window yet: call "
                                           "ncclCommWindowRegister first, or set "
                                           "NCCL_RMA_EAGER_INIT=1");
    return TUTTI_OK;
}

struct tutti_executor tutti_annex_get(const struct tutti_comm *comm)
{
    return atomic_load(&comm->annex_state) == TUTTI_ANNEX_OPEN ? comm->annex
                                                               : (struct tutti_executor){0};
}
