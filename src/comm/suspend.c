/* SPDX-License-Identifier: BSD-3-Clause */
/* All ranks give back their GPU memory together, and take it again together. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"
#include "net/ledger.h"

/* A short send ends before its receive begins, and its data then waits in the working memory. */
static int suspend_check_messages(struct tutti_comm *comm, struct tutti_bootstrap *world)
{
    int64_t balance = 0;
    int64_t *all = NULL;
    int64_t unread = 0;
    int rc = tutti_bootstrap_agree(world, comm->gpu ? tutti_gpu_count_slots(comm->gpu, &balance)
                                                    : TUTTI_OK);
    if (!rc)
        rc = tutti_bootstrap_gather(world, &balance, sizeof(balance), (void **)&all);
    for (int rank = 0; !rc && rank < comm->member.ranks; rank++)
        unread += all[rank];
    free(all);
    return unread
               ? tutti_fail(
                     TUTTI_ERR_USAGE,
                     "some rank's ncclSend has had no ncclRecv yet, and suspending would lose it")
               : rc;
}

int tutti_comm_suspend(struct tutti_comm *comm, const struct tutti_round *round)
{
    struct tutti_bootstrap *world = NULL;
    int rc = tutti_comm_convene(comm, round, &comm->member, &world);
    if (!rc)
        rc = tutti_bootstrap_agree(world, tutti_comm_drain(comm));
    if (!rc)
        rc = suspend_check_messages(comm, world);
    if (!rc) {
        atomic_fetch_or(&comm->bars, TUTTI_BAR_SUSPENDED);
        tutti_ledger_set_phase(&comm->member, TUTTI_PHASE_SUSPENDED);
        if (comm->gpu)
            tutti_gpu_suspend(comm->gpu);
        /* A rank's memory is free only once its peers have unmapped it too. */
        rc = tutti_bootstrap_agree(world, TUTTI_OK);
    }
    tutti_bootstrap_destroy(world);
    return rc;
}

static int suspend_refill(struct tutti_comm *comm, const struct tutti_round *round,
                          struct tutti_bootstrap *world)
{
    struct tutti_bootstrap *near;
    int rc = tutti_comm_convene_near(comm, &round->secret, world, &near);
    if (!rc && comm->gpu)
        rc = tutti_gpu_resume(comm->gpu, near);
    if (near != world)
        tutti_bootstrap_destroy(near);
    return tutti_bootstrap_agree(world, rc);
}

int tutti_comm_resume(struct tutti_comm *comm, const struct tutti_round *round)
{
    struct tutti_bootstrap *world = NULL;
    int rc = tutti_comm_convene(comm, round, &comm->member, &world);
    if (!rc)
        rc = suspend_refill(comm, round, world);
    tutti_bootstrap_destroy(world);
    if (!rc) {
        tutti_ledger_set_phase(&comm->member, TUTTI_PHASE_READY);
        atomic_fetch_and(&comm->bars, ~TUTTI_BAR_SUSPENDED);
    } else if (comm->gpu) {
        tutti_gpu_suspend(comm->gpu);
    }
    return rc;
}
