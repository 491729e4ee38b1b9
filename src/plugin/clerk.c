/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A link's thread for connecting, registering and closing, which are slow and may call CUDA. Each
 * link needs its own, as it would have under NCCL: a plugin may share one endpoint among all
 * connections that a thread has made, and end them all when one is closed with a receive posted.
 */
#include "config.h"

#include "plugin/parts.h"
#include "util/thread.h"

#define LONG_SLEEP (3600 * TUTTI_SECOND)
#define SHORTEST_NAP (20 * TUTTI_MICROSECOND)
#define LONGEST_NAP (100 * TUTTI_MILLISECOND)

static void clerk_run_errand(struct plugin_link *link)
{
    struct plugin_clerk *clerk = &link->clerk;
    const plugin_errand_fn errand = atomic_exchange(&clerk->errand, NULL);
    if (!errand)
        return;
    tutti_error_save(errand(link, clerk->argument), &clerk->outcome);
    tutti_futex_ring(&clerk->answers);
}

static void *clerk_run(void *argument)
{
    struct plugin_link *link = argument;
    struct plugin_clerk *clerk = &link->clerk;
    unsigned rings = 0;
    if (link->setup.enter)
        link->setup.enter(link->setup.gpu);
    for (uint64_t since = tutti_now();;) {
        const unsigned latest = atomic_load(&clerk->rings);
        since = latest == rings ? since : tutti_now();
        rings = latest;
        clerk_run_errand(link);
        if (clerk->leaves)
            return NULL;
        const bool waits = tutti_connect_tend(link);
        const uint64_t nap = tutti_min((tutti_now() - since) / 16 + SHORTEST_NAP, LONGEST_NAP);
        tutti_futex_wait(&clerk->rings, rings, waits ? nap : LONG_SLEEP);
    }
}

int tutti_clerk_start(struct plugin_link *link)
{
    const int rc = tutti_thread_start(clerk_run, link, &link->clerk.thread);
    link->clerk.running = !rc;
    return rc;
}

void tutti_clerk_wake(struct plugin_link *link)
{
    tutti_futex_ring(&link->clerk.rings);
}

/* Until all errands are over. Needs the turn. */
static void clerk_await(struct plugin_clerk *clerk, uint64_t patience)
{
    const uint64_t since = tutti_now();
    for (uint64_t waited = 0; waited < patience && clerk->answers != clerk->errands;
         waited = tutti_now() - since)
        tutti_futex_wait(&clerk->answers, clerk->errands - 1,
                         tutti_min(patience - waited, LONG_SLEEP));
}

/* Needs the turn. */
static void clerk_send(struct plugin_link *link, plugin_errand_fn errand, void *argument,
                       uint64_t patience)
{
    struct plugin_clerk *clerk = &link->clerk;
    clerk_await(clerk, UINT64_MAX);
    clerk->errands++;
    clerk->argument = argument;
    atomic_store(&clerk->errand, errand);
    tutti_clerk_wake(link);
    clerk_await(clerk, patience);
}

int tutti_clerk_ask(struct plugin_link *link, plugin_errand_fn errand, void *argument)
{
    struct plugin_clerk *clerk = &link->clerk;
    pthread_mutex_lock(&clerk->turn);
    clerk_send(link, errand, argument, UINT64_MAX);
    const int rc = clerk->outcome.status ? tutti_error_restore(&clerk->outcome) : TUTTI_OK;
    pthread_mutex_unlock(&clerk->turn);
    return rc;
}

void tutti_clerk_urge(struct plugin_link *link, plugin_errand_fn errand, uint64_t patience)
{
    pthread_mutex_lock(&link->clerk.turn);
    clerk_send(link, errand, NULL, patience);
    pthread_mutex_unlock(&link->clerk.turn);
}

static int clerk_leave(struct plugin_link *link, void *)
{
    link->clerk.leaves = true;
    return TUTTI_OK;
}

void tutti_clerk_stop(struct plugin_link *link)
{
    tutti_clerk_ask(link, clerk_leave, NULL);
    pthread_join(link->clerk.thread, NULL);
}
