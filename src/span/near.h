/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link between the ranks of one host. Frames pass through a ring for each ordered pair, and a
 * put is a copy into the peer's working memory: by the processor, or by the sender's GPU.
 */
#ifndef TUTTI_SPAN_NEAR_H
#define TUTTI_SPAN_NEAR_H

#include "net/link.h"
#include "span/work.h"

/* The working memory of a host's ranks, side by side, as one of them sees it. */
struct tutti_shares {
    char *base;
    size_t stride;
};

/* What the link refers to. The owner may fill in gpu and mover later. */
struct tutti_near_setup {
    const struct tutti_map *map;
    int rank;
    struct tutti_inbox *inbox;
    char *lines; /* tutti_near_bytes() of shared zeros */
    struct tutti_shares host;
    struct tutti_shares gpu;   /* has no base without peer access */
    struct tutti_mover *mover; /* NULL while the processor can reach every buffer */
};

size_t tutti_near_bytes(int ranks);
struct tutti_bell *tutti_near_bell(char *lines, int index);

int tutti_near_create(const struct tutti_near_setup *setup, struct tutti_link **linkp);

#endif
