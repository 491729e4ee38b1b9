/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Under a launcher, the ranks share no memory. Each has a courier: a process that is a host rank of
 * Tutti, and carries barriers, votes, ids and news of a failure. It shares no thread or socket with
 * the library that is timed, so it cannot wake that one, and it outlives a rank that crashes.
 */
#ifndef TUTTI_CMD_BENCH_COURIER_H
#define TUTTI_CMD_BENCH_COURIER_H

#include "cmd/bench/launcher.h"

struct bench_courier;

/* timeout is in seconds, for the waits of this process alone; 0 for none. */
struct bench_courier *bench_courier_open(const struct bench_launcher *launcher, unsigned timeout);

/*
 * A barrier, for this process or one child at a time. Returns each rank's vote, valid until the
 * next call, and copies rank 0's id unless id is NULL. Returns NULL once there is a fault.
 */
const double *bench_courier_meet(struct bench_courier *courier, double vote, ncclUniqueId *id);

/* Tells the others that this rank has failed. */
void bench_courier_fail(struct bench_courier *courier);
/* NULL, or why the ranks can meet no more. The caller frees it. */
char *bench_courier_fault(const struct bench_courier *courier);

/*
 * Waits for all ranks, since a launcher kills the rest when one fails, and rank 0 has to report
 * first. Returns whether all did well. Accepts NULL.
 */
bool bench_courier_close(struct bench_courier *courier, bool good);

#endif
