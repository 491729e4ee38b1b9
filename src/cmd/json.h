/* SPDX-License-Identifier: BSD-3-Clause */
/* JSON output. jansson's constructors return NULL for want of memory, and these then end it all. */
#ifndef TUTTI_CMD_JSON_H
#define TUTTI_CMD_JSON_H

#include <jansson.h>

void command_json_set(json_t *object, const char *key, json_t *value);
void command_json_append(json_t *array, json_t *value);

/* Empty text becomes null. A path need not be UTF-8, but JSON must. */
json_t *command_json_text(const char *bytes);

/* Takes over the value, and writes it to standard output. */
void command_json_print(json_t *value);

#endif
