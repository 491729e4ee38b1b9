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

/* A lane's turns in one call come closer together than this, and a wake-up would hold the call up.
 */
#define SPIN_TIME TUTTI_MILLISECOND

enum {
    /* With nobody waiting on lane 0, probes are still answered this often. So are paths watched. */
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

bool tutti_lane_flush(int index)
{
    struct tcp_lane *lane = &tutti_hub.lanes[index];
    if (!atomic_load_explicit(&lane->due, memory_order_relaxed))
        return false;
    for (struct tcp_outlet *outlet = atomic_exchange(&lane->due, NULL), *next; outlet;
         outlet = next) {
        next = outlet->next_due;
        tutti_outlet_flush(outlet, true);
    }
    return true;
}

static bool lane_serve(struct tcp_lane *lane)
{
    struct epoll_event events[EVENTS];
    bool moved = false;
    if (lane->intake_count <= FEW_INTAKES && !atomic_load(&lane->watched)) {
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
            tutti_outlet_serve((struct tcp_outlet *)socket, events[i].events);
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
    bool moved = tutti_lane_flush(index);
    lane->has_waited = !lane_serve(lane);
    moved |= !lane->has_waited;
    if (atomic_load_explicit(&lane->unsettled, memory_order_relaxed))
        moved |= tutti_backlogs_settle(lane, !moved);
    pthread_mutex_unlock(&lane->lock);
    return moved;
}

static void lane_block(struct tcp_lane *lane)
{
    const bool first = lane == tutti_hub.lanes;
    struct pollfd fds[] = {{lane->kick, POLLIN, 0}, {lane->epoll, POLLIN, 0}};
    eventfd_t kicks;
    /* Pairs with outlet_make_due(). Whoever hands lane 0 a parcel goes on to pump it. */
    atomic_store(&lane->asleep, !first);
    const bool serves = !first || atomic_load(&tutti_hub.dozers);
    /* No event tells of an acknowledgement. */
    const bool looks = serves && atomic_load(&lane->unsettled_count);
    if (!atomic_load(&lane->due))
        poll(fds, serves ? 2 : 1, looks ? 1 : first ? TICK_MILLISECONDS : -1);
    atomic_store(&lane->asleep, false);
    if (fds[0].revents)
        eventfd_read(lane->kick, &kicks);
}

static void *lane_run(void *argument)
{
    struct tcp_lane *lane = argument;
    const int index = (int)(lane - tutti_hub.lanes);
    for (uint64_t stirred = 0, watched = 0; !atomic_load(&tutti_hub.closing);) {
        if (index == 0 && stirred - watched >= TICK_MILLISECONDS * TUTTI_MILLISECOND)
            tutti_peers_watch(watched = stirred);
        if (tutti_lane_pump(index)) {
            stirred = tutti_now();
            continue;
        }
        sched_yield();
        if (index == 0 || tutti_now() - stirred > SPIN_TIME) {
            lane_block(lane);
            stirred = tutti_now();
        }
    }
    return NULL;
}

static int lane_create(struct tcp_lane *lane)
{
    lane->epoll = tutti_descriptor_guard(epoll_create1(EPOLL_CLOEXEC));
    lane->kick = tutti_descriptor_guard(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    const int rc = lane->epoll < 0 || lane->kick < 0
                       ? tutti_fail_errno("preparing to wait for sockets")
                       : tutti_thread_start(lane_run, lane, &lane->thread);
    if (rc) {
        tutti_descriptor_close(&lane->epoll);
        tutti_descriptor_close(&lane->kick);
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
