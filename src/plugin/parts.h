/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the parts of the plugin link share. A plugin matches the sends and receives of a connection
 * in order, and the link's callers keep none. So frames go to receives that are always posted, and
 * a put announces itself there, whereupon the receiver posts the receives for its bytes.
 *
 * Two threads are at work: the link's caller moves data, and the clerk does all the rest.
 */
#ifndef TUTTI_PLUGIN_PARTS_H
#define TUTTI_PLUGIN_PARTS_H

#include <pthread.h>
#include <sys/queue.h>

#include "plugin/edge.h"
#include "util/number.h"
#include "util/sync.h"

/* A peer that leaves breaks its connections too, and its own word of why is the better one. */
#define PLUGIN_GRACE TUTTI_SECOND

enum {
    /* On one connection, with the flushes: what plugins of every age allow. */
    PLUGIN_REQUESTS = 8,
    /* Each way with a peer: one for frames, and then the lanes. */
    PLUGIN_CHANNELS = 1 + TUTTI_PLUGIN_LANES,
};

struct tutti_plugin {
    void *library;
    uint64_t comm;
    struct plugin_edge edge;
};

/* A region's registration on one connection. */
struct plugin_key {
    const struct plugin_enrolment *enrolment; /* NULL once that has been dismissed */
    void *key;
    bool flushes;
    atomic_int users; /* pieces */
    SLIST_ENTRY(plugin_key) link;
};

/* A post, or the announcement of a put, on its way into a slot. */
struct plugin_parcel {
    STAILQ_ENTRY(plugin_parcel) link;
    struct tutti_frame frame;
    const char *payload;
    atomic_int *pending;
    char copy[];
};

STAILQ_HEAD(plugin_parcels, plugin_parcel);

/* One request's worth: a slot of frames, or part of a put. */
struct plugin_piece {
    STAILQ_ENTRY(plugin_piece) link;
    struct plugin_buffer buffer;
    struct plugin_key *key; /* NULL for a slot */
    void *request;
    void *flush;
    atomic_int *pending;
    struct plugin_parcels parcels; /* in a slot that is being sent */
    struct tutti_frame frame;      /* to deliver once a put's part is here */
};

STAILQ_HEAD(plugin_pieces, plugin_piece);

/* A connection, and the pieces that pass over it in order. */
struct plugin_channel {
    struct plugin_edge *edge;
    const struct tutti_plugin_device *device;
    bool sends;
    void *listener;
    void *connection;
    bool has_slots; /* in place of keys */
    void *slots_key;
    SLIST_HEAD(, plugin_key) keys;
    LIST_ENTRY(plugin_channel) link; /* once it has all enrolments */
    bool admitted;
    const char *only[2]; /* a group's: the bases of the regions that it wants */

    struct plugin_pieces waiting;
    struct plugin_pieces flying;
    int flights;
    bool refuses; /* a start has failed, but what flies may still arrive */
    bool dead;
};

/* The clerk moves a peer on, and hands over with each step what it has written. */
enum plugin_stage {
    PLUGIN_NEW,
    PLUGIN_LISTENING,
    PLUGIN_CONNECTED,
    PLUGIN_REFUSED,
};

struct plugin_handles {
    alignas(16) char of[PLUGIN_CHANNELS][ABI_HANDLE_BYTES];
};

struct plugin_peer {
    struct plugin_link *link;
    int rank;
    struct plugin_peer *older;
    _Atomic enum plugin_stage stage;
    atomic_bool heard; /* its handles are here */
    struct plugin_handles mine;
    struct plugin_handles theirs; /* a plugin keeps the state of a connect in them */
    struct tutti_error refusal;
    struct plugin_channel out[PLUGIN_CHANNELS];
    struct plugin_channel in[PLUGIN_CHANNELS];
    char *slots;

    bool told; /* of this rank's handles */
    bool open;
    struct plugin_piece inbound[PLUGIN_REQUESTS];
    struct plugin_piece outbound[PLUGIN_REQUESTS];
    struct plugin_pieces spare; /* of the outbound */
    struct plugin_parcels parcels;
    uint64_t sent_pieces; /* both ends count them, and deal them to the lanes in turn */
    uint64_t taken_pieces;
    uint64_t stirred; /* the poll of its latest traffic */

    int proofs_sent; /* one for each lane */
    int proofs_taken;
    atomic_int proof_pending;
    struct tutti_error failure;
    uint64_t failed_at;
};

typedef int (*plugin_errand_fn)(struct plugin_link *link, void *argument);

struct plugin_clerk {
    pthread_t thread;
    bool running;
    pthread_mutex_t turn; /* held by whoever has an errand */
    _Atomic plugin_errand_fn errand;
    void *argument;
    struct tutti_error outcome;
    atomic_uint rings;
    unsigned errands; /* ever */
    atomic_uint answers;
    bool leaves;
};

struct plugin_link {
    struct tutti_link base;
    struct tutti_link_ops ops;
    struct tutti_plugin *plugin;
    struct tutti_plugin_setup setup;
    uint32_t slot_bytes;
    struct plugin_clerk clerk;
    void *anchors[TUTTI_PLUGIN_LANES];

    struct plugin_peer **peers; /* by rank, from first use; NULL once stopped */
    struct plugin_peer *_Atomic newest;
    uint64_t peer_count;
    uint64_t polls;

    struct plugin_collnet *collnet; /* or NULL */

    atomic_bool reaches_gpu;
    const char *gpu_base; /* of the working memory there */
    pthread_mutex_t lock; /* of the enrolments and the keys, which only the clerk changes */
    LIST_HEAD(, plugin_enrolment) enrolments;
    LIST_HEAD(, plugin_channel) admitted;
};

static inline struct plugin_link *plugin_of(struct tutti_link *link)
{
    return (struct plugin_link *)link;
}

/* clerk.c */
int tutti_clerk_start(struct plugin_link *link);
/* Has the clerk call a function, and waits for the result. */
int tutti_clerk_ask(struct plugin_link *link, plugin_errand_fn errand, void *argument);
/* The same, but after so many nanoseconds it leaves the clerk to finish alone. */
void tutti_clerk_urge(struct plugin_link *link, plugin_errand_fn errand, uint64_t patience);
/* Has it look at the peers. */
void tutti_clerk_wake(struct plugin_link *link);
void tutti_clerk_stop(struct plugin_link *link);

/* connect.c, for the clerk. Takes the steps that are due, and says whether to try again soon. */
bool tutti_connect_tend(struct plugin_link *link);
/* For all peers: takes their connections' memory away, and then closes them. */
void tutti_connect_revoke(struct plugin_link *link);
void tutti_connect_close(struct plugin_link *link);

/* keys.c */
int tutti_keys_enrol(struct tutti_link *base, const struct tutti_region *region, void **handle);
bool tutti_keys_dismiss(struct tutti_link *base, void *handle);
bool tutti_keys_reach(struct tutti_link *base, const char *address, size_t bytes);
/* Sets the key of a piece's buffer, which lasts until the piece has let go of it. */
int tutti_keys_take(struct plugin_link *link, const struct plugin_channel *channel,
                    struct plugin_piece *piece);
void tutti_keys_let_go(struct plugin_piece *piece);
/* For the clerk: registers every enrolment on a connection, now and from now on. */
int tutti_keys_admit(struct plugin_link *link, struct plugin_channel *channel);
void tutti_keys_revoke(struct plugin_link *link, struct plugin_channel *channel);
void tutti_keys_forget(struct plugin_link *link);

/* channel.c. A channel fails once, and then does no more of what failed. */
void tutti_channel_init(struct plugin_channel *channel, struct plugin_edge *edge,
                        const struct tutti_plugin_device *device, bool sends);
/* Starts as many waiting pieces as the plugin takes. */
int tutti_channel_push(struct plugin_channel *channel);
/* Moves the first waiting piece, which has its request now, to those that fly. */
void tutti_channel_take_off(struct plugin_channel *channel);
/* Sets *piece to the oldest if that is over, and else to NULL. */
int tutti_channel_reap(struct plugin_channel *channel, struct plugin_piece **piece);
/* For the clerk. The pieces stay in its queues. */
void tutti_channel_close(struct plugin_channel *channel);
void tutti_channel_free_pieces(struct plugin_channel *channel);

/* collnet.c. The last three are for the clerk. */
int tutti_collnet_poll(struct plugin_collnet *collnet);
void tutti_collnet_revoke(struct plugin_link *link);
void tutti_collnet_leave(struct plugin_link *link);
int tutti_collnet_finish(struct plugin_link *link, void *unused);

/* peer.c */
int tutti_peer_get(struct plugin_link *link, int rank, struct plugin_peer **peerp);
int tutti_peer_hear(struct plugin_peer *peer, const struct tutti_letter *letter);
/* Says whether traffic can flow yet. */
bool tutti_peer_open(struct plugin_peer *peer);
/* Keeps a failure of the plugin's for whoever waits for this peer. Accepts TUTTI_OK. */
void tutti_peer_blame(struct plugin_peer *peer, int status);
/* Its connections must have been closed. */
void tutti_peer_destroy(struct plugin_peer *peer);

/* traffic.c */
int tutti_traffic_post(struct plugin_peer *peer, const struct tutti_frame *frame,
                       const void *payload, atomic_int *pending);
/* A put to NULL is a proof, which lands in the host's working memory and tells nobody. */
int tutti_traffic_put(struct plugin_peer *peer, const struct tutti_frame *frame, const char *data,
                      char *landing, atomic_int *pending);
int tutti_traffic_tend(struct plugin_peer *peer);

#endif
