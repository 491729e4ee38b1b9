/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sockets of a process, which all its communicators share.
 *
 * Each socket carries data one way. A process that exits with unread data resets the socket and
 * loses what it has yet to send, and between calls an outlet has none. Lane 0 is pumped by whoever
 * waits. Each further lane has a thread, and takes its share of a burst of frames or of a long put.
 *
 * A long payload is spliced, so that the kernel refers to its pages in place of a copy. Within one
 * machine it does so until they are read, which no acknowledgement shows. So the intake sends one
 * byte back for each such frame, its receipt, and the payload's sender waits for that. An abort
 * cannot wait, and the program may then change its buffer. So a payload from there counts only once
 * its sender has answered the receipt with a seal.
 *
 * What an outlet sends is a stream of numbered bytes, which outlives its sockets. The outlet keeps
 * each byte until the peer's kernel has acknowledged it. Linux lets a process read such bytes even
 * from a socket that has been reset, so an intake empties its old socket, says how far it has got,
 * and goes on from there with the new one.
 *
 * Locks, outermost first: lanes in order, the list of peers, an outlet or a link, then a peer.
 */
#ifndef TUTTI_TCP_HUB_H
#define TUTTI_TCP_HUB_H

#include <pthread.h>
#include <sys/queue.h>
#include <sys/uio.h>

#include "net/descriptor.h"
#include "tcp/tcp.h"

enum {
    TCP_LANES = 17,
    TCP_EAGER = 256 * 1024,
    TCP_INTRODUCTION = 0xff, /* the kind of a socket's first frame, whose payload is a card */
    TCP_BLANK = 0xfe,        /* of a frame that is only there to be acknowledged */
    TCP_SEAL = 0xfd,         /* of one that has the rest of an earlier frame's header */
};

/* A frame's spare is one of the first two, or the number of the seal that will follow. */
enum {
    TCP_COPIED,
    TCP_SPLICED,
    TCP_FIRST_SEAL,
};

struct tcp_header {
    struct tutti_frame frame;
    uint32_t landing;
    uint32_t offset; /* in the landing */
};

/*
 * An introduction's frame has the stream in number, the count of its sockets in tag, and the bytes
 * written so far in value. The answer is the bytes that have been read, or this.
 */
#define TCP_UNKNOWN_STREAM UINT64_MAX

/* What an epoll event points to. */
struct tcp_socket {
    int fd;
    bool is_outlet;
};

/* A frame that is not wholly acknowledged. */
struct tcp_parcel {
    struct tcp_header header;
    const char *payload;
    size_t sent;    /* of the two together */
    size_t skipped; /* bytes of the payload that have arrived, and that the pointer is past */
    char *copy;     /* of the rest, or NULL */
    atomic_int *pending;
    struct tutti_inbox *inbox;   /* to ring */
    const atomic_bool *departed; /* its target has; valid while it is pending */
    STAILQ_ENTRY(tcp_parcel) link;
};

STAILQ_HEAD(tcp_parcels, tcp_parcel);

/* What an outlet has written. */
struct tcp_backlog {
    struct tcp_parcels parcels; /* that are wholly written */
    uint64_t start;             /* of the first of those, or else of the next to be written */
    uint64_t acknowledged;
    uint64_t written;
    size_t unasked; /* memory that it has taken up since the kernel was last asked */
    uint64_t asked; /* when that was */
    uint64_t moved; /* when the answer last changed, or a parcel was lent */
    size_t awaited; /* receipts */
    bool borrows;   /* a parcel's payload is still its sender's */
    bool listed;    /* on its lane's list */
    struct tcp_outlet *next;
};

/* How an outlet comes by its sockets. */
struct tcp_path {
    uint64_t stream;
    uint64_t sockets;     /* that have been introduced */
    bool dialling;        /* a thread is at it */
    atomic_bool recalled; /* from its present round */
    union tutti_endpoint endpoint;
    int place;           /* of that among the peer's addresses, of which 0 is the best */
    int cause;           /* the errno that ended the latest socket, or 0 */
    uint64_t unanswered; /* since when the kernel has been repeating itself; or 0 */
    bool doubted;        /* for so long that a new socket is sought */
    uint64_t pause;      /* between tries of better places */
    uint64_t retry;      /* when the next of those is due */
    uint64_t retried;    /* the bytes written at the latest */
    bool returning;
    _Atomic uint64_t silence; /* for which no address has answered */
};

struct tcp_outlet {
    struct tcp_socket socket; /* has no descriptor while it is dialled */
    struct tcp_peer *peer;
    int lane;

    /* Handing over a parcel takes no lock, since the lock is held for as long as a write takes. */
    _Atomic(struct tcp_parcel *) fresh; /* newest first */
    atomic_bool due;                    /* it is on its lane's list */
    struct tcp_outlet *next_due;

    pthread_mutex_t lock;
    struct tcp_parcels parcels; /* that are not wholly written */
    unsigned watched;           /* the events that its lane looks out for */
    struct tcp_backlog backlog;
    struct tcp_path path;
};

struct tcp_peer {
    struct tutti_tcp_card card;
    int users;
    atomic_uint opened;  /* a bit for each outlet in use */
    atomic_int diallers; /* threads */
    atomic_bool cancelled;
    atomic_bool breaking;
    _Atomic uint64_t broken; /* since when; cause is fixed by then */
    struct tutti_error cause;

    atomic_uint round_trip; /* the shortest on a present socket, in microseconds */
    int rank;               /* in its first communicator, for warnings */

    pthread_mutex_t lock;
    uint64_t warned;                /* when it was last warned of */
    char trouble[TUTTI_ERROR_TEXT]; /* what a silent round found at each address */

    struct tcp_outlet outlets[TCP_LANES];
    LIST_ENTRY(tcp_peer) link;
};

struct tcp_intake {
    struct tcp_socket socket; /* has no descriptor while it waits for its sender to come back */
    int lane;
    bool introduced;
    struct tutti_tcp_card card;
    uint64_t stream;
    uint64_t sockets;
    uint64_t received;     /* bytes taken off them, or TCP_UNKNOWN_STREAM */
    bool emptying;         /* its socket, for a new one */
    bool reset;            /* a receipt has met the socket's error, so no read will */
    bool bulky;            /* the latest frame was longer than the buffer */
    unsigned short_frames; /* that were not, ever */

    /* The frame whose payload is on its way. */
    struct tcp_header header;
    struct tcp_link *owner; /* NULL if it is dropped */
    struct tutti_letter *letter;
    char *to;
    size_t left;

    bool parked;    /* the header is of a frame that is left in the socket */
    uint64_t early; /* since when frames have come before their receives; or 0 */

    struct tcp_intake *next_arrival;
    LIST_ENTRY(tcp_intake) link;
    size_t peeked; /* bytes that have been handled, but are still in the socket */
    size_t buffered;
    char buffer[17 * 1024];
};

struct tcp_pipe {
    atomic_bool taken;
    int ends[2];  /* -1 until they are needed; empty between writes */
    size_t bytes; /* that it can hold */
};

struct tcp_lane {
    pthread_mutex_t lock; /* held to pump it, and guards its intakes */
    int epoll;
    int kick; /* an eventfd */
    struct tcp_pipe pipe;
    atomic_bool started;
    pthread_t thread;
    LIST_HEAD(, tcp_intake) intakes;
    int intake_count;                       /* of those with sockets */
    bool has_waited;                        /* its latest look at them found nothing */
    atomic_int watched;                     /* outlets */
    _Atomic(struct tcp_outlet *) due;       /* outlets with new parcels */
    _Atomic(struct tcp_outlet *) unsettled; /* outlets whose backlogs need a look soon */
    atomic_int unsettled_count;             /* also of those that are getting it */
    atomic_bool asleep;
};

struct tcp_landing {
    char *address;
    uint32_t bytes;
    uint32_t left; /* 0 if the entry is free */
    int peer;
    bool expected; /* for the eager message with these: */
    uint64_t number;
    uint64_t tag;
};

struct tcp_link {
    struct tutti_link base;
    const struct tutti_member *member;
    uint64_t comm;
    int rank;
    int ranks;
    int lanes;                  /* beyond lane 0 */
    uint32_t seals;             /* that it has numbered */
    unsigned turn;              /* of the lanes, for pieces of puts */
    unsigned burst;             /* frames since the latest poll */
    uint64_t missed[TCP_LANES]; /* when each was last wanted, but asleep */
    struct tutti_region working;
    struct tutti_inbox *inbox;
    struct tutti_tcp_card *cards;
    struct tcp_peer **peers; /* by rank; NULL until first used */
    atomic_bool *departed;   /* by rank: its farewell has come */

    /* These change only under all lanes' locks. */
    bool stopped;
    uint64_t presence;
    char cause[TUTTI_ERROR_TEXT];
    LIST_ENTRY(tcp_link) link;

    pthread_mutex_t lock;
    _Atomic(const char *) loss; /* why a stream has been given up; released after the next */
    int lost_rank;
    struct tcp_landing *landings;
    uint32_t landing_count;
    uint32_t next_landing;
    struct tutti_letter *unsealed; /* whose payloads are in place */
};

struct tcp_hub {
    struct tutti_tcp_card card;
    struct tcp_lane lanes[TCP_LANES];
    LIST_HEAD(, tcp_link) links;
    pthread_mutex_t peers_lock;
    LIST_HEAD(, tcp_peer) peers;
    _Atomic(struct tcp_intake *) arrivals; /* from the door, for lane 0 to adopt */
    atomic_int dozers;                     /* reasons for lane 0's thread to watch its sockets */
    atomic_int freezers;
    _Atomic uint64_t streams;
    atomic_bool closing;
};

extern struct tcp_hub tutti_hub;

TUTTI_INLINE bool tutti_card_equals(const struct tutti_tcp_card *a, const struct tutti_tcp_card *b)
{
    return memcmp(a->key, b->key, sizeof(a->key)) == 0;
}

TUTTI_INLINE size_t tutti_parcel_size(const struct tcp_parcel *parcel)
{
    return sizeof(parcel->header) + parcel->header.frame.bytes;
}

TUTTI_INLINE bool tutti_header_wants_receipt(const struct tcp_header *header)
{
    return header->frame.spare != TCP_COPIED && header->frame.kind != TCP_SEAL;
}

/* hub.c: the hub is open while any link has joined it. */
int tutti_hub_join(const struct tutti_settings *settings);
void tutti_hub_leave(void);
/* Holds every lane still. */
void tutti_hub_freeze(void);
void tutti_hub_thaw(void);

/* lane.c */
int tutti_lane_start(int index);
void tutti_lane_stop(int index);
void tutti_lane_kick(int lane);
/* Says whether anything moved. Does nothing if another thread is at it. */
bool tutti_lane_pump(int index);
/* Under the lane's lock: writes the outlets that are due. */
bool tutti_lane_flush(int index);
int tutti_lane_watch(int lane, int operation, struct tcp_socket *socket, unsigned events);

/* peer.c. A peer that nobody uses stays until the next sweep. */
struct tcp_peer *tutti_peer_find(const struct tutti_tcp_card *card, bool uses, int rank);
void tutti_peer_release(struct tcp_peer *peer);
void tutti_peer_sweep(void);
/* Makes this thread's latest failure the peer's, unless it has one. */
void tutti_peer_break(struct tcp_peer *peer, int status);
/* The longest for which an outlet has found no address that answers. */
uint64_t tutti_peer_silence(struct tcp_peer *peer);
/* Looks after every path. */
void tutti_peers_watch(uint64_t now);

/* outlet.c. A parcel for a broken peer is dropped, and stays pending. */
void tutti_outlet_send(struct tcp_outlet *outlet, const struct tcp_parcel *parcel);
/* The same, but leaves the writing to whoever pumps the lane. */
void tutti_outlet_hand(struct tcp_outlet *outlet, const struct tcp_parcel *given);
void tutti_outlet_flush(struct tcp_outlet *outlet, bool was_due);
/* Follows an event of its socket. */
void tutti_outlet_serve(struct tcp_outlet *outlet, unsigned events);
/* Makes an inbox's parcels independent of their senders. */
void tutti_outlet_disown(struct tcp_outlet *outlet, const struct tutti_inbox *inbox);
void tutti_outlet_close(struct tcp_outlet *outlet);
/* Under the outlet's lock: closes its socket abruptly, and starts to use one. */
void tutti_outlet_unplug(struct tcp_outlet *outlet);
void tutti_outlet_plug(struct tcp_outlet *outlet, int fd);

/* splice.c: as sendmsg() of the rest of a header and of a payload, and may copy as that does. */
ssize_t tutti_splice_send(struct tcp_pipe *pipe, int fd, struct iovec parts[2]);
void tutti_splice_close(struct tcp_pipe *pipe);

/* backlog.c: all but the first two under the outlet's lock. */
/* Makes a parcel independent of its sender, but for a start that has arrived. */
int tutti_parcel_copy(struct tcp_parcel *parcel, size_t skipped);
/* Under the lane's lock. Says whether a sender has been let go. */
bool tutti_backlogs_settle(struct tcp_lane *lane, bool idle);
/* Takes over a parcel that has just been written. */
void tutti_backlog_enter(struct tcp_outlet *outlet, struct tcp_parcel *parcel);
/* Asks the kernel what has arrived, and forgets that. */
void tutti_backlog_update(struct tcp_outlet *outlet, uint64_t now);
/* Reads the receipts that have come. */
void tutti_backlog_collect(struct tcp_outlet *outlet);
/* Looks after senders whose receipts are late. */
void tutti_backlog_watch(struct tcp_outlet *outlet, uint64_t now);
/* Has the stream written again from a byte on. Fails if that is not at hand. */
int tutti_backlog_rewind(struct tcp_outlet *outlet, uint64_t position);
void tutti_backlog_clear(struct tcp_outlet *outlet);

/* path.c: all but the first two under the outlet's lock. */
/* Whether a new socket may do better than one that has given this errno. */
bool tutti_path_is_cut_by(int cause);
void tutti_path_open(struct tcp_outlet *outlet);
/* Follows an errno of the socket. */
void tutti_path_fail(struct tcp_outlet *outlet, int cause);
/* Notices if the socket has been closed or reset. */
void tutti_path_examine(struct tcp_outlet *outlet);
void tutti_path_watch(struct tcp_outlet *outlet, uint64_t now);

/* intake.c: all but the first under the lane's lock. */
void tutti_intake_admit(void *context, int fd);
void tutti_intake_adopt(void);
bool tutti_intake_read(struct tcp_intake *intake);
void tutti_intake_disown(struct tcp_intake *intake);
void tutti_intake_close(struct tcp_intake *intake);

/* link.c: under a lane's lock. */
struct tcp_link *tutti_link_find(const struct tutti_frame *frame);
/* Makes the link's polls fail, if it has a rank in that process. The text must last. */
void tutti_link_lose(struct tcp_link *link, const struct tutti_tcp_card *card, const char *why);

/* landing.c: three of the link's operations, and a payload's place, or NULL if it has none. */
int tutti_landing_expose(struct tutti_link *link, int peer, char *address, uint32_t bytes,
                         struct tutti_landing *landing);
int tutti_landing_expect(struct tutti_link *link, const struct tutti_frame *frame, char *address,
                         uint32_t *ticket);
void tutti_landing_forget(struct tutti_link *base, uint32_t ticket);
char *tutti_landing_claim(struct tcp_link *link, const struct tcp_header *header);
/* Keeps a letter until its seal has come, and gives it back then; NULL if there is none. */
void tutti_landing_hold(struct tcp_link *link, struct tutti_letter *letter);
struct tutti_letter *tutti_landing_unseal(struct tcp_link *link, const struct tutti_frame *seal);

#endif
