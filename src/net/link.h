/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A link moves bytes between one rank and its peers, and knows nothing of calls. It keeps no order
 * among frames. One thread at a time calls it, and no call waits for a peer.
 */
#ifndef TUTTI_NET_LINK_H
#define TUTTI_NET_LINK_H

#include "net/inbox.h"
#include "util/error.h"
#include "util/number.h"

/* Where a put goes. The receiver's link makes it, and only the sender's link reads it. */
struct tutti_landing {
    uint64_t words[6];
};

/* Memory that a link may be given. */
struct tutti_region {
    char *base;
    size_t bytes;
    bool on_gpu;  /* so the processor cannot touch it */
    bool flushes; /* a NIC's writes reach a running kernel only after a read from the same memory */
    int dmabuf;   /* a descriptor that covers it, or -1 */
    uint64_t dmabuf_offset;
};

TUTTI_INLINE bool tutti_region_holds(const struct tutti_region *region, const char *address,
                                     size_t bytes)
{
    return tutti_range_holds((uintptr_t)region->base, region->bytes, (uintptr_t)address, bytes);
}

/* For an address that no enrolled region holds. */
TUTTI_INLINE int tutti_region_fail(const char *address)
{
    return tutti_fail(TUTTI_ERR_USAGE,
                      "the buffer at %p was deregistered while a call was using it",
                      (const void *)address);
}

enum {
    TUTTI_FERRY_BYTES = 128 * 1024
};

/* Copies between a rank's GPU and its host during a call, for a link whose NIC no longer can. */
struct tutti_ferry {
    char *room; /* twice TUTTI_FERRY_BYTES that both reach */
    /* Returns a ticket, or 0 if it cannot start yet. */
    uint64_t (*start)(struct tutti_ferry *ferry, char *to, const char *from, size_t bytes);
    bool (*has_finished)(struct tutti_ferry *ferry, uint64_t ticket);
};

struct tutti_link;

/*
 * A link that returns before it is done with the caller's bytes raises *pending first. It lowers it
 * again once they would arrive even if this process exited, and rings the inbox if that happens on
 * another thread.
 */
struct tutti_link_ops {
    const char *name;
    uint32_t eager; /* the largest payload of a post */
    bool wakes;     /* an arrival rings the inbox while its owner dozes; else the owner must nap */

    /* Sends a frame and its payload to frame->target. Without pending, it copies what must wait. */
    int (*post)(struct tutti_link *link, const struct tutti_frame *frame, const void *payload,
                atomic_int *pending);

    /* Lets one put from a peer fill memory that the link reaches. */
    int (*expose)(struct tutti_link *link, int peer, char *address, uint32_t bytes,
                  struct tutti_landing *landing);

    /*
     * Writes frame->landed bytes to a landing. As they become visible, the peer's inbox gets copies
     * of the frame whose landed counts add up to that.
     */
    int (*put)(struct tutti_link *link, const struct tutti_frame *frame, const char *data,
               const struct tutti_landing *landing, atomic_int *pending);

    /* Does all that needs no waiting. A failure names the peer. */
    int (*poll)(struct tutti_link *link);

    /* From its return on, nothing touches the memory or the counters that the link was given. */
    void (*stop)(struct tutti_link *link);
    void (*destroy)(struct tutti_link *link);

    /*
     * May be NULL. Lets an eager message that is yet to come go straight to its place, until the
     * ticket is given back. The frame is the receiver's own, with its target as the peer.
     */
    int (*expect)(struct tutti_link *link, const struct tutti_frame *frame, char *address,
                  uint32_t *ticket);
    void (*forget)(struct tutti_link *link, uint32_t ticket);

    /* The rest is NULL in a link that reaches all host memory and needs no word with its peers. */

    /* Takes a TUTTI_FRAME_ASIDE or a TUTTI_FRAME_DETOUR. */
    int (*hear)(struct tutti_link *link, const struct tutti_letter *letter);

    /* Whether the link reaches a peer with no help from TCP. Asking makes it find out anew. */
    bool (*vouches)(struct tutti_link *link, int peer);

    /* May be NULL. Fails if the link has given a peer up, which is an error only to its waiters. */
    int (*check)(struct tutti_link *link, int peer);

    /*
     * Any thread may call these three. Enrolling leaves the region's descriptor to the caller, and
     * gives no handle for GPU memory unless the link reaches that.
     */
    int (*enrol)(struct tutti_link *link, const struct tutti_region *region, void **handle);
    bool (*dismiss)(struct tutti_link *link, void *handle); /* false if it is not a handle */
    bool (*reaches)(struct tutti_link *link, const char *address, size_t bytes);
};

/* The first member of each link's own struct. */
struct tutti_link {
    const struct tutti_link_ops *ops;
};

/* These two accept NULL. */
TUTTI_INLINE void tutti_pending_raise(atomic_int *pending)
{
    if (pending)
        atomic_fetch_add_explicit(pending, 1, memory_order_relaxed);
}

TUTTI_INLINE void tutti_pending_lower(atomic_int *pending)
{
    /* Pairs with the acquire in tutti_request_is_done(). */
    if (pending)
        atomic_fetch_sub_explicit(pending, 1, memory_order_release);
}

#endif
