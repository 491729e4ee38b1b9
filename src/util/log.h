/* SPDX-License-Identifier: BSD-3-Clause */
/* Log lines, in the form that scripts written for NCCL look for. */
#ifndef TUTTI_UTIL_LOG_H
#define TUTTI_UTIL_LOG_H

#include "util/message.h"

#define TUTTI_PRINTF(pattern, first) __attribute__((format(printf, pattern, first)))

/* NCCL's subsystems, in the order of their bits. */
#define TUTTI_LOG_SUBSYSTEMS \
    "INIT COLL P2P SHM NET GRAPH TUNING ENV ALLOC CALL PROXY NVLS BOOTSTRAP REG PROFILE RAS"

enum {
    TUTTI_LOG_TEXT = 1200
};

/* What a line is about. One with several bits shows if any of them is chosen. */
enum tutti_log_topic {
    TUTTI_LOG_INFO = 1 << 0, /* INIT */
    TUTTI_LOG_COLL = 1 << 1,
    TUTTI_LOG_P2P = TUTTI_LOG_INFO | 1 << 2,
    TUTTI_LOG_NET = TUTTI_LOG_INFO | 1 << 4,
    TUTTI_LOG_TUNING = TUTTI_LOG_INFO | 1 << 6,
    TUTTI_LOG_ENV = 1 << 7,
    TUTTI_LOG_BOOTSTRAP = TUTTI_LOG_NET | 1 << 12,
    TUTTI_LOG_REG = 1 << 13,
    TUTTI_LOG_ALL = (1 << 16) - 1,

    TUTTI_LOG_VERSION = 1 << 16,
    TUTTI_LOG_ASKED = 1 << 17, /* by a call, so it always shows */
    TUTTI_LOG_WARN = 1 << 18,
};

/* Chooses the topics, and the file, if it has a name. In that %h is the host, and %p the pid. */
void tutti_log_configure(unsigned topics, const char *file);

/* The GPU that this thread's lines name from now on. */
void tutti_log_set_device(int device);

bool tutti_log_wants(enum tutti_log_topic topic);

/* To stdout, or to the file if there is one. Warnings have the calls below. */
void tutti_log(enum tutti_log_topic topic, const char *format, ...) TUTTI_PRINTF(2, 3);

/* Warnings always reach stderr and the journal. */
void tutti_warn_about(struct tutti_tags tags, const char *format, ...) TUTTI_PRINTF(2, 3);

/* The rank that this thread is starting, which tutti_warn() names. A comm of 0 means none. */
void tutti_log_set_subject(uint64_t comm, int rank);
struct tutti_tags tutti_log_tags(enum tutti_message message);

#define tutti_warn(message, ...) tutti_warn_about(tutti_log_tags(message), __VA_ARGS__)

#endif
