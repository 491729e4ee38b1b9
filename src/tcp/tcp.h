/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The TCP link. Every rank that spans islands has one, since word of a peer's fate travels over it
 * even where the data does not.
 */
#ifndef TUTTI_TCP_TCP_H
#define TUTTI_TCP_TCP_H

#include "net/address.h"
#include "net/link.h"
#include "net/member.h"
#include "net/secret.h"

/* How to reach a process. */
struct tutti_tcp_card {
    struct tutti_address address;
    unsigned char key[TUTTI_SECRET_BYTES];
};

/*
 * spare is how many processors this rank may use besides its own. A peer may read working memory
 * even after the link has stopped, so it must be the rank's own, and not be used again after that.
 */
int tutti_tcp_create(const struct tutti_member *member, uint64_t comm, struct tutti_inbox *inbox,
                     int spare, struct tutti_region working, struct tutti_tcp_card *card,
                     struct tutti_link **linkp);

/* Takes over an array of every rank's card. */
void tutti_tcp_introduce(struct tutti_link *link, struct tutti_tcp_card *cards);

/* Says that the inbox's owner begins or ends a sleep, during which another thread must read. */
void tutti_tcp_doze(bool begins);

/* Posts a probe, unless the peer has yet to take what was sent before. */
int tutti_tcp_probe(struct tutti_link *link, const struct tutti_frame *frame);

/*
 * Fails once a peer's process is lost and all that it sent is in the inbox: with TUTTI_ERR_REMOTE
 * if it has gone, and otherwise with what keeps this process from talking to it.
 */
int tutti_tcp_check(struct tutti_link *link, int rank);

/*
 * The nanoseconds for which no address of a peer has answered. Unless that is 0, what happened at
 * each is this thread's latest failure.
 */
uint64_t tutti_tcp_silence(struct tutti_link *link, int rank);

/*
 * Waits until the link's messages have arrived, since no other socket could take them once this
 * process has gone. It gives up on a peer that has left, is lost, or silent for patience
 * nanoseconds.
 */
void tutti_tcp_deliver(struct tutti_link *base, uint64_t patience);

/* Posts a farewell if there is a connection for it already. */
void tutti_tcp_tell(struct tutti_link *link, const struct tutti_frame *frame, const char *cause);

/* From now on, probes are answered with this farewell. */
void tutti_tcp_depart(struct tutti_link *base, uint64_t presence, const char *cause);

#endif
