/* SPDX-License-Identifier: BSD-3-Clause */
/* All ranks give back their GPU memory together, and take it again together. */
#include "config.h"

#include "comm/comm.h"

int tutti_comm_suspend(struct tutti_comm *comm, const struct tutti_round *round)
{
    struct tutti_bootstrap *world = NULL;
    int rc = tutti_comm_convene(comm, round, &comm->member, &world);
    if (!rc)
        rc = tutti_bootstrap_agree(world, tutti_comm_drain(comm));
    if (!rc) {
        atomic_fetch_or(&comm->bars, TUTTI_BAR_SUSPENDED);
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
    if (!rc)
        atomic_fetch_and(&comm->bars, ~TUTTI_BAR_SUSPENDED);
    else if (comm->gpu)
        tutti_gpu_suspend(comm->gpu);
    return rc;
}
