/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds Tutti's files from where the executable is. The loader's search would find NVIDIA's. */
#include "config.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/command.h"

#define BUILD_FOLDER "/src/cmd"

/* Where an installed folder is now, if the whole tree moved so that bindir became home. */
static char *moved_folder(const char *home, const char *installed)
{
    char *from = command_format("%s", TUTTI_BINDIR);
    char *to = command_format("%s", installed);
    char *from_rest = NULL;
    char *to_rest = NULL;
    const char *up = strtok_r(from, "/", &from_rest);
    const char *down = strtok_r(to, "/", &to_rest);
    while (up && down && !strcmp(up, down)) {
        up = strtok_r(NULL, "/", &from_rest);
        down = strtok_r(NULL, "/", &to_rest);
    }
    char *folder = command_format("%s", home);
    for (; up; up = strtok_r(NULL, "/", &from_rest)) {
        char *parent = command_format("%s/..", folder);
        free(folder);
        folder = parent;
    }
    char *moved = command_format("%s/%s", folder, down ? installed + (down - to) : ".");
    free(folder);
    free(to);
    free(from);
    return moved;
}

static char *find_in(const char *folder, const char *file)
{
    char *path = command_format("%s/%s", folder, file);
    char *found = realpath(path, NULL);
    free(path);
    return found;
}

static char *find(const char *file, const char *installed, const char *built)
{
    char *executable = realpath("/proc/self/exe", NULL);
    if (!executable)
        command_die("cannot read /proc/self/exe: %s", strerror(errno));
    const char *home = dirname(executable);
    const size_t length = strlen(home);
    const size_t tail = strlen(BUILD_FOLDER);
    const int uninstalled = length >= tail && !strcmp(home + length - tail, BUILD_FOLDER);
    char *near = uninstalled ? command_format("%s/%s", home, built) : moved_folder(home, installed);
    char *found = find_in(near, file);
    /* A build tree never borrows from an installation, which may be of another version. */
    if (!found && uninstalled)
        command_die("%s is not in %s; run make first", file, near);
    if (!found)
        found = find_in(installed, file);
    if (!found)
        command_die("%s is neither in %s nor in %s", file, near, installed);
    free(near);
    free(executable);
    return found;
}

char *command_find_library(void)
{
    return find("libnccl.so.2", TUTTI_LIBDIR, "../../.libs");
}

char *command_find_redirector(void)
{
    return find("redirect.so", TUTTI_PKGLIBDIR, ".");
}
