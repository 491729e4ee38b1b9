/* SPDX-License-Identifier: BSD-3-Clause */
/* The seats that executors take, and what a program may ask of each. */
#ifndef TUTTI_T_PLAN_SEAT_H
#define TUTTI_T_PLAN_SEAT_H

#include "job.h"

/* Fills one for each rank, at random. */
void seat_choose(const struct job *job, bool small, struct tutti_seat *seats);

void seat_check(const struct tutti_map *map, const struct tutti_seat *seat,
                const struct tutti_op *op);

#endif
