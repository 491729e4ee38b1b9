/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/tree.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "net/descriptor.h"
#include "net/dial.h"
#include "net/door.h"
#include "util/number.h"
#include "util/sync.h"

/* The round of a call that only asks whether the door is still there. */
#define PROBE UINT64_MAX

struct note {
    uint64_t round;
    int32_t rank;
    struct tutti_address address;
};

/* A call that waits for this rank to reach its round. */
struct call {
    int fd;
    struct note note;
    struct call *next;
};

struct neighbour {
    bool known;
    bool called; /* by this rank */
    struct tutti_address address;
};

struct tutti_tree {
    struct tutti_member *member;
    struct tutti_secret secret;
    struct tutti_door *door;
    struct tutti_address address;
    int count;
    int ranks[TUTTI_MOST_NEIGHBOURS];
    struct neighbour neighbours[TUTTI_MOST_NEIGHBOURS];
    pthread_mutex_t lock; /* of the calls */
    struct call *calls;
    atomic_uint arrivals;
};

/* A rank heads the run of ranks that its lowest set bit spans. */
static int tree_span(int rank, int ranks)
{
    return rank ? (int)tutti_min(rank & -rank, ranks - rank) : ranks;
}

int tutti_tree_neighbours(int rank, int ranks, int neighbours[TUTTI_MOST_NEIGHBOURS])
{
    int count = 0;
    if (rank)
        neighbours[count++] = rank & (rank - 1);
    for (int step = 1; step < tree_span(rank, ranks); step *= 2)
        neighbours[count++] = rank + step;
    return count;
}

static struct tutti_secret tree_door_secret(const struct tutti_tree *tree, int32_t rank)
{
    return tutti_secret_derive(&tree->secret, "tree", &rank, sizeof(rank));
}

static void tree_admit(void *context, int fd, const void *bytes)
{
    struct tutti_tree *tree = context;
    struct note note;
    memcpy(&note, bytes, sizeof(note));
    struct call *call = note.round == PROBE ? NULL : malloc(sizeof(*call));
    if (!call) {
        tutti_descriptor_close(&fd);
        return;
    }
    pthread_mutex_lock(&tree->lock);
    *call = (struct call){fd, note, tree->calls};
    tree->calls = call;
    pthread_mutex_unlock(&tree->lock);
    tutti_futex_ring(&tree->arrivals);
}

int tutti_tree_create(struct tutti_member *member, const struct tutti_secret *secret,
                      struct tutti_tree **treep, struct tutti_address *address)
{
    static const struct tutti_keeper keeper = {.admit = tree_admit};
    char text[TUTTI_ADDRESS_TEXT];
    struct tutti_tree *tree = malloc(sizeof(*tree));
    if (!tree)
        return tutti_fail_memory();
    *tree = (struct tutti_tree){member, *secret, .lock = PTHREAD_MUTEX_INITIALIZER};
    tree->count = tutti_tree_neighbours(member->rank, member->ranks, tree->ranks);
    const struct tutti_secret mine = tree_door_secret(tree, member->rank);
    const struct tutti_door_plan plan = {&mine, &keeper, tree, .address = &tree->address};
    const int rc = tutti_door_open_plan(&member->settings, &plan, &tree->door);
    if (rc) {
        free(tree);
        return rc;
    }
    tutti_log(TUTTI_LOG_BOOTSTRAP, "rank %d listens on %s", member->rank,
              tutti_address_describe(&tree->address, text));
    *address = tree->address;
    *treep = tree;
    return TUTTI_OK;
}

void tutti_tree_destroy(struct tutti_tree *tree)
{
    if (!tree)
        return;
    tutti_door_close(tree->door);
    for (struct call *call = tree->calls, *next; call; call = next) {
        next = call->next;
        tutti_descriptor_close(&call->fd);
        free(call);
    }
    free(tree);
}

/* After the first round all are known, so nothing is written that another round reads. */
void tutti_tree_learn(struct tutti_tree *tree, int neighbour, const struct tutti_address *address,
                      bool calls)
{
    for (int i = 0; i < tree->count; i++) {
        if (tree->ranks[i] == neighbour && !tree->neighbours[i].known)
            tree->neighbours[i] = (struct neighbour){true, calls, *address};
    }
}

/* A probe gives up soon, and fails only if the neighbour is gone for certain. */
static int tree_call(const struct tutti_tree *tree, const struct tutti_patience *patience,
                     uint64_t round, int which, int *fd)
{
    const int rank = tree->ranks[which];
    const struct tutti_secret secret = tree_door_secret(tree, rank);
    const struct note note = {round, tree->member->rank, tree->address};
    const struct tutti_dial dial = {&tree->neighbours[which].address,
                                    &secret,
                                    .patience = patience,
                                    .limit = round == PROBE ? 4 * TUTTI_SECOND : 0,
                                    .note = &note,
                                    .note_size = sizeof(note)};
    const int rc = tutti_dial(&dial, fd);
    if (!rc) {
        tutti_descriptor_guard(*fd);
        return TUTTI_OK;
    }
    struct tutti_error cause;
    tutti_error_save(rc, &cause);
    const int impatience = tutti_patience_check(patience);
    if (impatience || (round == PROBE && rc != TUTTI_ERR_REMOTE))
        return impatience;
    if (rc == TUTTI_ERR_REMOTE)
        return tutti_fail(rc, "rank %d has exited, aborted or failed: %s", rank, cause.text);
    return tutti_fail(rc, "rank %d cannot reach rank %d: %s", note.rank, rank, cause.text);
}

/* Takes the calls of a round that have come. Returns a branch that is still missing, or NULL. */
static const struct tutti_branch *tree_claim(struct tutti_tree *tree, uint64_t round,
                                             struct tutti_branch *branches)
{
    const struct tutti_branch *missing = NULL;
    pthread_mutex_lock(&tree->lock);
    for (struct tutti_branch *branch = branches; branch < branches + tree->count; branch++) {
        struct call **link = &tree->calls;
        while (*link && ((*link)->note.round != round || (*link)->note.rank != branch->rank))
            link = &(*link)->next;
        struct call *call = *link;
        if (call && branch->fd < 0) {
            branch->fd = call->fd;
            tutti_tree_learn(tree, branch->rank, &call->note.address, false);
            *link = call->next;
            free(call);
        }
        if (branch->fd < 0 && !missing)
            missing = branch;
    }
    pthread_mutex_unlock(&tree->lock);
    return missing;
}

/* A neighbour that ends before it has called leaves no other trace. */
static int tree_probe(const struct tutti_tree *tree, const struct tutti_patience *patience,
                      const struct tutti_branch *branches)
{
    int rc = TUTTI_OK;
    for (int i = 0, fd = -1; i < tree->count && !rc; i++) {
        if (branches[i].fd < 0 && tree->neighbours[i].known)
            rc = tree_call(tree, patience, PROBE, i, &fd);
        tutti_descriptor_close(&fd);
    }
    return rc;
}

static int tree_await(struct tutti_tree *tree, const struct tutti_patience *patience,
                      uint64_t round, struct tutti_branch *branches)
{
    struct tutti_stall stall = {.since = tutti_now()};
    uint64_t next_probe = stall.since + TUTTI_SECOND;
    int rc = TUTTI_OK;
    while (!rc) {
        const unsigned arrivals = atomic_load(&tree->arrivals);
        const struct tutti_branch *missing = tree_claim(tree, round, branches);
        if (!missing)
            break;
        const uint64_t seconds = tutti_stall_due(&stall, tree->member);
        if (seconds)
            tutti_log(TUTTI_LOG_WARN, "rank %d has waited %" PRIu64 " s in init for rank %d",
                      tree->member->rank, seconds, missing->rank);
        if (tutti_now() > next_probe) {
            rc = tree_probe(tree, patience, branches);
            next_probe = tutti_now() + TUTTI_SECOND;
        } else {
            rc = tutti_patience_check(patience);
        }
        if (!rc)
            tutti_futex_wait(&tree->arrivals, arrivals, 50 * TUTTI_MILLISECOND);
    }
    return rc;
}

int tutti_tree_connect(struct tutti_tree *tree, const struct tutti_patience *patience,
                       uint64_t round, struct tutti_bootstrap **bootstrapp)
{
    struct tutti_branch branches[TUTTI_MOST_NEIGHBOURS] = {0};
    const int count = tree->count;
    int rc = TUTTI_OK;
    for (int i = 0; i < count; i++) {
        const int rank = tree->ranks[i];
        branches[i] = (struct tutti_branch){-1, rank, rank, tree_span(rank, tree->member->ranks)};
        if (!rc && tree->neighbours[i].called)
            rc = tree_call(tree, patience, round, i, &branches[i].fd);
    }
    if (!rc)
        rc = tree_await(tree, patience, round, branches);
    if (rc)
        tree_claim(tree, round, branches);
    return tutti_bootstrap_adopt(patience, branches, count, rc, bootstrapp);
}
