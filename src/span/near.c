/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/near.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "util/error.h"
#include "util/sync.h"

enum {
    /* Words with different writers stay this far apart: processors fetch lines in pairs. */
    LINE = 128,
    RING_BYTES = 64 * 1024,
    NEAR_EAGER = 8 * 1024,
};

struct near_ring {
    alignas(LINE) uint64_t written; /* bytes, ever */
    alignas(LINE) uint64_t read;
    alignas(LINE) char bytes[RING_BYTES];
};

/* A frame that waits for room in its ring, or for the GPU to make its put. */
struct near_parcel {
    struct tutti_frame frame;
    struct tutti_work copy; /* has no bytes once it is submitted */
    uint64_t ticket;
    atomic_int *pending;
    TAILQ_ENTRY(near_parcel) link;
    char payload[];
};

struct near_link {
    struct tutti_link base;
    const struct tutti_near_setup *setup;
    int index;
    int ranks;
    TAILQ_HEAD(, near_parcel) parcels;
    uint64_t seen[]; /* by peer: what it has read of our ring, as last looked at */
};

/* Pages are touched on first use, so the rings of pairs that never talk cost little. */
size_t tutti_near_bytes(int ranks)
{
    return (size_t)ranks * (LINE + (size_t)ranks * sizeof(struct near_ring));
}

struct tutti_bell *tutti_near_bell(char *lines, int index)
{
    return (struct tutti_bell *)(lines + (size_t)index * LINE);
}

static struct near_ring *near_ring(const struct near_link *link, int writer, int reader)
{
    struct near_ring *rings = (struct near_ring *)tutti_near_bell(link->setup->lines, link->ranks);
    return rings + (size_t)reader * (size_t)link->ranks + writer;
}

static void ring_write(struct near_ring *ring, uint64_t at, const void *data, size_t bytes)
{
    const size_t first = tutti_min(bytes, RING_BYTES - at % RING_BYTES);
    memcpy(ring->bytes + at % RING_BYTES, data, first);
    memcpy(ring->bytes, (const char *)data + first, bytes - first);
}

static void ring_read(const struct near_ring *ring, uint64_t at, void *data, size_t bytes)
{
    const size_t first = tutti_min(bytes, RING_BYTES - at % RING_BYTES);
    memcpy(data, ring->bytes + at % RING_BYTES, first);
    memcpy((char *)data + first, ring->bytes, bytes - first);
}

static uint64_t ring_record(const struct tutti_frame *frame)
{
    return tutti_round_up(sizeof(*frame) + frame->bytes, LINE);
}

/* Says whether there was room. */
static bool near_write(struct near_link *link, const struct tutti_frame *frame, const void *payload)
{
    const int peer = link->setup->map->index_of[frame->target];
    struct near_ring *ring = near_ring(link, link->index, peer);
    const uint64_t at = ring->written;
    const uint64_t end = at + ring_record(frame);
    /* Pairs with the release in near_read(). */
    if (end - link->seen[peer] > RING_BYTES)
        link->seen[peer] = tutti_acquire(&ring->read);
    if (end - link->seen[peer] > RING_BYTES)
        return false;
    ring_write(ring, at, frame, sizeof(*frame));
    if (payload)
        ring_write(ring, at + sizeof(*frame), payload, frame->bytes);
    /* Pairs with the acquire in near_read(). */
    tutti_release(&ring->written, end);
    tutti_bell_ring(tutti_near_bell(link->setup->lines, peer));
    return true;
}

static int near_read(const struct near_link *link, int peer)
{
    struct near_ring *ring = near_ring(link, peer, link->index);
    const uint64_t written = tutti_acquire(&ring->written);
    uint64_t at = ring->read;
    if (at == written)
        return TUTTI_OK;
    for (struct tutti_frame frame; at != written; at += ring_record(&frame)) {
        ring_read(ring, at, &frame, sizeof(frame));
        struct tutti_letter *letter = tutti_letter_create(&frame);
        if (!letter)
            return tutti_fail_memory();
        ring_read(ring, at + sizeof(frame), letter->payload, frame.bytes);
        tutti_inbox_deliver(link->setup->inbox, letter);
    }
    tutti_release(&ring->read, at);
    tutti_bell_ring(tutti_near_bell(link->setup->lines, peer));
    return TUTTI_OK;
}

static void near_flush(struct near_link *link)
{
    struct tutti_mover *mover = link->setup->mover;
    for (struct near_parcel *parcel = TAILQ_FIRST(&link->parcels), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        if (parcel->copy.bytes && (parcel->ticket = mover->submit(mover, &parcel->copy)))
            parcel->copy.bytes = 0;
        if (parcel->copy.bytes || (parcel->ticket && parcel->ticket > mover->finished) ||
            !near_write(link, &parcel->frame, parcel->payload))
            continue;
        if (parcel->pending)
            atomic_fetch_sub(parcel->pending, 1);
        TAILQ_REMOVE(&link->parcels, parcel, link);
        free(parcel);
    }
}

static int near_queue(struct near_link *link, const struct tutti_frame *frame, const void *payload,
                      struct tutti_work copy, atomic_int *pending)
{
    struct near_parcel *parcel = malloc(sizeof(*parcel) + frame->bytes);
    if (!parcel)
        return tutti_fail_memory();
    *parcel = (struct near_parcel){.frame = *frame, .copy = copy, .pending = pending};
    if (payload)
        memcpy(parcel->payload, payload, frame->bytes);
    if (pending)
        atomic_fetch_add(pending, 1);
    TAILQ_INSERT_TAIL(&link->parcels, parcel, link);
    return TUTTI_OK;
}

static int near_post(struct tutti_link *base, const struct tutti_frame *frame, const void *payload,
                     atomic_int *pending)
{
    struct near_link *link = (struct near_link *)base;
    return near_write(link, frame, payload)
               ? TUTTI_OK
               : near_queue(link, frame, payload, (struct tutti_work){0}, pending);
}

static bool near_holds(const struct near_link *link, struct tutti_shares shares,
                       const char *address)
{
    return (uintptr_t)address - (uintptr_t)shares.base < (size_t)link->ranks * shares.stride;
}

static int near_expose(struct tutti_link *base, int, char *address, uint32_t,
                       struct tutti_landing *landing)
{
    const struct near_link *link = (struct near_link *)base;
    const struct tutti_near_setup *setup = link->setup;
    const bool on_gpu = !near_holds(link, setup->host, address);
    *landing = (struct tutti_landing){
        {on_gpu, (uint64_t)(address - (on_gpu ? setup->gpu.base : setup->host.base))}};
    return TUTTI_OK;
}

static int near_put(struct tutti_link *base, const struct tutti_frame *frame, const char *data,
                    const struct tutti_landing *landing, atomic_int *pending)
{
    struct near_link *link = (struct near_link *)base;
    const struct tutti_near_setup *setup = link->setup;
    const bool on_gpu = landing->words[0];
    char *to = (on_gpu ? setup->gpu.base : setup->host.base) + landing->words[1];
    if (setup->mover &&
        (on_gpu || !near_holds(link, setup->host, data) || frame->landed > TUTTI_SMALL_BYTES))
        return near_queue(
            link, frame, NULL,
            (struct tutti_work){.rows = 1, .bytes = frame->landed, .from = data, .to = to},
            pending);
    memcpy(to, data, frame->landed);
    return near_post(base, frame, NULL, pending);
}

static int near_poll(struct tutti_link *base)
{
    struct near_link *link = (struct near_link *)base;
    int rc = TUTTI_OK;
    near_flush(link);
    for (int peer = 0; peer < link->ranks && !rc; peer++)
        rc = near_read(link, peer);
    return rc;
}

static void near_stop(struct tutti_link *base)
{
    struct near_link *link = (struct near_link *)base;
    for (struct near_parcel *parcel = TAILQ_FIRST(&link->parcels), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        free(parcel);
    }
    TAILQ_INIT(&link->parcels);
}

static void near_destroy(struct tutti_link *link)
{
    near_stop(link);
    free(link);
}

static const struct tutti_link_ops ops = {.name = "shared memory",
                                          .eager = NEAR_EAGER,
                                          .wakes = true,
                                          .post = near_post,
                                          .expose = near_expose,
                                          .put = near_put,
                                          .poll = near_poll,
                                          .stop = near_stop,
                                          .destroy = near_destroy};

int tutti_near_create(const struct tutti_near_setup *setup, struct tutti_link **linkp)
{
    const int ranks = tutti_map_size(setup->map, setup->map->host_of[setup->rank]);
    struct near_link *link = calloc(1, sizeof(*link) + (size_t)ranks * sizeof(*link->seen));
    if (!link)
        return tutti_fail_memory();
    link->base.ops = &ops;
    link->setup = setup;
    link->index = setup->map->index_of[setup->rank];
    link->ranks = ranks;
    TAILQ_INIT(&link->parcels);
    *linkp = &link->base;
    return TUTTI_OK;
}
