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

/* The round of a call that only asks whether the door is still there, and for the placard. */
#define PROBE UINT64_MAX
#define NOBODY (-1)

struct note {
    uint64_t round;
    int32_t rank;
    struct tutti_address address;
};

/* A call that waits for this rank to reach its round. One from NOBODY marks a failed round. */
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

/* One attempt to connect this rank to its neighbours. */
struct round {
    uint64_t number;
    int count;
    struct tutti_branch branches[TUTTI_MOST_NEIGHBOURS];
    struct neighbour neighbours[TUTTI_MOST_NEIGHBOURS];
};

struct tutti_tree {
    struct tutti_member *member;
    struct tutti_secret secret;
    struct tutti_door *door;
    struct tutti_address address;
    struct round first;
    struct tutti_address *directory; /* by rank */
    pthread_mutex_t lock;            /* of the calls */
    struct call *calls;
    atomic_uint arrivals;
    struct tutti_placard *placard;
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

static void round_plan(struct round *round, const struct tutti_circle *circle)
{
    int indices[TUTTI_MOST_NEIGHBOURS];
    round->count = tutti_tree_neighbours(circle->index, circle->count, indices);
    for (int i = 0; i < round->count; i++)
        round->branches[i] =
            (struct tutti_branch){-1, tutti_circle_rank(circle, indices[i]), indices[i],
                                  tree_span(indices[i], circle->count)};
}

static void round_learn(struct round *round, int rank, const struct tutti_address *address,
                        bool calls)
{
    for (int i = 0; i < round->count; i++) {
        if (round->branches[i].rank == rank && !round->neighbours[i].known)
            round->neighbours[i] = (struct neighbour){true, calls, *address};
    }
}

static struct tutti_secret tree_door_secret(const struct tutti_tree *tree, int32_t rank)
{
    return tutti_secret_derive(&tree->secret, "tree", &rank, sizeof(rank));
}

/* Needs the lock. */
static struct call **tree_find(struct tutti_tree *tree, uint64_t round, int rank)
{
    struct call **link = &tree->calls;
    while (*link && ((*link)->note.round != round || (*link)->note.rank != rank))
        link = &(*link)->next;
    return link;
}

/* Hanging up tells a late caller that its round has failed here. */
static void tree_admit(void *context, int fd, const void *bytes)
{
    struct tutti_tree *tree = context;
    struct note note;
    memcpy(&note, bytes, sizeof(note));
    if (note.round == PROBE && note.rank >= 0 && note.rank < tree->member->ranks) {
        const uint64_t answer = tutti_placard_read(tree->placard, note.rank);
        send(fd, &answer, sizeof(answer), MSG_NOSIGNAL);
    }
    pthread_mutex_lock(&tree->lock);
    const bool wanted = note.round != PROBE && !*tree_find(tree, note.round, NOBODY);
    struct call *call = wanted ? malloc(sizeof(*call)) : NULL;
    if (call) {
        *call = (struct call){fd, note, tree->calls};
        tree->calls = call;
    }
    pthread_mutex_unlock(&tree->lock);
    if (call)
        tutti_futex_ring(&tree->arrivals);
    else
        tutti_descriptor_close(&fd);
}

int tutti_tree_create(struct tutti_member *member, const struct tutti_secret *secret,
                      struct tutti_tree **treep, struct tutti_address *address)
{
    static const struct tutti_keeper keeper = {.admit = tree_admit};
    char text[TUTTI_ADDRESS_TEXT];
    struct tutti_tree *tree = calloc(1, sizeof(*tree) + tutti_placard_size(member->ranks));
    if (!tree)
        return tutti_fail_memory();
    *tree = (struct tutti_tree){member, *secret, .lock = PTHREAD_MUTEX_INITIALIZER,
                                .placard = (struct tutti_placard *)(tree + 1)};
    round_plan(&tree->first, &(struct tutti_circle){NULL, member->ranks, member->rank});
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
    free(tree->directory);
    free(tree);
}

void tutti_tree_learn(struct tutti_tree *tree, int neighbour, const struct tutti_address *address,
                      bool calls)
{
    round_learn(&tree->first, neighbour, address, calls);
}

/* A probe gives up soon, and fails only if the neighbour is gone for certain. */
static int tree_call(const struct tutti_tree *tree, const struct tutti_patience *patience, int rank,
                     const struct tutti_address *address, uint64_t round, int *fd)
{
    const bool probes = round == PROBE;
    const struct tutti_secret secret = tree_door_secret(tree, rank);
    const struct note note = {round, tree->member->rank, tree->address};
    const struct tutti_dial dial = {address,
                                    &secret,
                                    .patience = patience,
                                    .limit = probes ? 4 * TUTTI_SECOND : 0,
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
    if (impatience || (probes && rc != TUTTI_ERR_REMOTE))
        return impatience;
    char name[TUTTI_NAME_TEXT];
    tutti_member_name(tree->member, rank, name);
    if (rc == TUTTI_ERR_REMOTE)
        return tutti_fail(rc, "%s has exited, aborted or failed: %s", name, cause.text);
    return tutti_fail(rc, "rank %d cannot reach %s: %s", note.rank, name, cause.text);
}

/* Takes the calls of a round that have come. Returns a branch that is still missing, or NULL. */
static const struct tutti_branch *tree_claim(struct tutti_tree *tree, struct round *round)
{
    struct tutti_branch *branches = round->branches;
    const struct tutti_branch *missing = NULL;
    pthread_mutex_lock(&tree->lock);
    for (struct tutti_branch *branch = branches; branch < branches + round->count; branch++) {
        struct call **link = tree_find(tree, round->number, branch->rank);
        struct call *call = *link;
        if (call && branch->fd < 0) {
            branch->fd = call->fd;
            round_learn(round, branch->rank, &call->note.address, false);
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
                      const struct round *round)
{
    int rc = TUTTI_OK;
    for (int i = 0, fd = -1; i < round->count && !rc; i++) {
        if (round->branches[i].fd < 0 && round->neighbours[i].known)
            rc = tree_call(tree, patience, round->branches[i].rank, &round->neighbours[i].address,
                           PROBE, &fd);
        tutti_descriptor_close(&fd);
    }
    return rc;
}

static int tree_await(struct tutti_tree *tree, const struct tutti_patience *patience,
                      struct round *round)
{
    struct tutti_stall stall = {.since = tutti_now()};
    uint64_t next_probe = stall.since + TUTTI_SECOND;
    int rc = TUTTI_OK;
    while (!rc) {
        const unsigned arrivals = atomic_load(&tree->arrivals);
        const struct tutti_branch *missing = tree_claim(tree, round);
        if (!missing)
            break;
        const uint64_t seconds = tutti_stall_due(&stall, tree->member);
        if (seconds)
            tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                       "rank %d has waited %" PRIu64 " s in init for rank %d", tree->member->rank,
                       seconds, missing->rank);
        if (tutti_now() > next_probe) {
            rc = tree_probe(tree, patience, round);
            next_probe = tutti_now() + TUTTI_SECOND;
        } else {
            rc = tutti_patience_check(patience);
        }
        if (!rc)
            tutti_futex_wait(&tree->arrivals, arrivals, 50 * TUTTI_MILLISECOND);
    }
    return rc;
}

static int tree_hold(struct tutti_tree *tree, const struct tutti_patience *patience,
                     const struct tutti_circle *circle, struct round *round,
                     struct tutti_bootstrap **bootstrapp)
{
    int rc = TUTTI_OK;
    for (int i = 0; i < round->count && !rc; i++) {
        if (round->neighbours[i].called)
            rc = tree_call(tree, patience, round->branches[i].rank, &round->neighbours[i].address,
                           round->number, &round->branches[i].fd);
    }
    if (!rc)
        rc = tree_await(tree, patience, round);
    if (rc) {
        tree_admit(tree, -1, &(struct note){.round = round->number, .rank = NOBODY});
        tree_claim(tree, round);
    }
    return tutti_bootstrap_adopt(patience, circle, round->branches, round->count, rc, bootstrapp);
}

int tutti_tree_connect(struct tutti_tree *tree, const struct tutti_patience *patience,
                       struct tutti_bootstrap **bootstrapp)
{
    const struct tutti_circle all = {NULL, tree->member->ranks, tree->member->rank};
    return tree_hold(tree, patience, &all, &tree->first, bootstrapp);
}

int tutti_tree_survey(struct tutti_tree *tree, struct tutti_bootstrap *world)
{
    return tutti_bootstrap_gather(world, &tree->address, sizeof(tree->address),
                                  (void **)&tree->directory);
}

int tutti_tree_convene(struct tutti_tree *tree, const struct tutti_patience *patience,
                       uint64_t number, const struct tutti_circle *circle,
                       struct tutti_bootstrap **bootstrapp)
{
    struct round round = {.number = number};
    round_plan(&round, circle);
    for (int i = 0; i < round.count; i++) {
        const struct tutti_branch *branch = &round.branches[i];
        round_learn(&round, branch->rank, &tree->directory[branch->rank],
                    branch->index < circle->index);
    }
    return tree_hold(tree, patience, circle, &round, bootstrapp);
}

struct tutti_placard *tutti_tree_placard(struct tutti_tree *tree)
{
    return tree->placard;
}

int tutti_tree_ask(struct tutti_tree *tree, struct tutti_member *waiter, int rank, uint64_t *answer)
{
    struct tutti_patience patience = {.member = waiter};
    int fd = -1;
    const int rc = tree_call(tree, &patience, rank, &tree->directory[rank], PROBE, &fd);
    patience.deadline = tutti_now() + TUTTI_SECOND;
    if (rc || fd < 0 || tutti_socket_receive(&patience, fd, rank, answer, sizeof(*answer), NULL))
        *answer = 0;
    tutti_descriptor_close(&fd);
    return rc;
}
