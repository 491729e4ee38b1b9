/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds plugins' libraries and their tables. */
#ifndef TUTTI_PLUGIN_LIBRARY_H
#define TUTTI_PLUGIN_LIBRARY_H

#include "util/error.h"

/*
 * Opens what a setting names for a kind of plugin, such as "net": a file, or else the word in
 * libnccl-KIND-WORD.so. An empty name is libnccl-KIND.so. *missing says that there is no such file.
 */
int tutti_library_open(const char *kind, const char *name, void **library, bool *missing);

/* The table PREFIX_vN with the highest N from oldest to newest, or NULL. */
const void *tutti_library_find(void *library, const char *prefix, int oldest, int newest,
                               int *version);

/* The file that a table is in. */
const char *tutti_library_path(const void *table);

#endif
