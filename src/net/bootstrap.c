/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/bootstrap.h"

#include <stdio.h>
#include <stdlib.h>

#include "net/descriptor.h"
#include "util/number.h"
#include "util/sync.h"

/* Starts each message. A failure's text follows if it has a status, and else size bytes. */
struct header {
    uint64_t size;
    int32_t status;
    int32_t breaks; /* the sender's last word, which may come at any point between messages */
};

struct tutti_bootstrap {
    struct tutti_patience patience;
    int index;
    int ranks;
    struct tutti_error broken;
    struct tutti_branch *parent; /* NULL at the root */
    struct tutti_branch *children;
    struct tutti_branch *end;
    struct tutti_branch branches[];
};

static int bootstrap_allocate(const struct tutti_patience *patience, int index, int ranks,
                              int branches, struct tutti_bootstrap **bootstrapp)
{
    struct tutti_bootstrap *bootstrap =
        malloc(sizeof(*bootstrap) + (size_t)branches * sizeof(struct tutti_branch));
    if (!bootstrap)
        return tutti_fail_memory();
    *bootstrap =
        (struct tutti_bootstrap){.patience = {patience->member, .deadline = patience->deadline},
                                 .index = index,
                                 .ranks = ranks,
                                 .parent = index ? bootstrap->branches : NULL,
                                 .children = bootstrap->branches + (index != 0),
                                 .end = bootstrap->branches + branches};
    *bootstrapp = bootstrap;
    return TUTTI_OK;
}

void tutti_bootstrap_destroy(struct tutti_bootstrap *bootstrap)
{
    if (!bootstrap)
        return;
    for (struct tutti_branch *branch = bootstrap->branches; branch < bootstrap->end; branch++)
        tutti_descriptor_close(&branch->fd);
    free(bootstrap);
}

int tutti_bootstrap_rank(const struct tutti_bootstrap *bootstrap)
{
    return bootstrap->index;
}

bool tutti_bootstrap_is_broken(const struct tutti_bootstrap *bootstrap)
{
    return bootstrap->broken.status != TUTTI_OK;
}

void tutti_bootstrap_report(const struct tutti_member *member, int status,
                            struct tutti_error *report)
{
    tutti_error_save(status, report);
    if (status == TUTTI_ERR_REMOTE || (status == TUTTI_ERR_USAGE && !atomic_load(&member->aborted)))
        return;
    report->status = TUTTI_ERR_REMOTE;
    snprintf(report->text, sizeof(report->text), "rank %d failed: %s", member->rank,
             tutti_error_text());
}

/* Never waits. A neighbour that misses the cause still sees the end of the stream. */
static void branches_break(const struct tutti_member *member, const struct tutti_branch *branch,
                           const struct tutti_branch *end, int status)
{
    struct tutti_error report;
    tutti_bootstrap_report(member, status, &report);
    struct header header = {0, report.status, true};
    struct iovec parts[] = {{&header, sizeof(header)}, {report.text, sizeof(report.text)}};
    for (; branch < end; branch++) {
        if (branch->fd < 0)
            continue;
        sendmsg(branch->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
        shutdown(branch->fd, SHUT_WR);
    }
}

/* A failure spreads from neighbour to neighbour, so that all learn which rank was lost. */
static int bootstrap_break(struct tutti_bootstrap *bootstrap, int status)
{
    if (status && !tutti_bootstrap_is_broken(bootstrap)) {
        tutti_error_save(status, &bootstrap->broken);
        branches_break(bootstrap->patience.member, bootstrap->branches, bootstrap->end, status);
    }
    return tutti_error_restore(&bootstrap->broken);
}

static int branch_read(const struct tutti_bootstrap *bootstrap, const struct tutti_branch *branch,
                       void *data, size_t size, int *fd)
{
    return tutti_socket_receive(&bootstrap->patience, branch->fd, branch->rank, data, size, fd);
}

/* Reads a header and its text. A last word is a failure. */
static int branch_begin(const struct tutti_bootstrap *bootstrap, const struct tutti_branch *branch,
                        uint64_t *size, struct tutti_error *news)
{
    struct header header;
    int rc = branch_read(bootstrap, branch, &header, sizeof(header), NULL);
    if (rc)
        return rc;
    *size = header.size;
    news->status = header.status;
    if (header.status)
        rc = branch_read(bootstrap, branch, news->text, sizeof(news->text), NULL);
    return !rc && header.breaks ? tutti_error_restore(news) : rc;
}

/* Why a neighbour has hung up: its last word, if it has left one. */
static int branch_mourn(const struct tutti_bootstrap *bootstrap, const struct tutti_branch *branch)
{
    struct tutti_error skipped;
    uint64_t left = 0;
    int rc = TUTTI_OK;
    while (!rc) {
        const size_t piece = tutti_min(left, sizeof(skipped.text));
        left -= piece;
        rc = piece ? branch_read(bootstrap, branch, skipped.text, piece, NULL)
                   : branch_begin(bootstrap, branch, &left, &skipped);
    }
    return rc;
}

static bool branch_has_hung_up(const struct tutti_branch *branch)
{
    return poll(&(struct pollfd){branch->fd, POLLRDHUP, 0}, 1, 0) > 0;
}

/* What passes along a branch in an exchange: a vote, or data and perhaps a descriptor. */
struct message {
    struct tutti_error *vote;
    void *data;
    size_t size;
    int *fd;
};

static void bootstrap_send(struct tutti_bootstrap *bootstrap, const struct tutti_branch *branch,
                           struct message message)
{
    if (tutti_bootstrap_is_broken(bootstrap))
        return;
    const struct tutti_patience *patience = &bootstrap->patience;
    const struct header header = {message.size, message.vote ? message.vote->status : 0, false};
    if (header.status)
        message = (struct message){.data = message.vote->text, .size = TUTTI_ERROR_TEXT};
    int rc = tutti_socket_send(patience, branch->fd, branch->rank, &header, sizeof(header), -1);
    if (!rc)
        rc = tutti_socket_send(patience, branch->fd, branch->rank, message.data, message.size,
                               message.fd ? *message.fd : -1);
    if (!rc)
        return;
    if (branch_has_hung_up(branch))
        rc = branch_mourn(bootstrap, branch);
    /* A last word must not pass for the rest of this message. */
    shutdown(branch->fd, SHUT_WR);
    bootstrap_break(bootstrap, rc);
}

static void bootstrap_receive(struct tutti_bootstrap *bootstrap, const struct tutti_branch *branch,
                              struct message message)
{
    if (tutti_bootstrap_is_broken(bootstrap))
        return;
    struct tutti_error news = {0};
    uint64_t size = 0;
    int rc = branch_begin(bootstrap, branch, &size, &news);
    /* A rank that has failed may skip to the next vote. */
    if (!rc && size != message.size)
        rc = tutti_error_restore(&news)
                 ? TUTTI_ERR_REMOTE
                 : tutti_fail(TUTTI_ERR_REMOTE, "rank %d is at another step of init than rank %d",
                              branch->rank, bootstrap->patience.member->rank);
    if (!rc)
        rc = branch_read(bootstrap, branch, message.data, message.size, message.fd);
    if (rc)
        bootstrap_break(bootstrap, rc);
    else if (message.vote)
        *message.vote = news;
}

/* The half of an exchange that ends at the root, and the half that starts there. */
static int bootstrap_turn(struct tutti_bootstrap *bootstrap, struct message up, struct message down)
{
    if (bootstrap->parent) {
        bootstrap_send(bootstrap, bootstrap->parent, up);
        bootstrap_receive(bootstrap, bootstrap->parent, down);
    }
    /* Later children have more below them. */
    for (struct tutti_branch *child = bootstrap->end; child > bootstrap->children; child--)
        bootstrap_send(bootstrap, child - 1, down);
    return tutti_error_restore(&bootstrap->broken);
}

int tutti_bootstrap_gather(struct tutti_bootstrap *bootstrap, const void *mine, size_t size,
                           void **all)
{
    char *table = calloc((size_t)bootstrap->ranks, size);
    if (!table) {
        bootstrap_break(bootstrap, tutti_fail_memory());
        return TUTTI_ERR_SYSTEM;
    }
    struct message up = {.data = table + (size_t)bootstrap->index * size, .size = size};
    const struct message down = {.data = table, .size = (size_t)bootstrap->ranks * size};
    memcpy(up.data, mine, size);
    for (struct tutti_branch *child = bootstrap->children; child < bootstrap->end; child++) {
        const struct message part = {.data = table + (size_t)child->index * size,
                                     .size = (size_t)child->count * size};
        bootstrap_receive(bootstrap, child, part);
        up.size += part.size;
    }
    const int rc = bootstrap_turn(bootstrap, up, down);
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
    const struct message bare = {.data = &byte, .size = 1};
    const struct message laden = {.data = &byte, .size = 1, .fd = fd};
    for (struct tutti_branch *child = bootstrap->children; child < bootstrap->end; child++)
        bootstrap_receive(bootstrap, child, child->index == owner ? laden : bare);
    /* The owner drops the copy that comes back to it. */
    const bool gives = bootstrap->parent && bootstrap->index == owner;
    return bootstrap_turn(bootstrap, gives ? laden : bare, gives ? bare : laden);
}

int tutti_bootstrap_agree(struct tutti_bootstrap *bootstrap, int status)
{
    struct tutti_error mine;
    struct tutti_error first;
    struct tutti_error theirs = {0};
    tutti_error_save(status, &mine);
    if (status)
        status =
            tutti_fail(status, "rank %d failed: %s", bootstrap->patience.member->rank, mine.text);
    tutti_error_save(status, &first);
    for (struct tutti_branch *child = bootstrap->children; child < bootstrap->end; child++)
        bootstrap_receive(bootstrap, child,
                          (struct message){.vote = first.status ? &theirs : &first});
    const struct message vote = {.vote = &first};
    const int rc = bootstrap_turn(bootstrap, vote, vote);
    if (status)
        return tutti_error_restore(&mine);
    if (rc)
        return rc;
    return tutti_error_restore(&first) ? TUTTI_ERR_REMOTE : TUTTI_OK;
}

int tutti_bootstrap_assemble(struct tutti_bootstrap *bootstrap,
                             const struct tutti_patience *patience)
{
    const struct tutti_patience usual = bootstrap->patience;
    bootstrap->patience = *patience;
    const int rc = tutti_bootstrap_agree(bootstrap, TUTTI_OK);
    bootstrap->patience = usual;
    return rc;
}

int tutti_bootstrap_create(const struct tutti_patience *patience, const struct tutti_secret *secret,
                           const struct tutti_circle *circle, struct tutti_bootstrap **bootstrapp)
{
    const int branches = circle->index ? 1 : circle->count - 1;
    int *sockets = malloc((size_t)circle->count * sizeof(*sockets));
    if (!sockets)
        return tutti_fail_memory();
    for (int i = 0; i < circle->count; i++)
        sockets[i] = -1;
    int rc = tutti_rendezvous(patience, secret, circle, sockets);
    if (!rc)
        rc = bootstrap_allocate(patience, circle->index, circle->count, branches, bootstrapp);
    for (int i = 0; !rc && i < branches; i++) {
        const int peer = circle->index ? 0 : i + 1;
        (*bootstrapp)->branches[i] =
            (struct tutti_branch){sockets[peer], tutti_circle_rank(circle, peer), peer, 1};
    }
    for (int i = 0; rc && i < circle->count; i++)
        tutti_descriptor_close(&sockets[i]);
    free(sockets);
    return rc;
}

static int world_check(void *context)
{
    struct tutti_bootstrap *world = context;
    for (struct tutti_branch *branch = world->branches; branch < world->end; branch++) {
        if (branch_has_hung_up(branch))
            return bootstrap_break(world, branch_mourn(world, branch));
    }
    return TUTTI_OK;
}

/* A rank of this host that hangs up may only be passing on a failure, whose cause is on its way. */
static int world_blame(struct tutti_bootstrap *world, int status)
{
    struct tutti_error seen;
    tutti_error_save(status, &seen);
    for (const uint64_t since = tutti_now();
         status == TUTTI_ERR_REMOTE && !tutti_bootstrap_is_broken(world) && !world_check(world) &&
         tutti_now() - since < 200 * TUTTI_MILLISECOND;)
        tutti_back_off(since);
    return bootstrap_break(world, tutti_error_restore(&seen));
}

int tutti_bootstrap_create_near(struct tutti_bootstrap *world, const struct tutti_secret *secret,
                                const struct tutti_circle *circle,
                                struct tutti_bootstrap **bootstrapp)
{
    const struct tutti_patience patience = {world->patience.member, world->patience.deadline,
                                            world_check, world};
    const int rc = tutti_bootstrap_create(&patience, secret, circle, bootstrapp);
    return rc ? world_blame(world, rc) : TUTTI_OK;
}

int tutti_bootstrap_adopt(const struct tutti_patience *patience, const struct tutti_circle *circle,
                          struct tutti_branch *branches, int count, int status,
                          struct tutti_bootstrap **bootstrapp)
{
    if (!status)
        status = bootstrap_allocate(patience, circle->index, circle->count, count, bootstrapp);
    if (!status) {
        memcpy((*bootstrapp)->branches, branches, (size_t)count * sizeof(*branches));
        return TUTTI_OK;
    }
    branches_break(patience->member, branches, branches + count, status);
    for (int i = 0; i < count; i++)
        tutti_descriptor_close(&branches[i].fd);
    return status;
}
