/* SPDX-License-Identifier: BSD-3-Clause */
/* The link over InfiniBand and RoCE. */
#ifndef TUTTI_VERBS_VERBS_H
#define TUTTI_VERBS_VERBS_H

#include "net/link.h"
#include "net/member.h"
#include "verbs/survey.h"

struct tutti_verbs_setup {
    const struct tutti_member *member;
    struct tutti_inbox *inbox;
    struct tutti_link *tcp; /* carries asides and detours */
    uint64_t comm;
    uint64_t attempt; /* the asides of other attempts are ignored */
    struct tutti_region host;
    struct tutti_ferry *ferry; /* needed only if the link reaches a GPU */
};

/* Drops the ports that libibverbs cannot drive for this process. Fails if none is left. */
int tutti_verbs_sift(struct tutti_survey *survey);

/* Makes rails of the first ports, or if none of those opens, of the next one that does. */
int tutti_verbs_create(const struct tutti_verbs_setup *setup, const struct tutti_survey *survey,
                       size_t wanted, struct tutti_link **linkp);

/*
 * Connects to a peer that does the same. TUTTI_IN_PROGRESS until a message has passed each way, and
 * meanwhile the caller polls. A failure leaves the link able to answer other peers.
 */
int tutti_verbs_prove(struct tutti_link *link, int peer);

/* The rail that is farthest from the rank's GPU. */
const struct tutti_ib_port *tutti_verbs_farthest(struct tutti_link *link);

/* Enrols the GPU's working memory, and tests every rail on it. Other GPU memory can follow. */
int tutti_verbs_reach_gpu(struct tutti_link *link, const struct tutti_region *region,
                          void **enrolment);

#endif
