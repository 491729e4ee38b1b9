/* SPDX-License-Identifier: BSD-3-Clause */
/* Warnings and errors as entries of systemd's journal. */
#ifndef TUTTI_UTIL_JOURNAL_H
#define TUTTI_UTIL_JOURNAL_H

#include "util/message.h"

/*
 * Loads libsystemd if it is wanted and a journal runs. That cannot wait for the first message,
 * which may be that descriptors have run out, or come from a thread that a dlclose() waits for.
 */
void tutti_journal_configure(bool wanted);

/* text has no control characters. */
void tutti_journal_send(const struct tutti_tags *tags, const char *text);

#endif
