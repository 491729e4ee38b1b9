/* SPDX-License-Identifier: BSD-3-Clause */
/* Nameless memory that all ranks of a communicator map. The kernel frees it after the last one. */
#ifndef TUTTI_NET_SEGMENT_H
#define TUTTI_NET_SEGMENT_H

#include "net/bootstrap.h"

struct tutti_segment {
    char *base;
    size_t size;
};

/* For a rank that has nobody to share it with. */
int tutti_segment_create(size_t size, struct tutti_segment *segment);

/* Collective. The memory starts as zeros. If fd is not NULL, the caller gets a descriptor to close.
 */
int tutti_segment_share(struct tutti_bootstrap *bootstrap, size_t size,
                        struct tutti_segment *segment, int *fd);

void tutti_segment_unmap(struct tutti_segment *segment);

#endif
