/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses the link between hosts, and whether it reaches GPU memory. */
#ifndef TUTTI_SPAN_FABRIC_H
#define TUTTI_SPAN_FABRIC_H

#include "net/link.h"
#include "plan/route.h"
#include "span/span.h"

struct tutti_fabric_setup {
    const struct tutti_meeting *meeting;
    struct tutti_map *map; /* gets its switch, if there is one */
    struct tutti_inbox *inbox;
    struct tutti_link *tcp; /* carries asides, which come back through the inbox */
    uint64_t comm;          /* for frames */
    const char *bus;        /* of the rank's GPU, or NULL */
    struct tutti_region host;
    struct tutti_ferry *ferry;

    /*
     * A GPU rank's: allocates its working memory on the GPU, if there is none yet. It is called at
     * most once, and the fabric closes the region's descriptor.
     */
    int (*device)(void *context, struct tutti_region *region);
    void *context;
};

struct tutti_fabric {
    struct tutti_link *link;       /* the same kind on all ranks; NULL for TCP */
    const struct tutti_wire *wire; /* its model */
    bool reaches_gpu;              /* this rank's working memory there is enrolled and proved */
    void *enrolment;               /* of that memory */
};

/* Collective over the world. It reads the inbox, in which nothing but asides can arrive yet. */
int tutti_fabric_create(const struct tutti_fabric_setup *setup, struct tutti_fabric *fabric);

#endif
