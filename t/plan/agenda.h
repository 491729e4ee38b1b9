/* SPDX-License-Identifier: BSD-3-Clause */
/* The adversary: it holds all that could happen next, and chooses. */
#ifndef TUTTI_T_PLAN_AGENDA_H
#define TUTTI_T_PLAN_AGENDA_H

#include "check.h"

enum {
    AGENDA_KINDS = 4,
    AGENDA_CROWD = 1024, /* more ranks, in random order, spend their time on cache misses */
};

struct event {
    int kind;
    int rank;
    size_t index;
    void *subject;
};

struct agenda {
    int slow_kind; /* it happens only when no other kind can */
    int late_rank; /* it moves only when no other rank can */
    bool newest_first;
    struct bag {
        struct event *events;
        size_t count;
        size_t capacity;
    } bags[4];
};

/* Chooses a policy at random. */
void agenda_start(struct agenda *agenda, int ranks);
void agenda_add(struct agenda *agenda, struct event event);

/* Returns false, and frees the agenda, when nothing is left or there is a fault. */
bool agenda_next(struct agenda *agenda, struct event *event);

#endif
