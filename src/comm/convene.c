/* SPDX-License-Identifier: BSD-3-Clause */
/* How ranks meet again after init. It needs no executor, so it works after a failure too. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"
#include "net/roster.h"
#include "util/sync.h"

#define ROLL_PERIOD (200 * TUTTI_MILLISECOND)
#define FAR_ROLL_PERIOD (500 * TUTTI_MILLISECOND)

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

/* Looks at the awaited ranks. One that has ended, or is in another round, leaves no other trace. */
struct roll {
    struct tutti_comm *comm;
    const struct tutti_circle *circle;
    struct tutti_member *waiter;
    struct tutti_placard *placard;
    struct tutti_suspicion suspicion;
    int asked; /* the index of the last, across hosts */
    uint64_t next;
};

static int roll_read_placards(struct roll *roll)
{
    const struct tutti_member *member = &roll->comm->member;
    int rc = TUTTI_OK;
    for (int i = 0; i < roll->circle->count && !rc; i++) {
        const int rank = tutti_circle_rank(roll->circle, i);
        const uint64_t theirs =
            tutti_placard_read(tutti_roster_placard(member->roster, rank), member->rank);
        rc = tutti_placard_compare(roll->placard, member, rank, theirs, &roll->suspicion);
    }
    return rc;
}

static int roll_call_near(void *context)
{
    struct roll *roll = context;
    if (tutti_now() < roll->next)
        return TUTTI_OK;
    roll->next = tutti_now() + ROLL_PERIOD;
    int rc = roll_read_placards(roll);
    for (int i = 0; i < roll->circle->count && !rc; i++) {
        const int rank = tutti_circle_rank(roll->circle, i);
        char name[TUTTI_NAME_TEXT];
        if (tutti_roster_has_ended(roll->comm->member.roster, rank))
            rc = tutti_fail(TUTTI_ERR_REMOTE,
                            "%s has exited, was killed or has ended its communicator",
                            tutti_member_name(&roll->comm->member, rank, name));
    }
    return rc;
}

/* Each rank asks one other at a time, so that together they ask every rank once. */
static int roll_call_far(void *context)
{
    struct roll *roll = context;
    uint64_t theirs;
    if (tutti_now() < roll->next)
        return TUTTI_OK;
    if (!roll->suspicion.since)
        roll->asked = (roll->asked + 1) % roll->circle->count;
    const int rank = tutti_circle_rank(roll->circle, roll->asked);
    const int rc = tutti_tree_ask(roll->comm->tree, roll->waiter, rank, &theirs);
    roll->next = tutti_now() + FAR_ROLL_PERIOD;
    return rc ? rc
              : tutti_placard_compare(roll->placard, &roll->comm->member, rank, theirs,
                                      &roll->suspicion);
}

static int convene_star(struct roll *roll, const struct tutti_round *round,
                        struct tutti_bootstrap **bootstrapp)
{
    const struct tutti_patience patience = {roll->waiter, 0, roll_call_near, roll};
    const int rc = tutti_bootstrap_create(&patience, &round->secret, &round->circle, bootstrapp);
    /* A disagreement has one result code, whichever rank finds it first. */
    return rc == TUTTI_ERR_REMOTE && roll_read_placards(roll) ? TUTTI_ERR_USAGE : rc;
}

/* A rank has its neighbours before all have come, and must go on looking until they have. */
static int convene_tree(struct roll *roll, const struct tutti_round *round, uint64_t number,
                        struct tutti_bootstrap **bootstrapp)
{
    const struct tutti_patience patience = {roll->waiter, 0, roll_call_far, roll};
    const int rc =
        tutti_tree_convene(roll->comm->tree, &patience, number, &round->circle, bootstrapp);
    return rc ? rc : tutti_bootstrap_assemble(*bootstrapp, &patience);
}

int tutti_comm_convene(struct tutti_comm *comm, const struct tutti_round *round,
                       struct tutti_member *waiter, struct tutti_bootstrap **bootstrapp)
{
    const struct tutti_member *member = &comm->member;
    if (member->ranks == 1)
        return tutti_bootstrap_create(&(struct tutti_patience){.member = waiter}, &round->secret,
                                      &round->circle, bootstrapp);
    /* The number travels in the clear, so it must tell nothing of the secret. */
    const struct tutti_secret name = tutti_secret_derive(&round->secret, "round", "", 0);
    uint64_t number;
    memcpy(&number, name.bytes, sizeof(number));
    struct roll roll = {comm,
                        &round->circle,
                        waiter,
                        comm->tree ? tutti_tree_placard(comm->tree)
                                   : tutti_roster_placard(member->roster, member->rank),
                        .asked = round->circle.index,
                        .next = tutti_now() + (comm->tree ? FAR_ROLL_PERIOD : ROLL_PERIOD)};
    int rc = tutti_placard_raise(roll.placard, member->ranks, number, &round->circle);
    if (!rc)
        rc = comm->tree ? convene_tree(&roll, round, number, bootstrapp)
                        : convene_star(&roll, round, bootstrapp);
    tutti_placard_lower(roll.placard);
    return rc;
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
