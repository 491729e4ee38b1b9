/* SPDX-License-Identifier: BSD-3-Clause */
/* Growing is an init like any other, once all the old ranks have the newcomers' id. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"

struct offer {
    bool given;
    struct tutti_id id;
};

static int grow_choose(const struct offer *all, int ranks, struct tutti_id *id)
{
    int first = -1;
    for (int rank = 0; rank < ranks; rank++) {
        if (all[rank].given && first < 0)
            first = rank;
        if (all[rank].given && memcmp(all[rank].id.venue.secret.bytes,
                                      all[first].id.venue.secret.bytes, TUTTI_SECRET_BYTES) != 0)
            return tutti_fail(TUTTI_ERR_USAGE, "uniqueId differs between rank %d and rank %d",
                              first, rank);
    }
    if (first < 0)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "uniqueId is NULL on every rank of comm; the one that "
                          "called ncclCommGetUniqueId must pass it");
    *id = all[first].id;
    return TUTTI_OK;
}

int tutti_comm_spread_id(struct tutti_comm *parent, const struct tutti_round *round,
                         struct tutti_comm *child)
{
    struct tutti_bootstrap *bootstrap = NULL;
    struct offer mine;
    struct offer *all = NULL;
    memset(&mine, 0, sizeof(mine));
    mine.given = child->ids != NULL;
    if (mine.given)
        mine.id = *child->ids;
    int rc = tutti_comm_convene(parent, round, &child->member, &bootstrap);
    if (!rc)
        rc = tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&all);
    if (!rc)
        rc = grow_choose(all, round->circle.count, &mine.id);
    free(all);
    tutti_bootstrap_destroy(bootstrap);
    if (rc || mine.given)
        return rc;
    struct tutti_id *id = malloc(sizeof(*id));
    if (!id)
        return tutti_fail_memory();
    *id = mine.id;
    tutti_comm_take_ids(child, id, 1);
    return TUTTI_OK;
}
