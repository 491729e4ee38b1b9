/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/journal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "util/log.h"
#include "util/systemd.h"

#define KIND(name, priority, id) {#name, id, priority},

static const struct kind {
    const char *name;
    const char *id;
    int priority;
} kinds[] = {{NULL, NULL, LOG_WARNING}, TUTTI_MESSAGES(KIND)};

static const struct tutti_systemd *_Atomic systemd;
static _Atomic bool configured;

struct entry {
    struct iovec fields[9];
    int count;
    size_t used;
    char text[TUTTI_LOG_TEXT + 512];
};

void tutti_journal_configure(bool wanted)
{
    const bool runs = wanted && access("/run/systemd/journal/socket", W_OK) == 0;
    systemd = runs ? tutti_systemd_load() : NULL;
    configured = true;
}

static TUTTI_PRINTF(2, 3) void entry_add(struct entry *entry, const char *format, ...)
{
    char *field = entry->text + entry->used;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(field, sizeof(entry->text) - entry->used, format, arguments);
    va_end(arguments);
    entry->fields[entry->count++] = (struct iovec){field, strlen(field)};
    entry->used += strlen(field);
}

void tutti_journal_send(const struct tutti_tags *tags, const char *text)
{
    if (!configured)
        tutti_journal_configure(true);
    const struct tutti_systemd *calls = systemd;
    if (!calls)
        return;
    /* Tags travel with errors, so they may be those of a later release. */
    const struct kind *kind = &kinds[tags->message < TUTTI_MESSAGE_COUNT ? tags->message : 0];
    struct entry entry = {0};
    entry_add(&entry, "MESSAGE=%s", text);
    entry_add(&entry, "PRIORITY=%d", kind->priority);
    entry_add(&entry, "SYSLOG_IDENTIFIER=tutti");
    if (kind->id) {
        entry_add(&entry, "MESSAGE_ID=%s", kind->id);
        entry_add(&entry, "TUTTI_MESSAGE=%s", kind->name);
    }
    if (tags->comm) {
        entry_add(&entry, "TUTTI_COMM=%016" PRIx64, tags->comm);
        entry_add(&entry, "TUTTI_RANK=%d", tags->rank);
    }
    if (tags->comm && tags->peer != TUTTI_NO_PEER)
        entry_add(&entry, "TUTTI_PEER=%d", tags->peer);
    if (*tags->operation)
        entry_add(&entry, "TUTTI_OPERATION=%.*s", (int)sizeof(tags->operation), tags->operation);
    calls->journal_sendv(entry.fields, entry.count);
}
