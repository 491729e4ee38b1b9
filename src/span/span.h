/* SPDX-License-Identifier: BSD-3-Clause */
/* The executor of a communicator that spans several islands. */
#ifndef TUTTI_SPAN_SPAN_H
#define TUTTI_SPAN_SPAN_H

#include "net/bootstrap.h"

/* What the ranks know once they have met. */
struct tutti_meeting {
    struct tutti_member *member;
    const struct tutti_secret *secret; /* of this communicator alone */
    struct tutti_bootstrap *world;     /* of all ranks */
    struct tutti_bootstrap *near;      /* of this host's, in rank order; NULL for a lone rank */
    const int *host_of;                /* by rank; hosts are numbered as their first ranks come */
    const bool *on_gpu;                /* by rank */
    int machine_ranks;                 /* that share this rank's processors, on whatever host */
};

#endif
