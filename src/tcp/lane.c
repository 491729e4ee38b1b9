/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane is one socket to and from each peer, and the thread that looks after them. */
#include "config.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "tcp/hub.h"
#include "util/sync.h"
#include "util/thread.h"

/* The pieces of one call come closer together than this, and a wake-up costs a good part of it. */
#define SPIN_TIME (200 * TUTTI_MICROSECOND)

enum {
    /* With nobody waiting on lane 0, probes are still answered this often. */
    TICK_MILLISECONDS = 100,
    /* Reading this many sockets in vain takes no longer than asking epoll first. */
    FEW_INTAKES = 3,
    EVENTS = 32,
};

int tutti_lane_watch(int lane, int operation, struct tcp_socket *socket, unsigned events)
{
    struct epoll_event event = {events, {.ptr = socket}};
    return epoll_ctl(tutti_hub.lanes[lane].epoll, operation, socket->fd, &event)
               ? tutti_fail_errno("epoll_ctl")
               : TUTTI_OK;
}

void tutti_lane_kick(int lane)
{
    eventfd_write(tutti_hub.lanes[lane].kick, 1);
}

static bool lane_serve(struct tcp_lane *lane)
{
    struct epoll_event events[EVENTS];
    bool moved = false;
    if (lane == tutti_hub.lanes && lane->intake_count <= FEW_INTAKES &&
        !atomic_load(&lane->watched)) {
        for (struct tcp_intake *in = LIST_FIRST(&lane->intakes), *next; in; in = next) {
            next = LIST_NEXT(in, link);
            moved |= tutti_intake_read(in);
        }
        return moved;
    }
    const int count = epoll_wait(lane->epoll, events, EVENTS, 0);
    for (int i = 0; i < count; i++) {
        struct tcp_socket *socket = events[i].data.ptr;
        if (socket->is_outlet)
            tutti_outlet_flush((struct tcp_outlet *)socket);
        else
            tutti_intake_read((struct tcp_intake *)socket);
    }
    return count > 0;
}

bool tutti_lane_pump(int index)
{
    struct tcp_lane *lane = &tutti_hub.lanes[index];
    if (atomic_load_explicit(&tutti_hub.freezers, memory_order_relaxed) ||
        pthread_mutex_trylock(&lane->lock) != 0)
        return false;
    if (index == 0)
        tutti_intake_adopt();
    const bool moved = lane_serve(lane);
    pthread_mutex_unlock(&lane->lock);
    return moved;
}

static void lane_block(const struct tcp_lane *lane)
{
    const bool first = lane == tutti_hub.lanes;
    struct pollfd fds[] = {{lane->kick, POLLIN, 0}, {lane->epoll, POLLIN, 0}};
    eventfd_t kicks;
    poll(fds, !first || atomic_load(&tutti_hub.dozers) ? 2 : 1, first ? TICK_MILLISECONDS : -1);
    if (fds[0].revents)
        eventfd_read(lane->kick, &kicks);
}

static void *lane_run(void *argument)
{
    const struct tcp_lane *lane = argument;
    const int index = (int)(lane - tutti_hub.lanes);
    uint64_t moved = 0;
    while (!atomic_load(&tutti_hub.closing)) {
        if (tutti_lane_pump(index)) {
            moved = tutti_now();
            continue;
        }
        sched_yield();
        if (index == 0 || tutti_now() - moved > SPIN_TIME)
            lane_block(lane);
    }
    return NULL;
}

static int lane_create(struct tcp_lane *lane)
{
    lane->epoll = epoll_create1(EPOLL_CLOEXEC);
    lane->kick = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const int rc = lane->epoll < 0 || lane->kick < 0
                       ? tutti_fail_errno("preparing to wait for sockets")
                       : tutti_thread_start(lane_run, lane, &lane->thread);
    if (rc) {
        close(lane->epoll);
        close(lane->kick);
    }
    atomic_store(&lane->started, !rc);
    return rc;
}

int tutti_lane_start(int index)
{
    struct tcp_lane *lane = &tutti_hub.lanes[index];
    pthread_mutex_lock(&lane->lock);
    const int rc = atomic_load(&lane->started) ? TUTTI_OK : lane_create(lane);
    pthread_mutex_unlock(&lane->lock);
    return rc;
}

void tutti_lane_stop(int index)
{
    if (!atomic_load(&tutti_hub.lanes[index].started))
        return;
    tutti_lane_kick(index);
    pthread_join(tutti_hub.lanes[index].thread, NULL);
}

void tutti_tcp_doze(bool begins)
{
    if (atomic_fetch_add(&tutti_hub.dozers, begins ? 1 : -1) == 0)
        tutti_lane_kick(0);
}
