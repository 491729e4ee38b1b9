/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/journal.h"
#include "util/thread.h"

TUTTI_INNERMOST_LOCK(lock);
static _Atomic unsigned chosen;
static FILE *_Atomic sink;
static thread_local int own_device;
static thread_local uint64_t own_comm;
static thread_local int own_rank;

static void log_expand(const char *pattern, char *path, size_t size)
{
    struct utsname host;
    uname(&host);
    size_t used = 0;
    for (const char *at = pattern; *at && used < size; at++) {
        if (at[0] == '%' && at[1] == 'h')
            used += (size_t)snprintf(path + used, size - used, "%s", host.nodename), at++;
        else if (at[0] == '%' && at[1] == 'p')
            used += (size_t)snprintf(path + used, size - used, "%d", (int)getpid()), at++;
        else
            used += (size_t)snprintf(path + used, size - used, "%c", *at);
    }
}

/* Other threads may be writing, so the stream is never closed: a new file takes its descriptor. */
static FILE *log_open(const char *path)
{
    static FILE *stream;
    /* Opening these by name would truncate the file that they are redirected to. */
    if (strcmp(path, "/dev/stderr") == 0)
        return stderr;
    if (strcmp(path, "/dev/stdout") == 0)
        return stdout;
    FILE *file = fopen(path, "we");
    if (!file) {
        tutti_warn(TUTTI_MESSAGE_SETTING_IGNORED, "NCCL_DEBUG_FILE: cannot write %s: %s", path,
                   strerror(errno));
        return NULL;
    }
    if (stream && dup3(fileno(file), fileno(stream), O_CLOEXEC) >= 0)
        fclose(file);
    else
        stream = file;
    return stream;
}

void tutti_log_configure(unsigned topics, const char *file)
{
    static char opened[PATH_MAX];
    char path[PATH_MAX] = "";
    if (*file)
        log_expand(file, path, sizeof(path));
    pthread_mutex_lock(&lock);
    chosen = topics;
    if (strcmp(path, opened) != 0) {
        memcpy(opened, path, sizeof(opened));
        sink = *path ? log_open(path) : NULL;
    }
    pthread_mutex_unlock(&lock);
}

void tutti_log_set_device(int device)
{
    own_device = device > 0 ? device : 0;
}

void tutti_log_set_subject(uint64_t comm, int rank)
{
    own_comm = comm;
    own_rank = rank;
}

struct tutti_tags tutti_log_tags(enum tutti_message message)
{
    return (struct tutti_tags){own_comm, own_rank, TUTTI_NO_PEER, message, ""};
}

bool tutti_log_wants(enum tutti_log_topic topic)
{
    return topic & (chosen | TUTTI_LOG_ASKED | TUTTI_LOG_WARN);
}

static void log_write(FILE *file, const char *line)
{
    fputs(line, file);
    fflush(file);
}

static TUTTI_PRINTF(3, 0) void log_say(enum tutti_log_topic topic, const struct tutti_tags *tags,
                                       const char *format, va_list arguments)
{
    char text[TUTTI_LOG_TEXT];
    vsnprintf(text, sizeof(text), format, arguments);
    /* A user's text must not forge a line or drive the terminal. */
    for (char *at = text; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    }

    char line[sizeof(text) + 128];
    struct utsname host;
    uname(&host);
    /* Scripts split a call's line into columns, so nothing may come before its name. */
    snprintf(line, sizeof(line), "%s:%d:%ld [%d] NCCL %s %s%s\n", host.nodename, (int)getpid(),
             syscall(SYS_gettid), own_device, topic == TUTTI_LOG_WARN ? "WARN" : "INFO",
             topic == TUTTI_LOG_COLL ? "" : "Tutti: ", text);
    FILE *file = sink;
    if (topic == TUTTI_LOG_WARN && file != stderr)
        log_write(stderr, line);
    if (file || topic != TUTTI_LOG_WARN)
        log_write(file ? file : stdout, line);
    if (topic == TUTTI_LOG_WARN)
        tutti_journal_send(tags, text);
}

void tutti_log(enum tutti_log_topic topic, const char *format, ...)
{
    if (!tutti_log_wants(topic))
        return;
    const struct tutti_tags tags = tutti_log_tags(TUTTI_MESSAGE_NONE);
    va_list arguments;
    va_start(arguments, format);
    log_say(topic, &tags, format, arguments);
    va_end(arguments);
}

void tutti_warn_about(struct tutti_tags tags, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_say(TUTTI_LOG_WARN, &tags, format, arguments);
    va_end(arguments);
}
