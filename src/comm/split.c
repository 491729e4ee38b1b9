/* SPDX-License-Identifier: BSD-3-Clause */
/* Divides a communicator's ranks by colour. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"

struct wish {
    int color;
    int key;
};

static int split_gather(struct tutti_comm *parent, const struct tutti_secret *secret,
                        const struct wish *mine, struct wish **all)
{
    struct tutti_bootstrap *bootstrap = NULL;
    int rc = tutti_bootstrap_create(&parent->member, secret, 0, &bootstrap);
    if (!rc)
        rc = tutti_bootstrap_gather(bootstrap, mine, sizeof(*mine), (void **)all);
    tutti_bootstrap_destroy(bootstrap);
    return rc;
}

int tutti_comm_split(struct tutti_comm *parent, uint64_t number, int color, int key,
                     struct tutti_comm *child)
{
    const struct tutti_secret secret =
        tutti_secret_derive(&parent->secret, "split", &number, sizeof(number));
    const struct wish mine = {color, key};
    struct wish *all;
    const int rc = split_gather(parent, &secret, &mine, &all);
    if (rc)
        return rc;
    if (child) {
        child->secret = tutti_secret_derive(&secret, "color", &color, sizeof(color));
        child->member.rank = child->member.ranks = 0;
    }
    for (int rank = 0; child && rank < parent->member.ranks; rank++) {
        const bool before =
            all[rank].key < key || (all[rank].key == key && rank < parent->member.rank);
        child->member.ranks += all[rank].color == color;
        child->member.rank += all[rank].color == color && before;
    }
    free(all);
    return TUTTI_OK;
}
