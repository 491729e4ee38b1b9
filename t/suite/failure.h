/* SPDX-License-Identifier: BSD-3-Clause */
/* What the cases about failures share. In them each thread drives one rank. */
#ifndef TUTTI_T_FAILURE_H
#define TUTTI_T_FAILURE_H

#include "batch.h"

#include <pthread.h>

#define CALL(...) {.type = ncclFloat32, __VA_ARGS__}

/* A loaded batch of one operation. */
struct batch *batch_of(struct op op);

/* How a call that has returned state ends. A GPU rank polls, and its stream must stay held. */
ncclResult_t outcome_await(const struct member *m, ncclResult_t state);

/* The same for the batch's first operation, which it makes. */
ncclResult_t outcome(const struct batch *batch, const struct member *m);

/* The last error has the words, and names the rank with its process and its host. */
void expect_blame(ncclResult_t got, ncclResult_t want, int rank, const char *words);

/* The last error says that the rank is the odd one. */
void expect_odd_one(int rank);

/* Milliseconds on a clock that all ranks share. */
long clock_ms(void);

/* An error has come soon after its cause: within a second if TUTTI_TEST_IDLE is set. */
void expect_prompt(long since_ms);

void member_abort(struct member *m);

/* Reads a handle that another thread's init may be setting. */
ncclComm_t handle_peek(void *handle);

/* Aborts a handle shortly after it has been set. */
pthread_t watchdog_start(ncclComm_t *handle);

/* Whether TUTTI_TEST_LEVEL asks for the long forms. */
bool is_full(void);

/* Sends this process a signal, even if it is stopped by then. */
void signal_after(int number, long microseconds);

/* Waits until some rank has logged a warning with the phrase. */
void await_report(const char *phrase);
bool is_reported(const char *phrase);

#endif
