/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A communicator's second executor, for its one-sided calls. It is a span whatever the ranks are,
 * and opens with the first window, so a program that has none pays nothing.
 */
#ifndef TUTTI_COMM_ANNEX_H
#define TUTTI_COMM_ANNEX_H

#include "comm/comm.h"

/* Collective over the world. If it cannot open, windows serve collectives all the same. */
int tutti_annex_open(struct tutti_comm *comm, const struct tutti_secret *secret,
                     struct tutti_bootstrap *world);

/* The same, at the end of init. */
int tutti_annex_open_early(struct tutti_comm *comm);

/* Waits while another job is opening it. */
int tutti_annex_await(struct tutti_comm *comm);

/* Fails with the reason unless one-sided calls can be made. */
int tutti_annex_check(const struct tutti_comm *comm);

/* Empty unless it is open. */
struct tutti_executor tutti_annex_get(const struct tutti_comm *comm);

#endif
