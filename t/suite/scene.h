/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the one-sided cases share. Each rank has a window with a stripe for each sender, and a
 * source behind it. A run of puts is the same list on every rank, from which each predicts its
 * window.
 */
#ifndef TUTTI_T_SCENE_H
#define TUTTI_T_SCENE_H

#include "failure.h"

enum {
    MOST_PUTS = 64
};

struct put {
    int from, to;
    size_t source, offset, bytes; /* the offset is in the sender's stripe */
    bool joined;                  /* in one group with its rank's put before */
    bool aliased;                 /* goes through the second window */
};

struct scene {
    enum memory kind;
    size_t stripe;
    uint64_t round;
    struct put puts[MOST_PUTS];
    int count;
    unsigned char *memory[MAX_RANKS], *stage[MAX_RANKS];
    ncclWindow_t windows[MAX_RANKS];
    ncclWindow_t aliases[MAX_RANKS]; /* of the same memory, if the case has made them */
};

size_t scene_window(const struct scene *scene);
ncclResult_t member_wait(const struct member *m, int peer, int count);
struct scene *scene_open(enum memory kind, size_t stripe);

/* Empties the windows, and gives the sources new data. */
void scene_load(struct scene *scene);

void scene_close(struct scene *scene);

/* A sender's puts overlap, so their order shows. Some are to the sender itself, and some empty. */
void scene_draw(struct scene *scene, int count);

ncclResult_t scene_put(const struct scene *scene, const struct member *m, struct put put);
void scene_issue_puts(const struct scene *scene);
void scene_issue_waits(const struct scene *scene);
void scene_check_member(const struct scene *scene, const struct member *m);
void scene_check(const struct scene *scene);

#endif
