/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plugin/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* The loader names the file that it misses, which may also be one that the plugin needs. */
static int library_try(const char *file, void **library, bool *missing)
{
    *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (*library)
        return TUTTI_OK;
    const char *cause = dlerror();
    *missing = file && strncmp(cause, file, strlen(file)) == 0 && strstr(cause, strerror(ENOENT));
    return tutti_fail(TUTTI_ERR_SYSTEM, "%s", cause);
}

int tutti_library_open(const char *kind, const char *name, void **library, bool *missing)
{
    char file[PATH_MAX];
    *missing = false;
    if (strcasecmp(name, "STATIC_PLUGIN") == 0)
        return library_try(NULL, library, missing);
    const int rc = *name ? library_try(name, library, missing) : TUTTI_OK;
    if (*name && (!rc || !*missing || strchr(name, '/') || strstr(name, ".so")))
        return rc;
    snprintf(file, sizeof(file), "libnccl-%s%s%s.so", kind, *name ? "-" : "", name);
    return library_try(file, library, missing);
}

const void *tutti_library_find(void *library, const char *prefix, int oldest, int newest,
                               int *version)
{
    for (*version = newest; *version >= oldest; --*version) {
        char symbol[64];
        snprintf(symbol, sizeof(symbol), "%s_v%d", prefix, *version);
        const void *table = dlsym(library, symbol);
        if (table)
            return table;
    }
    return NULL;
}

const char *tutti_library_path(const void *table)
{
    Dl_info info;
    return dladdr(table, &info) && info.dli_fname ? info.dli_fname : "the program";
}
