/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's ferry, which the rank's kernel runs. */
#ifndef TUTTI_SPAN_FERRY_H
#define TUTTI_SPAN_FERRY_H

#include "net/link.h"
#include "span/work.h"

struct span_ferry {
    struct tutti_ferry base;
    struct tutti_mover *const *mover; /* of the batch under way */
};

struct span_ferry tutti_ferry_make(char *room, struct tutti_mover *const *mover);

#endif
