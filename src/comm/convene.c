/* SPDX-License-Identifier: BSD-3-Clause */
/* How ranks meet again after init. It needs no executor, so it works after a failure too. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"
#include "net/roster.h"
#include "util/sync.h"

#define ROLL_PERIOD (200 * TUTTI_MILLISECOND)

struct tutti_round tutti_round_of_all(struct tutti_comm *comm)
{
    const uint64_t number = comm->rounds++;
    return (struct tutti_round){tutti_secret_derive(&comm->secret, "all", &number, sizeof(number)),
                                {NULL, comm->member.ranks, comm->member.rank}};
}

/* Only a set's own ranks know that it has met, so each set has its own count. */
static int round_number(struct tutti_comm *comm, struct tutti_round *round)
{
    const struct tutti_secret set = tutti_secret_derive(&comm->secret, "set", round->circle.ranks,
                                                        (size_t)round->circle.count * sizeof(int));
    size_t i = 0;
    while (i < comm->shrink_count &&
           memcmp(comm->shrinks[i].set.bytes, set.bytes, sizeof(set.bytes)) != 0)
        i++;
    if (i == comm->shrink_count) {
        struct tutti_shrink_count *larger = reallocarray(comm->shrinks, i + 1, sizeof(*larger));
        if (!larger)
            return tutti_fail_memory();
        comm->shrinks = larger;
        comm->shrinks[comm->shrink_count++] = (struct tutti_shrink_count){set, 0};
    }
    const uint64_t number = comm->shrinks[i].times++;
    round->secret = tutti_secret_derive(&set, "some", &number, sizeof(number));
    return TUTTI_OK;
}

int tutti_round_without(struct tutti_comm *comm, const int *excluded, int count,
                        struct tutti_round *round)
{
    struct tutti_circle *circle = &round->circle;
    /* It marks the excluded at first. The list then overwrites only marks that have been read. */
    int *ranks = calloc((size_t)comm->member.ranks, sizeof(*ranks));
    if (!ranks)
        return tutti_fail_memory();
    for (int i = 0; i < count; i++)
        ranks[excluded[i]] = true;
    *circle = (struct tutti_circle){.ranks = ranks};
    for (int rank = 0; rank < comm->member.ranks; rank++) {
        if (rank == comm->member.rank)
            circle->index = circle->count;
        if (!ranks[rank])
            ranks[circle->count++] = rank;
    }
    return round_number(comm, round);
}

struct roll {
    const struct tutti_member *member;
    const struct tutti_circle *circle;
    uint64_t next;
};

/* A rank that ends before it has come to a star leaves no trace there. */
static int roll_call(void *context)
{
    struct roll *roll = context;
    if (!roll->member->roster || tutti_now() < roll->next)
        return TUTTI_OK;
    roll->next = tutti_now() + ROLL_PERIOD;
    for (int i = 0; i < roll->circle->count; i++) {
        const int rank = tutti_circle_rank(roll->circle, i);
        if (tutti_roster_has_ended(roll->member->roster, rank))
            return tutti_fail(TUTTI_ERR_REMOTE,
                              "rank %d has exited, was killed or has ended its communicator", rank);
    }
    return TUTTI_OK;
}

int tutti_comm_convene(struct tutti_comm *comm, const struct tutti_round *round,
                       struct tutti_member *waiter, struct tutti_bootstrap **bootstrapp)
{
    struct roll roll = {&comm->member, &round->circle, tutti_now() + ROLL_PERIOD};
    const struct tutti_patience patience = {waiter, 0, roll_call, &roll};
    if (comm->tree)
        return tutti_tree_convene(comm->tree, &patience, &round->secret, &round->circle,
                                  bootstrapp);
    return tutti_bootstrap_create(&patience, &round->secret, &round->circle, bootstrapp);
}

int tutti_comm_convene_near(struct tutti_comm *comm, const struct tutti_secret *secret,
                            struct tutti_bootstrap *world, struct tutti_bootstrap **near)
{
    const struct tutti_secret own =
        tutti_secret_derive(secret, "near", comm->host_key, sizeof(comm->host_key));
    *near = comm->near.count == comm->member.ranks && !comm->tree ? world : NULL;
    return *near || comm->near.count <= 1
               ? TUTTI_OK
               : tutti_bootstrap_create_near(world, &own, &comm->near, near);
}
