/* SPDX-License-Identifier: BSD-3-Clause */
/* Divides ranks by colour. A shrink is a split among the survivors, who all have the same. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"

struct wish {
    int color;
    int key;
    int rank; /* among those that take part */
    unsigned char host[TUTTI_KEY_BYTES];
};

static int wish_compare(const void *left, const void *right)
{
    const struct wish *a = left;
    const struct wish *b = right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->rank - b->rank;
}

/* Leaves the child's wishes at the front, in its rank order. Says whether they span hosts. */
static bool split_seat(struct tutti_member *child, const struct wish *mine, struct wish *all,
                       int count)
{
    bool spans = false;
    child->ranks = 0;
    for (int i = 0; i < count; i++) {
        if (all[i].color == mine->color)
            all[child->ranks++] = all[i];
    }
    qsort(all, (size_t)child->ranks, sizeof(*all), wish_compare);
    for (int rank = 0; rank < child->ranks; rank++) {
        spans |= memcmp(all[rank].host, mine->host, TUTTI_KEY_BYTES) != 0;
        if (all[rank].rank == mine->rank)
            child->rank = rank;
    }
    return spans;
}

/* The parent does a registrar's work. child is NULL unless it needs a tree. */
static int split_introduce(struct tutti_bootstrap *bootstrap, struct tutti_comm *child,
                           const struct wish *seats)
{
    struct tutti_address mine = {0};
    struct tutti_address *all = NULL;
    int rc =
        child ? tutti_tree_create(&child->member, &child->secret, &child->tree, &mine) : TUTTI_OK;
    rc = tutti_bootstrap_agree(bootstrap, rc);
    if (!rc)
        rc = tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&all);
    if (!rc && child) {
        int neighbours[TUTTI_MOST_NEIGHBOURS];
        const int rank = child->member.rank;
        const int count = tutti_tree_neighbours(rank, child->member.ranks, neighbours);
        for (int i = 0; i < count; i++)
            tutti_tree_learn(child->tree, neighbours[i], &all[seats[neighbours[i]].rank],
                             neighbours[i] < rank);
    }
    free(all);
    return rc;
}

int tutti_comm_split(struct tutti_comm *parent, const struct tutti_round *round, int color, int key,
                     struct tutti_comm *child)
{
    struct tutti_bootstrap *bootstrap = NULL;
    struct wish mine = {color, key, round->circle.index, {0}};
    struct wish *all = NULL;
    bool spans = false;
    memcpy(mine.host, parent->host_key, TUTTI_KEY_BYTES);
    int rc = tutti_comm_convene(parent, round, &child->member, &bootstrap);
    if (!rc)
        rc = tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&all);
    if (!rc && color != TUTTI_NO_COLOR) {
        child->secret = tutti_secret_derive(&round->secret, "color", &color, sizeof(color));
        memcpy(child->host_key, parent->host_key, TUTTI_KEY_BYTES);
        spans = split_seat(&child->member, &mine, all, round->circle.count);
    }
    if (!rc && parent->tree)
        rc = split_introduce(bootstrap, spans ? child : NULL, all);
    free(all);
    tutti_bootstrap_destroy(bootstrap);
    return rc;
}
