/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What plugins say. They warn freely, also of things that go well, since NCCL shows no warning by
 * default. So their warnings are log lines here, and become the reason of a call that then fails.
 */
#include "config.h"

#include <stdarg.h>
#include <stdio.h>

#include "plugin/edge.h"

static thread_local char complaints[240];

static void voice_remember(const char *text)
{
    const size_t used = strlen(complaints);
    snprintf(complaints + used, sizeof(complaints) - used, "%s%.200s", used ? "; " : "", text);
}

void tutti_voice_log(int level, unsigned long topics, const char *file, int line,
                     const char *format, ...)
{
    const bool warns = level != ABI_LEVEL_INFO && level != ABI_LEVEL_VERSION;
    const enum tutti_log_topic topic =
        level == ABI_LEVEL_INFO ? topics & TUTTI_LOG_ALL : TUTTI_LOG_ALL;
    char text[TUTTI_LOG_TEXT];
    va_list arguments;
    if (level == ABI_LEVEL_TRACE || (!warns && !tutti_log_wants(topic)))
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (size_t end = strlen(text); end > 0 && text[end - 1] == '\n';)
        text[--end] = '\0';
    if (!warns) {
        tutti_log(topic, "%s", text);
        return;
    }
    tutti_log(topic, "the plugin warns at %s:%d: %s", file ? file : "", line, text);
    voice_remember(text);
}

int tutti_voice_judge(int result, const char *plugin, const char *call)
{
    if (result)
        tutti_error_describe("%s of the plugin %s failed with result %d%s%s", call, plugin, result,
                             *complaints ? ": " : "", complaints);
    *complaints = '\0';
    return !result || result == TUTTI_ERR_REMOTE ? result : TUTTI_ERR_SYSTEM;
}
