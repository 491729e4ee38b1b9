/* SPDX-License-Identifier: BSD-3-Clause */
/* Test Anything Protocol output for C and C++. Report from one thread of one source file. */
#ifndef TUTTI_T_TAP_H
#define TUTTI_T_TAP_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define TAP_PRINTF(string, first) __attribute__((format(printf, string, first)))

static int tap_count;
static int tap_failures;

/* Flushes, so that a fork does not repeat the line and a crash does not lose it. */
TAP_PRINTF(1, 0) static inline void tap_end_line(const char *format, va_list arguments)
{
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
}

/* Reports one test, and returns whether it passed. */
TAP_PRINTF(2, 3) static inline bool tap_ok(bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tap_failures += !passed;
    printf("%sok %d - ", passed ? "" : "not ", ++tap_count);
    tap_end_line(format, arguments);
    va_end(arguments);
    return passed;
}

/* Reports one test as skipped, and why. */
TAP_PRINTF(1, 2) static inline void tap_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("ok %d # SKIP ", ++tap_count);
    tap_end_line(format, arguments);
    va_end(arguments);
}

/* Prints a one-line comment. */
TAP_PRINTF(1, 2) static inline void tap_diag(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("# ", stdout);
    tap_end_line(format, arguments);
    va_end(arguments);
}

/* Ends a program that has reported nothing yet and cannot run here. */
[[noreturn]] TAP_PRINTF(1, 2) static inline void tap_skip_all(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("1..0 # SKIP ", stdout);
    tap_end_line(format, arguments);
    va_end(arguments);
    exit(EXIT_SUCCESS);
}

/* Prints the plan, and returns main's exit status. */
static inline int tap_done(void)
{
    printf("1..%d\n", tap_count);
    fflush(stdout);
    return tap_failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

#endif
