/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writes data over lines that a peer has read. If the cores share no cache, winning those lines
 * back can take thrice as long as sending the data through memory. Nothing tells which holds, as
 * ranks move and a virtual machine's topology is made up, so a writer times both ways now and then.
 * Its readers need not know.
 */
#include "config.h"

#include "host/island.h"

enum {
    /* The last posts of a spell are timed, and the faster counts: one may be interrupted. */
    POST_SAMPLES = 2,
    /* Of these, the first goes the usual way and the second the other. The rest are not timed. */
    POST_SPELLS = 64,
};

/* The fence that ends a stream weighs more on a small post, so each power of two has its habit. */
static struct host_habit *post_habit(struct host_pair *pair, uint64_t bytes)
{
    const int doublings = 63 - __builtin_clzll((bytes - 1) / HOST_SMALL_POST);
    return &pair->habits[tutti_min(doublings, HOST_HABITS - 1)];
}

static void post_time(const struct tutti_host *host, struct host_habit *habit, char *to,
                      const char *from, uint64_t bytes, bool streams)
{
    const uint64_t start = tutti_now();
    tutti_host_copy(host, to, from, bytes, streams);
    /* Orders nothing that a peer needs: it waits for the stores. */
    tutti_fence();
    const float cost = (float)(tutti_now() - start) / (float)bytes;
    if (habit->costs[streams] == 0 || cost < habit->costs[streams])
        habit->costs[streams] = cost;
}

/* A stream also costs its readers a trip to memory, so it must win clearly. */
static void post_decide(struct host_habit *habit)
{
    habit->streams = 3 * habit->costs[true] < 2 * habit->costs[false];
    habit->costs[false] = habit->costs[true] = 0;
}

void tutti_host_post_large(const struct tutti_host *host, struct host_pair *pair, char *to,
                           const char *from, uint64_t bytes)
{
    struct host_habit *habit = post_habit(pair, bytes);
    /* Before the samples, each place in both slots is written once in the same way. */
    const uint32_t spell =
        2 * (uint32_t)tutti_max(host->shape.ranks - 1, HOST_PLACES) + POST_SAMPLES;
    const uint32_t post = habit->posts;
    habit->posts = post + 1 < POST_SPELLS * spell ? post + 1 : 0;
    const bool streams = habit->streams != (post >= spell && post < 2 * spell);
    if (post < 2 * spell && post % spell >= spell - POST_SAMPLES)
        post_time(host, habit, to, from, bytes, streams);
    else
        tutti_host_copy(host, to, from, bytes, streams);
    if (habit->posts == 2 * spell)
        post_decide(habit);
}
