/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/conf.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/error.h"

static const char spaces[] = " \t\r\n\v\f";

char *tutti_conf_trim(char *text)
{
    text += strspn(text, spaces);
    size_t length = strlen(text);
    while (length > 0 && strchr(spaces, text[length - 1]))
        length--;
    if (length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0]) {
        text++;
        length -= 2;
    }
    text[length] = '\0';
    return text;
}

/* A comment starts at a # that opens the line or follows a space, outside double quotes. */
static void conf_cut_comment(char *line)
{
    int quoted = 0;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (*at == '#' && !quoted && (at == line || strchr(spaces, at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static int conf_parse_line(char *line, const char *origin, tutti_conf_fn assign, void *context)
{
    if (strncmp(line, "\xef\xbb\xbf", 3) == 0)
        line += 3;
    conf_cut_comment(line);
    line += strspn(line, spaces);
    if (strncmp(line, "export", 6) == 0 && (line[6] == ' ' || line[6] == '\t'))
        line += 7;
    char *equals = strchr(line, '=');
    if (equals)
        *equals = '\0';
    const char *key = tutti_conf_trim(line);
    for (const char *at = key; equals && *at; at++) {
        if ((unsigned char)*at > '~')
            return tutti_fail(TUTTI_ERR_ARGUMENT,
                              "%s: the name \"%s\" has a character outside "
                              "ASCII, perhaps an invisible one; type it again",
                              origin, key);
    }
    if (equals)
        return assign(context, key, equals + 1, origin);
    if (strncasecmp(key, "NCCL_", 5) == 0 || strncasecmp(key, "TUTTI_", 6) == 0)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "%s: \"%s\" is not NAME=VALUE", origin, key);
    return TUTTI_OK;
}

/* Lines end in LF, CRLF or CR. */
static int conf_parse(char *text, const char *path, tutti_conf_fn assign, void *context)
{
    int rc = TUTTI_OK;
    for (int number = 1; *text && !rc; number++) {
        char origin[PATH_MAX + 32];
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        snprintf(origin, sizeof(origin), "%s, line %d", path, number);
        rc = conf_parse_line(text, origin, assign, context);
        text = next;
    }
    return rc;
}

int tutti_conf_read(const char *path, tutti_conf_fn assign, void *context)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        /* A job under another user's HOME runs on NCCL, so it runs here. */
        if (errno != ENOENT && errno != ENOTDIR)
            tutti_warn(TUTTI_MESSAGE_SETTING_IGNORED, "ignoring %s: %s", path, strerror(errno));
        return TUTTI_OK;
    }
    char *text = NULL;
    size_t capacity = 0;
    const ssize_t length = getdelim(&text, &capacity, '\0', file);
    int rc = TUTTI_OK;
    if (ferror(file))
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "cannot read %s: %s", path, strerror(errno));
    else if (length > 0 && text[length - 1] == '\0')
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "%s is UTF-16 or binary; save it as UTF-8", path);
    else if (length > 0)
        rc = conf_parse(text, path, assign, context);
    free(text);
    fclose(file);
    return rc;
}
