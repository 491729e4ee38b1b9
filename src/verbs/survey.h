/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the host's RDMA ports without opening any, and deals them to its ranks. */
#ifndef TUTTI_VERBS_SURVEY_H
#define TUTTI_VERBS_SURVEY_H

#include <stddef.h>
#include <stdint.h>

#include "util/settings.h"

/* The most ports of one rank: a landing has room for this many keys. */
enum {
    TUTTI_RAILS = 8
};

struct tutti_ib_port {
    char device[64];
    int number;
    int ordinal; /* by name among the host's: equal ordinals are usually cabled together */
    int rate;    /* in Gb/s */
    bool is_infiniband;
    enum tutti_distance distance; /* from the rank's GPU */
};

struct tutti_survey {
    struct tutti_ib_port *ports; /* best first; for free() */
    size_t count;
    size_t best;  /* how many are as good as the first */
    bool present; /* the host has an active port, usable or not */
};

/* Lists the active ports that NCCL_IB_HCA allows. Fails if there are none. */
int tutti_survey_take(const struct tutti_settings *settings, struct tutti_survey *survey);

/* Sorts the ports once their distances are known, and keeps as many as the build allows. */
void tutti_survey_sort(struct tutti_survey *survey);

/* Equal for ranks that have the same best ports. */
uint64_t tutti_survey_mark(const struct tutti_survey *survey);

/* Moves one sharer's part of the best ports to the front, and returns its size. */
size_t tutti_survey_share(struct tutti_survey *survey, size_t index, size_t sharers);

#endif
