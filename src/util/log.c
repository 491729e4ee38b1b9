/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/log.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum tutti_log_level threshold;
static FILE *_Atomic sink;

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

static FILE *log_open(const char *pattern)
{
    char path[PATH_MAX];
    log_expand(pattern, path, sizeof(path));
    /* Opening these by name would truncate the file that they are redirected to. */
    if (strcmp(path, "/dev/stderr") == 0)
        return stderr;
    if (strcmp(path, "/dev/stdout") == 0)
        return stdout;
    FILE *file = fopen(path, "we");
    if (!file)
        tutti_log(TUTTI_LOG_WARN, "NCCL_DEBUG_FILE: cannot write %s: %s", path, strerror(errno));
    return file;
}

void tutti_log_configure(enum tutti_log_level level, const char *file)
{
    pthread_mutex_lock(&lock);
    threshold = level;
    if (*file && !sink)
        sink = log_open(file);
    pthread_mutex_unlock(&lock);
}

static void log_write(FILE *file, const char *line)
{
    fputs(line, file);
    fflush(file);
}

void tutti_log(enum tutti_log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    /* A user's text must not forge a line or drive the terminal. */
    for (char *at = text; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    }

    char line[sizeof(text) + 128];
    struct utsname host;
    uname(&host);
    snprintf(line, sizeof(line), "%s:%d:%ld NCCL %s Tutti: %s\n", host.nodename, (int)getpid(),
             syscall(SYS_gettid), level == TUTTI_LOG_WARN ? "WARN" : "INFO", text);
    FILE *file = sink;
    if (level == TUTTI_LOG_WARN && file != stderr)
        log_write(stderr, line);
    if (file || level != TUTTI_LOG_WARN)
        log_write(file ? file : stdout, line);
}
