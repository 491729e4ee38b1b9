/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum {
    PUBLISHED_TEXT = 2 * TUTTI_ERROR_TEXT
};

static _Thread_local char latest[TUTTI_ERROR_TEXT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char published[PUBLISHED_TEXT];

void tutti_error_describe(const char *format, ...)
{
    char text[TUTTI_ERROR_TEXT] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(latest, text, sizeof(latest));
}

void tutti_error_describe_errno(const char *call)
{
    const int cause = errno;
    struct rlimit files;
    if ((cause == EMFILE || cause == ETOOMANYREFS) && getrlimit(RLIMIT_NOFILE, &files) == 0)
        tutti_error_describe("%s: all %llu file descriptors are in use; raise ulimit -n", call,
                             (unsigned long long)files.rlim_cur);
    else
        tutti_error_describe("%s: %s", call, strerror(cause));
}

const char *tutti_error_text(void)
{
    return latest;
}

void tutti_error_save(int status, struct tutti_error *error)
{
    *error = (struct tutti_error){.status = status};
    if (status)
        memcpy(error->text, latest, sizeof(latest));
}

int tutti_error_restore(const struct tutti_error *error)
{
    if (error->status)
        tutti_error_describe("%.*s", TUTTI_ERROR_TEXT - 1, error->text);
    return error->status;
}

void tutti_error_publish(const char *context)
{
    pthread_mutex_lock(&lock);
    snprintf(published, sizeof(published), "%s: %s", context, latest);
    pthread_mutex_unlock(&lock);
    tutti_log(TUTTI_LOG_WARN, "%s: %s", context, latest);
}

const char *tutti_error_last(void)
{
    static _Thread_local char copy[PUBLISHED_TEXT];
    pthread_mutex_lock(&lock);
    memcpy(copy, published, sizeof(copy));
    pthread_mutex_unlock(&lock);
    return copy;
}

void tutti_error_recall(const struct tutti_error *error)
{
    pthread_mutex_lock(&lock);
    snprintf(published, sizeof(published), "%s", error->text);
    pthread_mutex_unlock(&lock);
}
