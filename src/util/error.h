/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Errors. The function that finds one describes it with tutti_fail(), and its callers pass the
 * status up. Whoever hands it to the user calls tutti_error_publish().
 */
#ifndef TUTTI_UTIL_ERROR_H
#define TUTTI_UTIL_ERROR_H

#include "util/log.h"

/* Numbered as ncclResult_t is. */
enum tutti_status {
    TUTTI_OK,
    TUTTI_ERR_CUDA,
    TUTTI_ERR_SYSTEM,
    TUTTI_ERR_INTERNAL,
    TUTTI_ERR_ARGUMENT,
    TUTTI_ERR_USAGE,
    TUTTI_ERR_REMOTE,
    TUTTI_IN_PROGRESS,
};

enum {
    TUTTI_ERROR_TEXT = 512
};

/* A failure in a form that can be stored, or sent to another rank. */
struct tutti_error {
    int status;
    char text[TUTTI_ERROR_TEXT];
    struct tutti_tags tags;
};

void tutti_error_describe(const char *format, ...) TUTTI_PRINTF(1, 2);

/* Describes this thread's latest failure, and is its status. Arguments may quote the last one. */
#define tutti_fail(status, ...) (tutti_error_describe(__VA_ARGS__), (int)(status))

/* Names a failed system call, errno, and the limit behind it if there is one. */
void tutti_error_describe_errno(const char *call);

#define tutti_fail_errno(call) (tutti_error_describe_errno(call), (int)TUTTI_ERR_SYSTEM)
#define tutti_fail_memory() tutti_fail(TUTTI_ERR_SYSTEM, "out of host memory")

/* Fails where TUTTI_STRICT forbids going on after the latest failure. */
#define tutti_fail_strictly(status, what) \
    tutti_fail(status, "TUTTI_STRICT is set, and %s: %s", what, tutti_error_text())

/* This thread's latest failure. */
const char *tutti_error_text(void);

/* What the latest failure is about. Describing it anew clears them. */
struct tutti_tags tutti_error_tags(void);
void tutti_error_tag(struct tutti_tags tags);

void tutti_error_save(int status, struct tutti_error *error);

/* Makes a saved failure this thread's latest, and returns its status. */
int tutti_error_restore(const struct tutti_error *error);

/* Logs this thread's latest failure, and makes it the process's last error. */
void tutti_error_publish(const char *context);

/* The same, for the result of a call of that name. */
void tutti_error_publish_result(const char *call, int status);

/* Makes a failure that has been logged before the process's last error again. */
void tutti_error_recall(const struct tutti_error *error);

/* The process's last error, copied to memory of the calling thread. */
const char *tutti_error_last(void);

#endif
