/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "util/thread.h"

enum {
    PUBLISHED_TEXT = 2 * TUTTI_ERROR_TEXT
};

static thread_local char latest[TUTTI_ERROR_TEXT];
static thread_local struct tutti_tags latest_tags;
TUTTI_INNERMOST_LOCK(lock);
static char published[PUBLISHED_TEXT];

void tutti_error_describe(const char *format, ...)
{
    char text[TUTTI_ERROR_TEXT] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(latest, text, sizeof(latest));
    latest_tags = (struct tutti_tags){0};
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

struct tutti_tags tutti_error_tags(void)
{
    return latest_tags;
}

void tutti_error_tag(struct tutti_tags tags)
{
    latest_tags = tags;
}

void tutti_error_save(int status, struct tutti_error *error)
{
    *error = (struct tutti_error){.status = status};
    if (!status)
        return;
    memcpy(error->text, latest, sizeof(latest));
    error->tags = latest_tags;
}

int tutti_error_restore(const struct tutti_error *error)
{
    if (!error->status)
        return TUTTI_OK;
    tutti_error_describe("%.*s", TUTTI_ERROR_TEXT - 1, error->text);
    latest_tags = error->tags;
    return error->status;
}

void tutti_error_publish(const char *context)
{
    pthread_mutex_lock(&lock);
    snprintf(published, sizeof(published), "%s: %s", context, latest);
    pthread_mutex_unlock(&lock);
    tutti_warn_about(latest_tags, "%s: %s", context, latest);
}

static_assert((int)TUTTI_MESSAGE_RANK_LOST == (int)TUTTI_ERR_REMOTE, "a status is a message");

void tutti_error_publish_result(const char *call, int status)
{
    if (!latest_tags.message)
        latest_tags.message = (uint32_t)status;
    if (!*latest_tags.operation)
        snprintf(latest_tags.operation, sizeof(latest_tags.operation), "%s", call);
    tutti_error_publish(call);
}

const char *tutti_error_last(void)
{
    static thread_local char copy[PUBLISHED_TEXT];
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
