/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/bootstrap.h"

#include <stdlib.h>
#include <unistd.h>

#include "net/descriptor.h"
#include "net/rendezvous.h"

struct tutti_bootstrap {
    struct tutti_patience patience;
    int rank;
    int ranks;
    struct tutti_error broken;
    int sockets[];
};

int tutti_bootstrap_create(struct tutti_member *member, const struct tutti_secret *secret,
                           uint64_t deadline, struct tutti_bootstrap **bootstrapp)
{
    struct tutti_bootstrap *bootstrap =
        malloc(sizeof(*bootstrap) + (size_t)member->ranks * sizeof(int));
    if (!bootstrap)
        return tutti_fail_memory();
    *bootstrap = (struct tutti_bootstrap){
        .patience = {member, deadline}, .rank = member->rank, .ranks = member->ranks};
    for (int rank = 0; rank < member->ranks; rank++)
        bootstrap->sockets[rank] = -1;
    const int rc = tutti_rendezvous(&bootstrap->patience, secret, bootstrap->sockets);
    if (rc) {
        tutti_bootstrap_destroy(bootstrap);
        return rc;
    }
    *bootstrapp = bootstrap;
    return TUTTI_OK;
}

void tutti_bootstrap_destroy(struct tutti_bootstrap *bootstrap)
{
    for (int rank = 0; bootstrap && rank < bootstrap->ranks; rank++)
        tutti_descriptor_close(&bootstrap->sockets[rank]);
    free(bootstrap);
}

int tutti_bootstrap_rank(const struct tutti_bootstrap *bootstrap)
{
    return bootstrap->rank;
}

bool tutti_bootstrap_is_broken(const struct tutti_bootstrap *bootstrap)
{
    return bootstrap->broken.status != TUTTI_OK;
}

static void bootstrap_send(struct tutti_bootstrap *bootstrap, int peer, const void *data,
                           size_t size, int fd)
{
    if (tutti_bootstrap_is_broken(bootstrap))
        return;
    const int rc =
        tutti_socket_send(&bootstrap->patience, bootstrap->sockets[peer], peer, data, size, fd);
    tutti_error_save(rc, &bootstrap->broken);
}

static void bootstrap_receive(struct tutti_bootstrap *bootstrap, int peer, void *data, size_t size,
                              int *fd)
{
    if (tutti_bootstrap_is_broken(bootstrap))
        return;
    const int rc =
        tutti_socket_receive(&bootstrap->patience, bootstrap->sockets[peer], peer, data, size, fd);
    tutti_error_save(rc, &bootstrap->broken);
}

/* Rank 0's half of every exchange starts with its state, so that all learn which rank was lost. */
static int bootstrap_announce(struct tutti_bootstrap *bootstrap, void *data, size_t size, int *fd,
                              int except)
{
    struct tutti_error state = bootstrap->broken;
    if (bootstrap->rank != 0) {
        bootstrap_receive(bootstrap, 0, &state, sizeof(state), NULL);
        if (state.status)
            bootstrap->broken = state;
        bootstrap_receive(bootstrap, 0, data, size, fd);
        return tutti_error_restore(&bootstrap->broken);
    }
    if (state.status)
        state.status = TUTTI_ERR_REMOTE;
    for (int peer = 1; peer < bootstrap->ranks; peer++) {
        const struct tutti_patience *patience = &bootstrap->patience;
        const int socket = bootstrap->sockets[peer];
        int rc = tutti_socket_send(patience, socket, peer, &state, sizeof(state), -1);
        if (!rc && !state.status)
            rc = tutti_socket_send(patience, socket, peer, data, size,
                                   fd && peer != except ? *fd : -1);
        if (!tutti_bootstrap_is_broken(bootstrap))
            tutti_error_save(rc, &bootstrap->broken);
    }
    return tutti_error_restore(&bootstrap->broken);
}

int tutti_bootstrap_gather(struct tutti_bootstrap *bootstrap, const void *mine, size_t size,
                           void **all)
{
    char *table = calloc((size_t)bootstrap->ranks, size);
    if (!table) {
        tutti_error_save(tutti_fail_memory(), &bootstrap->broken);
        return TUTTI_ERR_SYSTEM;
    }
    memcpy(table, mine, size);
    if (bootstrap->rank != 0)
        bootstrap_send(bootstrap, 0, mine, size, -1);
    for (int peer = 1; bootstrap->rank == 0 && peer < bootstrap->ranks; peer++)
        bootstrap_receive(bootstrap, peer, table + (size_t)peer * size, size, NULL);
    const int rc = bootstrap_announce(bootstrap, table, (size_t)bootstrap->ranks * size, NULL, 0);
    if (rc)
        free(table);
    else
        *all = table;
    return rc;
}

int tutti_bootstrap_share(struct tutti_bootstrap *bootstrap, int owner, int *fd)
{
    /* All report in first, which keeps few descriptors in flight: those count against ulimit -n. */
    char byte = 0;
    if (bootstrap->rank != 0)
        bootstrap_send(bootstrap, 0, &byte, 1, bootstrap->rank == owner ? *fd : -1);
    for (int peer = 1; bootstrap->rank == 0 && peer < bootstrap->ranks; peer++)
        bootstrap_receive(bootstrap, peer, &byte, 1, peer == owner ? fd : NULL);
    return bootstrap_announce(bootstrap, &byte, 1, fd, owner);
}

int tutti_bootstrap_agree(struct tutti_bootstrap *bootstrap, int status)
{
    struct tutti_error mine;
    struct tutti_error first;
    tutti_error_save(status, &mine);
    if (status && !tutti_bootstrap_is_broken(bootstrap))
        status = tutti_fail(status, "rank %d failed: %s", bootstrap->rank, mine.text);
    tutti_error_save(status, &first);

    if (bootstrap->rank != 0)
        bootstrap_send(bootstrap, 0, &first, sizeof(first), -1);
    for (int peer = 1; bootstrap->rank == 0 && peer < bootstrap->ranks; peer++) {
        struct tutti_error theirs = {0};
        bootstrap_receive(bootstrap, peer, &theirs, sizeof(theirs), NULL);
        if (!first.status)
            first = theirs;
    }
    const int rc = bootstrap_announce(bootstrap, &first, sizeof(first), NULL, 0);
    if (status)
        return tutti_error_restore(&mine);
    if (rc)
        return rc;
    return tutti_error_restore(&first) ? TUTTI_ERR_REMOTE : TUTTI_OK;
}
