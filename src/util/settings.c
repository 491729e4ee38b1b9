/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/settings.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/conf.h"
#include "util/error.h"

struct setting {
    const char *name;
    size_t offset;
    size_t text_size; /* 0 for a number */
    long initial;
    long lowest; /* above highest if only words are accepted */
    long highest;
    const char *words; /* groups of synonyms, split by spaces; the first group means 0 */
    bool advisory;     /* a bad value is only worth a warning */
};

#define FIELD(field) offsetof(struct tutti_settings, field)
#define TEXT(field) FIELD(field), sizeof(((struct tutti_settings *)0)->field), 0, 0, 0, NULL
#define NUMBER(field, initial, lowest, highest) FIELD(field), 0, initial, lowest, highest, NULL
#define CHOICE(field, initial, words) FIELD(field), 0, initial, 1, 0, words
#define SWITCH(field, initial) FIELD(field), 0, initial, 0, INT_MAX, "false|no|off true|yes|on"
#define DISTANCE(field, initial) CHOICE(field, initial, "LOC|0 NVL PIX|1 PXB|2 PHB|3 SYS|4|5")

static const struct setting table[] = {
    {"NCCL_DEBUG", CHOICE(debug, 0, "WARN|WARNING|ERROR|NONE|OFF VERSION INFO|ABORT|TRACE"), true},
    {"NCCL_DEBUG_FILE", TEXT(debug_file), false},
    {"NCCL_HOSTID", TEXT(host_id), false},
    {"NCCL_COMM_ID", TEXT(comm_id), false},
    {"NCCL_COMM_BLOCKING", SWITCH(blocking, TUTTI_UNSET), false},
    {"NCCL_P2P_DISABLE", SWITCH(p2p_disable, 0), false},
    {"NCCL_P2P_LEVEL", DISTANCE(p2p_level, TUTTI_DISTANCE_ANY), false},
    {"NCCL_SHM_DISABLE", SWITCH(shm_disable, 0), false},
    {"NCCL_MIN_CTAS", NUMBER(min_ctas, 0, -2, INT_MAX), false},
    {"NCCL_MAX_CTAS", NUMBER(max_ctas, 0, -2, INT_MAX), false},
    {"NCCL_MIN_NCHANNELS", NUMBER(min_channels, 0, -2, INT_MAX), false},
    {"NCCL_MAX_NCHANNELS", NUMBER(max_channels, 0, -2, INT_MAX), false},
    {"NCCL_GRAPH_MIXING_SUPPORT", SWITCH(graph_mixing, 1), false},
    {"NCCL_SOCKET_IFNAME", TEXT(socket_ifname), false},
    {"NCCL_SOCKET_FAMILY", CHOICE(socket_family, 0, "auto AF_INET|IPv4 AF_INET6|IPv6"), false},
    {"NCCL_SOCKET_NTHREADS", NUMBER(socket_threads, 0, -2, INT_MAX), false},
    {"NCCL_NET", TEXT(net), false},
    {"NCCL_NET_GDR_LEVEL", DISTANCE(gdr_level, TUTTI_UNSET), false},
    {"NCCL_IB_DISABLE", SWITCH(ib_disable, 0), false},
    {"NCCL_IB_HCA", TEXT(ib_hca), false},
    {"NCCL_IB_GID_INDEX", NUMBER(ib_gid_index, TUTTI_UNSET, -1, UINT8_MAX), false},
    {"NCCL_IB_TC", NUMBER(ib_traffic_class, 0, -1, UINT8_MAX), false},
    {"NCCL_IB_SL", NUMBER(ib_service_level, 0, -1, 15), false},
    {"NCCL_IB_PKEY", NUMBER(ib_pkey_index, 0, 0, UINT16_MAX), false},
    {"NCCL_IB_TIMEOUT", NUMBER(ib_timeout, 20, 0, INT_MAX), false},
    {"NCCL_IB_RETRY_CNT", NUMBER(ib_retries, 7, 0, INT_MAX), false},
    {"NCCL_IB_QPS_PER_CONNECTION", NUMBER(ib_queue_pairs, 1, 1, 128), false},
    {"NCCL_IB_PCI_RELAXED_ORDERING", SWITCH(ib_relaxed_ordering, 1), false},
    {"TUTTI_PORT_RANGE", TEXT(port_range), false},
    {"TUTTI_DEVICE", CHOICE(device, 0, "auto host|cpu gpu|cuda"), false},
    {"TUTTI_PROTOCOL", CHOICE(protocol, 0, "auto onestep twostep staged direct"), false},
    {"TUTTI_PODS", SWITCH(pods, 1), false},
    {"TUTTI_SIMD", TEXT(simd), false},
    {"TUTTI_FLAG_BITS", NUMBER(flag_bits, 31, 3, 31), false},
    {"TUTTI_HOLD_TIMEOUT", NUMBER(hold_timeout, 120, 0, INT_MAX), false},
    {"TUTTI_STALL_REPORT", NUMBER(stall_report, 30, 0, INT_MAX), false},
};

enum {
    SETTINGS = sizeof(table) / sizeof(table[0])
};

/* The first source to give a setting wins. */
struct reading {
    struct tutti_settings *settings;
    bool given[SETTINGS];
};

static bool setting_parse_word(const char *words, const char *value, long *number)
{
    *number = 0;
    for (const char *word = words; word && *word;) {
        const size_t length = strcspn(word, "| ");
        if (length == strlen(value) && strncasecmp(word, value, length) == 0)
            return true;
        *number += word[length] == ' ';
        word += length + (word[length] != '\0');
    }
    return false;
}

static int setting_parse(const struct setting *setting, const char *value, char *field)
{
    if (setting->text_size) {
        if (strlen(value) >= setting->text_size)
            return tutti_fail(TUTTI_ERR_ARGUMENT, "at most %zu bytes", setting->text_size - 1);
        memcpy(field, value, strlen(value) + 1);
        return TUTTI_OK;
    }
    long number;
    if (!setting_parse_word(setting->words, value, &number)) {
        char *end;
        number = strtol(value, &end, 0);
        if (setting->lowest > setting->highest)
            return tutti_fail(TUTTI_ERR_ARGUMENT, "one of %s", setting->words);
        if (*end || number < setting->lowest || number > setting->highest)
            return setting->words
                       ? tutti_fail(TUTTI_ERR_ARGUMENT, "0 or 1")
                       : tutti_fail(TUTTI_ERR_ARGUMENT, "a whole number from %ld to %ld",
                                    setting->lowest < -1 ? 1 : setting->lowest, setting->highest);
    }
    memcpy(field, &number, sizeof(number));
    return TUTTI_OK;
}

static int settings_assign(void *context, const char *key, char *value, const char *origin)
{
    struct reading *reading = context;
    size_t i = 0;
    while (i < SETTINGS && strcasecmp(key, table[i].name) != 0)
        i++;
    if (i == SETTINGS || reading->given[i])
        return TUTTI_OK;
    reading->given[i] = true;
    value = tutti_conf_trim(value);
    if (!*value || !setting_parse(&table[i], value, (char *)reading->settings + table[i].offset))
        return TUTTI_OK;
    const int rc = tutti_fail(TUTTI_ERR_ARGUMENT, "%s is \"%.80s\" in %s, but must be %s",
                              table[i].name, value, origin, tutti_error_text());
    if (!table[i].advisory)
        return rc;
    tutti_log(TUTTI_LOG_WARN, "%s; ignoring it", tutti_error_text());
    return TUTTI_OK;
}

static int settings_read_environment(struct reading *reading)
{
    int rc = TUTTI_OK;
    for (size_t i = 0; i < SETTINGS && !rc; i++) {
        const char *found = getenv(table[i].name);
        if (!found)
            continue;
        char *value = strdup(found);
        rc = value ? settings_assign(reading, table[i].name, value, "the environment")
                   : tutti_fail_memory();
        free(value);
    }
    return rc;
}

static int settings_read_files(struct reading *reading)
{
    const char *named = getenv("NCCL_CONF_FILE");
    const char *home = getenv("HOME");
    char path[PATH_MAX] = "";
    if (named && *named)
        snprintf(path, sizeof(path), "%s", named);
    else if (home)
        snprintf(path, sizeof(path), "%s/.nccl.conf", home);
    const int rc = tutti_conf_read(tutti_conf_trim(path), settings_assign, reading);
    return rc ? rc : tutti_conf_read("/etc/nccl.conf", settings_assign, reading);
}

int tutti_settings_read(struct tutti_settings *settings)
{
    struct reading reading = {.settings = settings};
    *settings = (struct tutti_settings){.simd = "auto"};
    for (size_t i = 0; i < SETTINGS; i++) {
        if (!table[i].text_size)
            memcpy((char *)settings + table[i].offset, &table[i].initial, sizeof(long));
    }
    const int rc = settings_read_environment(&reading);
    return rc ? rc : settings_read_files(&reading);
}
