/* SPDX-License-Identifier: BSD-3-Clause */
/* How a rank says that a case failed, was skipped, or is still at work. */
#include "config.h"

#include "world.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FAILURES_SHOWN = 12
};

#define FORMAT_INTO(buffer, format)                           \
    do {                                                      \
        va_list arguments;                                    \
        va_start(arguments, format);                          \
        vsnprintf(buffer, sizeof(buffer), format, arguments); \
        va_end(arguments);                                    \
    } while (0)

static struct verdict *verdict(void)
{
    return &world.board->verdicts[world.board->finished];
}

void fail(const char *format, ...)
{
    char text[2048];
    FORMAT_INTO(text, format);
    if (verdict()->failures++ < FAILURES_SHOWN)
        dprintf(STDERR_FILENO, "FAIL on thread %d: %s\n", crew.index, text);
}

bool case_has_failed(void)
{
    return verdict()->failures > 0;
}

void give_up(const char *format, ...)
{
    char text[2048];
    FORMAT_INTO(text, format);
    dprintf(STDERR_FILENO, "FAIL on thread %d: %s\n", crew.index, text);
    _exit(EXIT_FAILURE);
}

void skip(const char *format, ...)
{
    if (!atomic_flag_test_and_set(&verdict()->skipping))
        FORMAT_INTO(verdict()->skipped, format);
}

void doing(const char *format, ...)
{
    if (!crew.quiet)
        FORMAT_INTO(world.board->doing[crew.index], format);
}

char *case_output(void)
{
    fflush(stdout);
    return world_output(verdict()->output_start, -1);
}

void result_require(ncclResult_t got, const char *call, const char *file, int line)
{
    if (got != ncclSuccess)
        give_up("%s:%d: %s gave %d (%s): %s", file, line, call, got, ncclGetErrorString(got),
                ncclGetLastError(NULL));
}

static bool text_has_word(const char *text, const char *word, size_t length)
{
    for (const char *at = text; *at; at++)
        if (strncasecmp(at, word, length) == 0 && !isalnum((unsigned char)at[length]) &&
            (at == text || !isalnum((unsigned char)at[-1])))
            return true;
    return false;
}

bool text_mentions(const char *text, const char *words)
{
    while (*words) {
        const size_t length = strcspn(words, " ");
        if (!text_has_word(text, words, length))
            return false;
        words += length + (words[length] == ' ');
    }
    return true;
}

void result_expect(ncclResult_t got, ncclResult_t want, const char *words, const char *call)
{
    if (got != want)
        fail("%s gave %d (%s), not %d (%s); the last error is \"%s\"", call, got,
             ncclGetErrorString(got), want, ncclGetErrorString(want), ncclGetLastError(NULL));
    else if (*words && !text_mentions(ncclGetLastError(NULL), words))
        fail("%s: the message \"%s\" lacks one of: %s", call, ncclGetLastError(NULL), words);
}
