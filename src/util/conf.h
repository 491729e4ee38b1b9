/* SPDX-License-Identifier: BSD-3-Clause */
/* The syntax of nccl.conf. */
#ifndef TUTTI_UTIL_CONF_H
#define TUTTI_UTIL_CONF_H

/* Receives one assignment. origin names the file and line. */
typedef int (*tutti_conf_fn)(void *context, const char *key, char *value, const char *origin);

/* Calls assign for each KEY=VALUE line. A file that does not exist has none. */
int tutti_conf_read(const char *path, tutti_conf_fn assign, void *context);

/* Drops the spaces and the pair of quotes around a value, in place. */
char *tutti_conf_trim(char *text);

#endif
