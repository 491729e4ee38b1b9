/* SPDX-License-Identifier: BSD-3-Clause */
/* libsystemd, loaded at run time so that Tutti loads in a slim container. */
#ifndef TUTTI_UTIL_SYSTEMD_H
#define TUTTI_UTIL_SYSTEMD_H

#include <stdint.h>
#include <sys/uio.h>

/* Each is the function whose name has sd_ in front. */
struct tutti_systemd {
    int (*journal_sendv)(const struct iovec *fields, int count);
    int (*notify)(int unset_environment, const char *state);
    int (*watchdog_enabled)(int unset_environment, uint64_t *microseconds);
    int (*listen_fds)(int unset_environment);
};

/* NULL where the library does not load. */
const struct tutti_systemd *tutti_systemd_load(void);

#endif
