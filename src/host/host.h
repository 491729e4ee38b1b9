/* SPDX-License-Identifier: BSD-3-Clause */
/* The executor of host ranks: plans run on the calling thread, over shared memory. */
#ifndef TUTTI_HOST_HOST_H
#define TUTTI_HOST_HOST_H

#include "host/fold.h"
#include "net/bootstrap.h"
#include "plan/batch.h"

struct tutti_host;

/* simd is the setting of that name. */
int tutti_host_select_fold(const char *simd, tutti_fold_fn *fold);

/* Launchers often bind each rank to one processor, so this counts those of all ranks together. */
int tutti_host_count_processors(struct tutti_bootstrap *bootstrap, int ranks, int *count);

/* Collective. bootstrap is NULL for one rank. */
int tutti_host_create(struct tutti_member *member, struct tutti_bootstrap *bootstrap,
                      struct tutti_host **hostp);
void tutti_host_destroy(struct tutti_host *host);

/* Takes a batch, which must outlive the tutti_host_finish() that runs it. */
void tutti_host_start(struct tutti_host *host, const struct tutti_batch *batch);

/* Runs the batches of several ranks side by side until each is done or has failed. */
int tutti_host_finish(struct tutti_host *const *hosts, size_t count);

/* Starts and finishes a batch of one collective. */
int tutti_host_run(struct tutti_host *host, struct tutti_call *call);

/* Wakes the thread in tutti_host_finish(), so that it sees an abort. */
void tutti_host_interrupt(struct tutti_host *host);

#endif
