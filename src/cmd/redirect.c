/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An LD_AUDIT module that gives the loader Tutti's path whenever it is asked for a libnccl.
 *
 * Unlike a wrapper around dlopen, it sees DT_NEEDED too and leaves each caller's RUNPATH in force.
 * It calls nothing: a dependency on libc would put a second copy of that in every process.
 */
#include "config.h"

#include "cmd/redirect.h"

#include <limits.h>
#include <link.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

/* A copy, since a program that sets its title overwrites the environment. */
static char library[PATH_MAX];

/* What follows the prefix, or NULL if the text does not start with it. */
static const char *after(const char *text, const char *prefix)
{
    for (; text && *prefix; prefix++)
        text = *text == *prefix ? text + 1 : NULL;
    return text;
}

/* glibc passes a constructor the arguments of main. */
__attribute__((constructor)) static void read_environment(int, char **, char **environment)
{
    const char *path = NULL;
    for (; *environment && !path; environment++)
        path = after(*environment, REDIRECT_VARIABLE "=");
    for (size_t i = 0; path && path[i] && i + 1 < sizeof(library); i++)
        library[i] = path[i];
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* auditwheel renames the copy in a wheel to libnccl-0123abcd.so.2. */
static const char *after_hash(const char *text)
{
    const char *hash = after(text, "-");
    for (int i = 0; hash && i < 8; i++)
        hash = is_digit(*hash) || (*hash >= 'a' && *hash <= 'f') ? hash + 1 : NULL;
    return hash ? hash : text;
}

/* libnccl.so with any version, in any folder; not a plugin such as libnccl-net.so. */
static bool names_nccl(const char *path)
{
    const char *file = path;
    for (; *path; path++)
        if (*path == '/')
            file = path + 1;
    const char *version = after(after_hash(after(file, "libnccl")), ".so");
    while (version && (is_digit(*version) || *version == '.'))
        version++;
    return version && !*version;
}

/* The first version of the interface has all that we use, and every glibc accepts it. */
EXPORT unsigned la_version(unsigned)
{
    return 1;
}

EXPORT char *la_objsearch(const char *name, uintptr_t *, unsigned flag)
{
    return flag == LA_SER_ORIG && *library && names_nccl(name) ? library : (char *)name;
}
