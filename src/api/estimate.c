/* SPDX-License-Identifier: BSD-3-Clause */
/* Asks the cost model how long a group would take. */
#include "config.h"

#include <stdlib.h>

#include "api/group.h"
#include "plan/route.h"

/* An island keeps no map, so it is given one, of a single host. */
static int estimate_island(const struct tutti_member *member, const struct tutti_batch *batch,
                           uint64_t *time)
{
    int *host_of = calloc((size_t)member->ranks, sizeof(*host_of));
    struct tutti_map *map = host_of ? tutti_map_create(member->ranks, host_of, 1) : NULL;
    free(host_of);
    if (!map)
        return tutti_fail_memory();
    *time = tutti_route_estimate_batch(map, &tutti_wire_near, member->rank, batch);
    free(map);
    return TUTTI_OK;
}

/* What a wait takes is up to the peer. */
static struct tutti_batch estimate_as_sends(const struct tutti_comm *comm, struct tutti_call *calls,
                                            size_t count)
{
    struct tutti_batch batch = {.calls = calls};
    for (size_t i = 0; i < count; i++) {
        const struct tutti_call send = {TUTTI_SEND, .peer = calls[i].peer, .bytes = calls[i].bytes};
        if (calls[i].kind != TUTTI_WAIT && send.peer != comm->member.rank)
            calls[batch.count++] = send;
    }
    tutti_batch_sort(calls, batch.count);
    return batch;
}

int tutti_estimate_calls(const struct tutti_comm *comm, struct tutti_call *calls, size_t count,
                         uint64_t *longest)
{
    struct tutti_batch batch;
    uint64_t time = 0;
    int rc = TUTTI_OK;
    if (tutti_kind_is_one_sided(calls->kind))
        batch = estimate_as_sends(comm, calls, count);
    else
        rc = tutti_batch_arrange(calls, count, comm->member.rank, &batch);
    if (!rc && comm->span)
        time = tutti_span_estimate(comm->span, &batch);
    else if (!rc)
        rc = estimate_island(&comm->member, &batch, &time);
    *longest = tutti_max(*longest, time);
    return rc;
}
