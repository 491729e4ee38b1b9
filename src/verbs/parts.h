/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the parts of the RDMA link share. A rail is a port in use. A wire is a queue pair between
 * two rails, with a ring for frames at each end. Every frame is written with an immediate, so it is
 * read only after a completion, and that also covers the put which went before it on the wire.
 *
 * A wire that dies is made anew, as its next generation. What it had in flight, and what finds no
 * wire at all, takes a detour over TCP.
 */
#ifndef TUTTI_VERBS_PARTS_H
#define TUTTI_VERBS_PARTS_H

#include <pthread.h>

#include "util/number.h"
#include "verbs/device.h"
#include "verbs/route.h"
#include "verbs/verbs.h"

enum {
    VERBS_EAGER = 8 * TUTTI_KIB,
    VERBS_UNIT = 512, /* frames take whole units of a ring, and credits count them */
    VERBS_UNITS = 64,
    VERBS_CREDIT = VERBS_UNITS / 4, /* the least that is worth a message of its own */
    /* A frame runs on past the ring's end rather than wrap. */
    VERBS_RING = VERBS_UNITS * VERBS_UNIT + VERBS_EAGER,
    VERBS_SENDS = 64,
    /* Enough for all that a peer can have sent: frames, bare credits and its proof. */
    VERBS_RECEIVES = VERBS_UNITS + VERBS_UNITS / VERBS_CREDIT + 1,
    VERBS_CHAIN = 16,
    VERBS_RAIL_GIDS = 16, /* the best of a port's, which bounds an aside */
};

struct verbs_rail {
    struct verbs_link *link;
    struct tutti_ib_port port;
    struct verbs_device *device;
    const struct tutti_gid *best; /* among the link's */
    uint32_t largest;             /* message */
    uint32_t inlined;             /* bytes that a request can hold */

    /* With GPUDirect: a wire to the rail itself, and the letters that wait for a read over it. */
    struct verbs_wire *loop;
    struct tutti_letter *held;
    struct tutti_letter *held_last;
    int reading;       /* the first so many */
    uint64_t orphaned; /* since when they have all been without a loop; or 0 */
};

/* A completion queue. It serves few enough wires that it cannot overflow. */
struct verbs_queue {
    struct ibv_cq *cq;
    struct verbs_rail *rail;
    int wires;
    SLIST_ENTRY(verbs_queue) link;
};

enum verbs_state {
    VERBS_NEW,
    VERBS_JOINED,  /* it can receive */
    VERBS_PROVING, /* so can the other end */
    VERBS_PROVED,
    VERBS_DEAD,
};

/* One end of a wire. It travels. */
struct verbs_end {
    uint64_t ring;
    uint32_t key;
    uint32_t number;
    uint32_t sequence;
    uint32_t state;
    uint64_t generation;
    struct tutti_gid gid;
};

/* What to do when a request completes, and what it would take to send its frame again. */
struct verbs_slip {
    atomic_int *pending;
    bool last; /* of its chain: the only one that gets a completion */
    bool has_frame;
    uint64_t position; /* of that, in the units written */
    const char *data;  /* of the put that it announces */
    uint64_t sink;
};

/* What else starts afresh with each generation of a wire. */
struct verbs_life {
    uint32_t their_state; /* the latest of which there is word */
    bool joining;         /* on this thread, which gives an errno: */
    pthread_t joiner;
    atomic_bool joined;
    int refusal;
    uint64_t proved;   /* when; or 0 */
    uint64_t stirred;  /* when its requests were last seen to move; 0 if it had none */
    uint64_t progress; /* how many were complete then */
    uint64_t died;
    bool flushed; /* all frames that it will ever get have been read */
    bool buried;
    bool unreported;
    char fate[320]; /* why it is dead */
};

struct verbs_wire {
    struct verbs_rail *rail;
    struct verbs_peer *peer; /* NULL for a loop */
    size_t index;            /* among the peer's */
    struct ibv_cq *cq;
    struct ibv_qp *qp; /* NULL once it is buried */
    struct ibv_mr *mr;
    char *rings; /* the incoming one, then a copy of the peer's from which frames are sent */
    struct verbs_end mine;
    struct verbs_end theirs;
    uint64_t written; /* units of the peer's ring */
    uint64_t credited;
    uint64_t read; /* units of this one */
    uint64_t reported;
    uint64_t posted; /* requests */
    uint64_t completed;
    struct verbs_slip slips[VERBS_SENDS];

    struct verbs_life life;
    bool has_worked;   /* in any generation */
    uint64_t pause;    /* from its death to its next generation */
    uint64_t *tallies; /* the units that each earlier generation has read */
    SLIST_ENTRY(verbs_wire) next_fallen;
};

/* Requests that are posted together. Only wire and count need a first value. */
struct verbs_chain {
    struct verbs_wire *wire;
    int count;
    struct ibv_send_wr requests[VERBS_CHAIN];
    struct ibv_sge pieces[VERBS_CHAIN];
};

/* A place in registered memory. */
struct verbs_spot {
    uint64_t address;
    uint64_t key;
};

struct verbs_landing {
    uint64_t address;
    uint64_t flushes;
    uint32_t keys[TUTTI_RAILS];
};

/* Where a frame has been sent before, and so may have arrived. It travels. */
struct verbs_origin {
    uint64_t wire; /* its index plus one; or 0 */
    uint64_t generation;
    uint64_t position;
};

/* A post or a put that has not all gone to a wire. */
struct verbs_parcel {
    STAILQ_ENTRY(verbs_parcel) link;
    struct tutti_frame frame;
    const char *data;
    atomic_int *pending;
    bool is_put;
    uint32_t sent;
    uint32_t keys[TUTTI_RAILS]; /* of the data */
    struct verbs_landing landing;
    struct verbs_origin origin;
    char copy[];
};

STAILQ_HEAD(verbs_parcels, verbs_parcel);

/* What goes over TCP. Each direction has one half of the ferry. */
struct verbs_detours {
    struct verbs_parcels outgoing;
    SLIST_HEAD(, verbs_packet) posted;
    STAILQ_HEAD(, verbs_packet) incoming; /* for the GPU */
    uint64_t tickets[2];                  /* for the first of each queue; or 0 */
    unsigned polls;                       /* for which TCP is still worth a look at each */
};

struct verbs_peer {
    struct verbs_link *link;
    int rank;
    bool told;      /* of this rank's addresses, and of all that has become of its ends */
    bool hopeless;  /* every route has been tried in vain */
    bool greeted;   /* a message of the peer's has arrived */
    bool proved;    /* some wire, at some time */
    bool busy;      /* on the link's list */
    uint32_t lanes; /* wires for each route */
    struct tutti_gid *gids;
    struct tutti_ib_routes routes;
    struct verbs_wire **wires;
    size_t wire_count;
    size_t round; /* the first wire of the latest */
    size_t turn;
    uint64_t since; /* the latest proof or knock */
    struct verbs_parcels parcels;
    SLIST_ENTRY(verbs_peer) next_busy;
};

struct verbs_link {
    struct tutti_link base;
    struct tutti_verbs_setup setup;
    const struct tutti_settings *settings;
    struct verbs_rail rails[TUTTI_RAILS];
    size_t rail_count;
    struct tutti_gid *gids;
    size_t gid_count;
    struct verbs_peer **peers; /* by rank, from first use; NULL once stopped */
    SLIST_HEAD(, verbs_peer) busy;
    SLIST_HEAD(, verbs_queue) queues;
    SLIST_HEAD(, verbs_wire) fallen; /* dead, and not yet buried */
    struct verbs_detours detours;
    bool in_service; /* init is over */
    unsigned polls;
    uint64_t watched;
    uint64_t warned;
    bool reaches_gpu;
    pthread_mutex_t lock; /* of the enrolments */
    LIST_HEAD(, verbs_enrolment) enrolments;
};

static inline struct verbs_link *verbs_of(struct tutti_link *link)
{
    return (struct verbs_link *)link;
}

/* rail.c: opens a port as the link's next rail, and adds its addresses. */
int tutti_ib_rail_open(struct verbs_link *link, const struct tutti_ib_port *port);
/* Warns of this thread's latest failure, which has cost a rail in init. Fails if strict. */
int tutti_ib_rail_forgo(const struct verbs_link *link, int status);
/* Fails unless the port is active. */
int tutti_ib_rail_check(const struct verbs_rail *rail);
/* Finds an address where the port's table has it now, or else the best one of its kind. */
int tutti_ib_rail_refresh(const struct verbs_rail *rail, struct tutti_gid *gid);

/* enrol.c */
int tutti_ib_enrol_add(struct tutti_link *base, const struct tutti_region *region, void **handle);
bool tutti_ib_enrol_dismiss(struct tutti_link *base, void *handle);
bool tutti_ib_enrol_reaches(struct tutti_link *base, const char *address, size_t bytes);
/* Either output may be NULL. */
int tutti_ib_enrol_find(struct verbs_link *link, const char *address, size_t bytes,
                        uint32_t keys[TUTTI_RAILS], struct verbs_landing *landing);
/* Fails, as that does, unless the memory is enrolled. */
int tutti_ib_enrol_locate(struct verbs_link *link, const char *address, size_t bytes, bool *on_gpu);
/* Revokes all keys. Handles stay good for dismissal. */
void tutti_ib_enrol_revoke(struct verbs_link *link);
void tutti_ib_enrol_forget(struct verbs_link *link);
/* Describes the failure of a call that pins host memory. */
int tutti_ib_enrol_fail(const struct verbs_rail *rail, const char *call, size_t bytes);

/* wire.c: a queue pair's life. A wire that cannot be made or joined is dead. */
int tutti_ib_wire_create(struct verbs_link *link, struct verbs_peer *peer,
                         const struct tutti_gid *from, const struct tutti_gid *to,
                         struct verbs_wire **wirep);
void tutti_ib_wire_join(struct verbs_wire *wire, const struct verbs_end *theirs);
/* A later generation is joined in the background. Says whether that has just come to an end. */
bool tutti_ib_wire_finish_join(struct verbs_wire *wire, bool waits);
/* Starts the next generation of a wire that is buried. */
int tutti_ib_wire_renew(struct verbs_wire *wire);
void tutti_ib_wire_destroy(struct verbs_wire *wire);
void tutti_ib_wire_expect(struct verbs_wire *wire);
/* Only marks it, so any part may call this. */
void tutti_ib_wire_kill(struct verbs_wire *wire, const char *fate);
/* Describes a wire, and what there is to say of it. */
void tutti_ib_wire_describe(const struct verbs_wire *wire, const char *news);
/* Describes a dead wire as a failure. */
int tutti_ib_wire_fail(const struct verbs_wire *wire);

/* traffic.c: what passes over a wire. */
void tutti_ib_chain_add(struct verbs_chain *chain, enum ibv_wr_opcode opcode,
                        struct verbs_spot local, struct verbs_spot remote, uint32_t bytes,
                        struct verbs_slip slip);
void tutti_ib_chain_post(struct verbs_chain *chain);
/* Adds a post, or up to share bytes of a put. False if there is no room. */
bool tutti_ib_chain_load(struct verbs_chain *chain, struct verbs_parcel *parcel, uint32_t share);
/* Sends no frame. With the immediate it carries credit; without, the peer sees nothing. */
void tutti_ib_traffic_signal(struct verbs_wire *wire, enum ibv_wr_opcode opcode);
/* Sees to all completions. */
int tutti_ib_traffic_drain(struct verbs_link *link);
/* Gives a dead wire's frames that may not have arrived to the detours. */
int tutti_ib_traffic_salvage(struct verbs_wire *wire);

/* connect.c: finds wires that work. */
int tutti_ib_connect_hear(struct verbs_peer *peer, const struct tutti_letter *letter);
/* Takes the next step that is due, if no wire has been proved. */
int tutti_ib_connect_seek(struct verbs_peer *peer);
/* Takes a wire as far as the word of its other end allows. */
void tutti_ib_connect_advance(struct verbs_wire *wire);
/* Whether no wire works, and none is worth waiting for. */
bool tutti_ib_connect_is_lost(struct verbs_peer *peer);

/* mend.c: finds wires that have died, saves their frames, and makes them anew. */
/* Not while peers are tended, as it reads completions. */
int tutti_ib_mend_bury(struct verbs_link *link);
/* now is from before the latest look at the completions. */
int tutti_ib_mend_watch(struct verbs_link *link, uint64_t now);
/* Takes word of the other end of a wire. */
int tutti_ib_mend_hear(struct verbs_wire *wire, const struct verbs_end *theirs);
/* Makes sure that a frame comes over its wire no more, and says whether it has. */
int tutti_ib_mend_inquire(struct verbs_peer *peer, struct verbs_origin origin, bool *arrived);
/* This thread's latest failure is what has broken. */
void tutti_ib_mend_warn(const struct verbs_peer *peer);

/* detour.c */
int tutti_ib_detour_hear(struct verbs_peer *peer, const struct tutti_letter *letter);
int tutti_ib_detour_tend(struct verbs_link *link);
/* Has the next polls look at TCP too. */
void tutti_ib_detour_expect(struct verbs_link *link);
/* TCP must have let go of the packets. */
void tutti_ib_detour_clear(struct verbs_link *link);

/* peer.c: deals parcels to wires. */
int tutti_ib_peer_get(struct verbs_link *link, int rank, struct verbs_peer **peerp);
void tutti_ib_peer_destroy(struct verbs_peer *peer);
/* Has the next poll tend the peer. */
void tutti_ib_peer_wake(struct verbs_peer *peer);
/* Takes over the parcel. */
int tutti_ib_peer_send(struct verbs_link *link, struct verbs_parcel *parcel);
int tutti_ib_peers_tend(struct verbs_link *link);
bool tutti_ib_peer_vouch(struct tutti_link *base, int rank);
/* A new parcel, with a copy of so many bytes of the data. NULL without memory. */
struct verbs_parcel *tutti_ib_parcel_create(const struct tutti_frame *frame, const char *data,
                                            atomic_int *pending, size_t copied);

/* gpudirect.c: a letter's payload is the spot to read before it is delivered. */
void tutti_ib_flush_hold(struct verbs_rail *rail, struct tutti_letter *letter);
void tutti_ib_flush_tend(struct verbs_rail *rail);
/* Replaces a loop that is buried. Fails if the rail then has none that works, but needs one. */
int tutti_ib_flush_restore(struct verbs_rail *rail);

#endif
