/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "cmd/json.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/command.h"

void command_json_set(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) < 0)
        command_die("cannot make the JSON member '%s'", key);
}

void command_json_append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) < 0)
        command_die("cannot extend a JSON array");
}

json_t *command_json_text(const char *bytes)
{
    json_t *string = *bytes ? json_string(bytes) : json_null();
    if (string)
        return string;
    char *clean = command_format("%s", bytes);
    command_clean_text(clean, strlen(clean) + 1);
    string = json_string(clean);
    free(clean);
    return string;
}

void command_json_print(json_t *value)
{
    if (!value)
        command_die("out of memory");
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(value);
}
