/* SPDX-License-Identifier: BSD-3-Clause */
/* Log lines, in the form that scripts written for NCCL look for. */
#ifndef TUTTI_UTIL_LOG_H
#define TUTTI_UTIL_LOG_H

#define TUTTI_PRINTF(pattern, first) __attribute__((format(printf, pattern, first)))

enum tutti_log_level {
    TUTTI_LOG_WARN,
    TUTTI_LOG_VERSION,
    TUTTI_LOG_INFO,
};

/* The first file named stays for the life of the process. In its name %h is the host, %p the pid.
 */
void tutti_log_configure(enum tutti_log_level level, const char *file);

/* Warnings always reach stderr. The other levels go to stdout, or to the file if there is one. */
void tutti_log(enum tutti_log_level level, const char *format, ...) TUTTI_PRINTF(2, 3);

#endif
