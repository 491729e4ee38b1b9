/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens the hub for its first link, and closes it after its last. */
#include "config.h"

#include "tcp/hub.h"

#include <sodium.h>
#include <sys/resource.h>

#include "net/door.h"

struct tcp_hub tutti_hub;

/* Held while the hub opens or closes. No thread of the hub takes it. */
static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static int users;
static struct tutti_door *door;

void tutti_hub_freeze(void)
{
    /* A mutex is not fair, so those who spin are asked to stand back. */
    atomic_fetch_add(&tutti_hub.freezers, 1);
    for (int lane = 0; lane < TCP_LANES; lane++)
        pthread_mutex_lock(&tutti_hub.lanes[lane].lock);
    pthread_mutex_lock(&tutti_hub.peers_lock);
}

void tutti_hub_thaw(void)
{
    pthread_mutex_unlock(&tutti_hub.peers_lock);
    for (int lane = 0; lane < TCP_LANES; lane++)
        pthread_mutex_unlock(&tutti_hub.lanes[lane].lock);
    atomic_fetch_sub(&tutti_hub.freezers, 1);
}

static void hub_reset(void)
{
    memset(&tutti_hub, 0, sizeof(tutti_hub));
    pthread_mutex_init(&tutti_hub.peers_lock, NULL);
    for (int lane = 0; lane < TCP_LANES; lane++) {
        pthread_mutex_init(&tutti_hub.lanes[lane].lock, NULL);
        tutti_hub.lanes[lane].pipe = (struct tcp_pipe){.ends = {-1, -1}};
    }
}

/* A forked child has none of the threads, and its copies of the descriptors are closed. */
static void hub_disown(void)
{
    hub_reset();
    control = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    users = 0;
    door = NULL;
}

static void hub_prepare(void)
{
    hub_reset();
    pthread_atfork(NULL, NULL, hub_disown);
}

static void hub_close(void)
{
    tutti_door_close(door);
    door = NULL;
    atomic_store(&tutti_hub.closing, true);
    /* Lane 0 goes first, as it starts the others and answers strangers. */
    tutti_lane_stop(0);
    tutti_peer_sweep();
    for (int lane = 1; lane < TCP_LANES; lane++)
        tutti_lane_stop(lane);
    tutti_hub_freeze();
    tutti_intake_adopt();
    for (struct tcp_lane *lane = tutti_hub.lanes; lane < tutti_hub.lanes + TCP_LANES; lane++) {
        while (!LIST_EMPTY(&lane->intakes))
            tutti_intake_close(LIST_FIRST(&lane->intakes));
        tutti_splice_close(&lane->pipe);
        if (atomic_exchange(&lane->started, false)) {
            tutti_descriptor_close(&lane->epoll);
            tutti_descriptor_close(&lane->kick);
        }
    }
    tutti_hub_thaw();
    atomic_store(&tutti_hub.closing, false);
}

/* An all-to-all needs sockets to every rank. NCCL's rendezvous raises this limit too. */
static void hub_allow_sockets(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static int hub_open(const struct tutti_settings *settings)
{
    hub_allow_sockets();
    struct tutti_secret secret = {.guessable = false};
    randombytes_buf(secret.bytes, sizeof(secret.bytes));
    memcpy(tutti_hub.card.key, secret.bytes, sizeof(secret.bytes));
    int rc = tutti_lane_start(0);
    if (!rc)
        rc = tutti_door_open(settings, &secret, tutti_intake_admit, NULL, &door,
                             &tutti_hub.card.address);
    if (rc)
        hub_close();
    return rc;
}

int tutti_hub_join(const struct tutti_settings *settings)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hub_prepare);
    pthread_mutex_lock(&control);
    const int rc = users ? TUTTI_OK : hub_open(settings);
    users += !rc;
    pthread_mutex_unlock(&control);
    return rc;
}

void tutti_hub_leave(void)
{
    pthread_mutex_lock(&control);
    if (--users == 0)
        hub_close();
    else
        tutti_peer_sweep();
    pthread_mutex_unlock(&control);
}
