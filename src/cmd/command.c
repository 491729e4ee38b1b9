/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages, memory, options and variables for every subcommand. */
#include "config.h"

#include "cmd/command.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *command_name = "tutti";

/* One write a message, so that those of several ranks do not mix. */
static COMMAND_PRINTF(1, 0) void say(const char *format, va_list arguments)
{
    char text[4096];
    vsnprintf(text, sizeof(text), format, arguments);
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", command_name, text);
}

void command_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

/* No exit handlers: in a rank, those of CUDA would wait for kernels that cannot finish. */
void command_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void command_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s --help'.\n", command_name);
    _Exit(COMMAND_USAGE);
}

void *command_resize(void *array, size_t count, size_t size)
{
    void *resized = reallocarray(array, count, size);
    if (!resized)
        command_die("no memory for %zu items of %zu bytes", count, size);
    return resized;
}

char *command_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        command_die("out of memory");
    return text;
}

int command_next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    const int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        command_refuse("%s needs a value", argv[optind - 1]);
    if (option == '?' && optopt > ' ' && optopt <= '~' && !strchr(letters, optopt))
        command_refuse("unknown option '-%c'", optopt);
    if (option == '?')
        command_refuse("unknown option '%s'", argv[optind - 1]);
    return option;
}

uint64_t command_parse_number(const char *option, const char *text, uint64_t least, uint64_t most)
{
    char *end = NULL;
    errno = 0;
    const uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most)
        command_refuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                       least, most, text);
    return value;
}

void command_require_json(void)
{
#ifndef HAVE_JANSSON
    command_refuse("--json needs a build with jansson");
#endif
}

/* The bytes of a character, or 0 if it is badly encoded or a control character. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, ' ', 0xa0, 0x800, 0x10000};
    const size_t length = *text < 0x80 ? 1 : (size_t)__builtin_clz(~((unsigned)*text << 24));
    if (*text >= 0x80 && (length < 2 || length > 4))
        return 0;
    uint32_t code = length == 1 ? *text : *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    const int surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code == 0x7f || code > 0x10ffff || surrogate ? 0 : length;
}

void command_clean_text(char *text, size_t size)
{
    text[size - 1] = '\0';
    while (*text) {
        const size_t length = character_length((const unsigned char *)text);
        if (!length)
            *text++ = '?';
        text += length;
    }
}

/* FNV-1a. */
uint64_t command_hash(const void *bytes, size_t count)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

void *command_look_up(void *handle, const char *name, void *pointer)
{
    void *address = dlsym(handle, name);
    memcpy(pointer, (const void *)&address, sizeof(address));
    return address;
}

void command_set_variable(const char *name, const char *value)
{
    if (setenv(name, value, 1) < 0)
        command_die("cannot set %s: %s", name, strerror(errno));
}

void command_set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof(text), "%d", value);
    command_set_variable(name, text);
}
