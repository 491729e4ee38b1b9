/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/settings.h"

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/conf.h"
#include "util/error.h"
#include "util/journal.h"

enum form {
    FORM_TEXT,
    FORM_NUMBER,
    FORM_RELEASE, /* a number, or its three parts with dots between them */
    FORM_SET,     /* a list of words, each for a bit */
};

struct setting {
    const char *name;
    const char *initial;
    size_t offset;
    size_t size;
    long lowest; /* above highest if only words are accepted */
    long highest;
    const char *words; /* groups of synonyms, split by spaces; the first group means 0 */
    enum form form;
    bool advisory; /* a bad value is only worth a warning */
    bool hidden;   /* its value is never shown */
};

#define FIELD(kind, field)                                            \
    .form = (kind), .offset = offsetof(struct tutti_settings, field), \
    .size = sizeof(((struct tutti_settings *)0)->field)
#define TEXT(field) FIELD(FORM_TEXT, field)
#define NUMBER(field, low, high) FIELD(FORM_NUMBER, field), .lowest = (low), .highest = (high)
#define CHOICE(field, list) NUMBER(field, 1, 0), .words = (list)
#define SWITCH(field) NUMBER(field, 0, INT_MAX), .words = "false|no|off true|yes|on"
#define DISTANCE(field) CHOICE(field, "LOC|0 NVL PIX|1 PXB|2 PHB|3 SYS|4|5")

#define LEVELS "NONE|OFF VERSION WARN|WARNING|ERROR|ATTN INFO ABORT TRACE"

enum {
    LEVEL_VERSION = 1,
    LEVEL_INFO = 3
};

/* t/manual.c holds docs/settings.md to this. */
static const struct setting table[] = {
    {"NCCL_DEBUG", "WARN", CHOICE(debug, LEVELS), .advisory = true},
    {"NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,ENV", FIELD(FORM_SET, subsystems),
     .highest = TUTTI_LOG_ALL, .words = TUTTI_LOG_SUBSYSTEMS},
    {"NCCL_DEBUG_FILE", "", TEXT(debug_file)},
    {"NCCL_HOSTID", "", TEXT(host_id)},
    {"NCCL_COMM_ID", "", TEXT(comm_id)},
    {"NCCL_COMM_BLOCKING", "", SWITCH(blocking)},
    {"NCCL_P2P_DISABLE", "0", SWITCH(p2p_disable)},
    {"NCCL_P2P_LEVEL", "SYS", DISTANCE(p2p_level)},
    {"NCCL_SHM_DISABLE", "0", SWITCH(shm_disable)},
    {"NCCL_MIN_CTAS", "", NUMBER(min_ctas, -2, INT_MAX)},
    {"NCCL_MAX_CTAS", "", NUMBER(max_ctas, -2, INT_MAX)},
    {"NCCL_CGA_CLUSTER_SIZE", "", NUMBER(cluster_size, -2, INT_MAX)},
    {"NCCL_MIN_NCHANNELS", "", NUMBER(min_channels, -2, INT_MAX)},
    {"NCCL_MAX_NCHANNELS", "", NUMBER(max_channels, -2, INT_MAX)},
    {"NCCL_GRAPH_MIXING_SUPPORT", "1", SWITCH(graph_mixing)},
    {"NCCL_LOCAL_REGISTER", "1", SWITCH(local_register)},
    {"NCCL_NUM_RMA_CTX", "", NUMBER(rma_contexts, 0, INT_MAX)},
    {"NCCL_RMA_EAGER_INIT", "", SWITCH(rma_eager)},
    {"NCCL_SOCKET_IFNAME", "", TEXT(socket_ifname)},
    {"NCCL_SOCKET_FAMILY", "auto", CHOICE(socket_family, "auto AF_INET|IPv4 AF_INET6|IPv6")},
    {"NCCL_SOCKET_NTHREADS", "", NUMBER(socket_threads, -2, INT_MAX)},
    {"NCCL_NET", "", TEXT(net)},
    {"NCCL_NET_PLUGIN", "", TEXT(net_plugin)},
    {"NCCL_TUNER_PLUGIN", "", TEXT(tuner_plugin)},
    {"NCCL_COLLNET_ENABLE", "", SWITCH(collnet)},
    {"NCCL_NET_GDR_LEVEL", "", DISTANCE(gdr_level)},
    {"NCCL_IB_DISABLE", "0", SWITCH(ib_disable)},
    {"NCCL_IB_HCA", "", TEXT(ib_hca)},
    {"NCCL_IB_GID_INDEX", "", NUMBER(ib_gid_index, -1, UINT8_MAX)},
    {"NCCL_IB_TC", "", NUMBER(ib_traffic_class, -1, UINT8_MAX)},
    {"NCCL_IB_SL", "", NUMBER(ib_service_level, -1, 15)},
    {"NCCL_IB_PKEY", "0", NUMBER(ib_pkey_index, 0, UINT16_MAX)},
    {"NCCL_IB_TIMEOUT", "20", NUMBER(ib_timeout, 0, INT_MAX)},
    {"NCCL_IB_RETRY_CNT", "7", NUMBER(ib_retries, 0, INT_MAX)},
    {"NCCL_IB_QPS_PER_CONNECTION", "1", NUMBER(ib_queue_pairs, 1, 128)},
    {"NCCL_IB_PCI_RELAXED_ORDERING", "1", SWITCH(ib_relaxed_ordering)},
    {"TUTTI_COMM_SECRET", "", TEXT(comm_secret), .hidden = true},
    {"TUTTI_PORT_RANGE", "", TEXT(port_range)},
    {"TUTTI_DEVICE", "auto", CHOICE(device, "auto host|cpu gpu|cuda")},
    {"TUTTI_PROTOCOL", "auto", CHOICE(protocol, "auto onestep twostep staged direct")},
    {"TUTTI_PODS", "1", SWITCH(pods)},
    {"TUTTI_STREAM_WAITS", "auto", CHOICE(stream_waits, "auto 0|false|no|off 1|true|yes|on")},
    {"TUTTI_SIMD", "auto", TEXT(simd)},
    {"TUTTI_FLAG_BITS", "31", NUMBER(flag_bits, 3, 31)},
    {"TUTTI_HOLD_TIMEOUT", "120", NUMBER(hold_timeout, 0, INT_MAX)},
    {"TUTTI_STALL_REPORT", "30", NUMBER(stall_report, 0, INT_MAX)},
    {"TUTTI_STATUS", "1", SWITCH(status)},
    {"TUTTI_JOURNAL", "1", SWITCH(journal)},
    {"TUTTI_LINK_TIMEOUT", "300", NUMBER(link_timeout, 0, INT_MAX)},
    {"TUTTI_STRICT", "0", SWITCH(strict)},
    {"TUTTI_NCCL_VERSION", "2.27.7", FIELD(FORM_RELEASE, nccl_version), .lowest = 20900,
     .highest = 29999, .advisory = true},
};

enum {
    SETTINGS = sizeof(table) / sizeof(table[0])
};

/* The first source to give a setting wins. */
struct reading {
    struct tutti_settings *settings;
    tutti_setting_fn show; /* may be NULL */
    void *context;
    bool closed[SETTINGS]; /* to further sources */
    bool shown[SETTINGS];
};

static size_t settings_index(const char *name)
{
    size_t i = 0;
    while (i < SETTINGS && strcasecmp(name, table[i].name) != 0)
        i++;
    return i;
}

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

/* Unknown words are passed over, as each release of NCCL has more. A leading ^ inverts the set. */
static long setting_parse_set(const struct setting *setting, const char *value)
{
    const bool inverts = *value == '^';
    long set = 0;
    for (const char *at = value + inverts; *at; at += strspn(at, ", ")) {
        const size_t length = strcspn(at, ", ");
        char word[16];
        long bit;
        snprintf(word, sizeof(word), "%.*s", (int)length, at);
        if (strcasecmp(word, "ALL") == 0)
            set = setting->highest;
        else if (setting_parse_word(setting->words, word, &bit))
            set |= 1L << bit;
        at += length;
    }
    return inverts ? setting->highest & ~set : set;
}

static int setting_parse_release(const struct setting *setting, const char *value, long *number)
{
    char *end;
    *number = strtol(value, &end, 10);
    for (int part = 0; part < 2 && *end == '.' && *number >= 0 && *number < 1000; part++) {
        const long next = strtol(end + 1, &end, 10);
        *number = next >= 0 && next < 100 ? *number * 100 + next : -1;
    }
    if (*end || *number < setting->lowest || *number > setting->highest)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "a release from 2.9.0 on, such as 2.28.9 or 22809");
    return TUTTI_OK;
}

static int setting_parse_number(const struct setting *setting, const char *value, long *number)
{
    char *end;
    if (setting_parse_word(setting->words, value, number))
        return TUTTI_OK;
    if (setting->lowest > setting->highest)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "one of %s", setting->words);
    *number = strtol(value, &end, 0);
    if (!*end && *number >= setting->lowest && *number <= setting->highest)
        return TUTTI_OK;
    if (setting->words)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "0 or 1");
    return tutti_fail(TUTTI_ERR_ARGUMENT, "a whole number from %ld to %ld",
                      setting->lowest < -1 ? 1 : setting->lowest, setting->highest);
}

static int setting_parse(const struct setting *setting, const char *value,
                         struct tutti_settings *settings)
{
    char *field = (char *)settings + setting->offset;
    long number = TUTTI_UNSET;
    int rc = TUTTI_OK;
    if (setting->form == FORM_TEXT) {
        if (strlen(value) >= setting->size)
            return tutti_fail(TUTTI_ERR_ARGUMENT, "at most %zu bytes", setting->size - 1);
        memcpy(field, value, strlen(value) + 1);
        return TUTTI_OK;
    }
    if (setting->form == FORM_SET)
        number = setting_parse_set(setting, value);
    else if (setting->form == FORM_RELEASE)
        rc = setting_parse_release(setting, value, &number);
    else if (*value)
        rc = setting_parse_number(setting, value, &number);
    if (!rc)
        memcpy(field, &number, sizeof(number));
    return rc;
}

static void settings_show_one(struct reading *reading, size_t i, const char *text,
                              const char *origin)
{
    struct tutti_setting setting = {table[i].name, text, origin, table[i].form != FORM_TEXT, 0};
    if (!reading->show || reading->shown[i])
        return;
    if (setting.is_number)
        memcpy(&setting.number, (char *)reading->settings + table[i].offset, sizeof(long));
    reading->shown[i] = true;
    reading->show(reading->context, &setting);
}

static int settings_assign(void *context, const char *key, char *value, const char *origin)
{
    struct reading *reading = context;
    const size_t i = settings_index(key);
    if (i == SETTINGS || reading->closed[i])
        return TUTTI_OK;
    reading->closed[i] = true;
    value = tutti_conf_trim(value);
    if (!*value)
        return TUTTI_OK;
    const char *shown = table[i].hidden ? "(hidden)" : value;
    if (!setting_parse(&table[i], value, reading->settings)) {
        settings_show_one(reading, i, shown, origin);
        return TUTTI_OK;
    }
    const int rc = tutti_fail(TUTTI_ERR_ARGUMENT, "%s is \"%.80s\" in %s, but must be %s",
                              table[i].name, shown, origin, tutti_error_text());
    if (!table[i].advisory)
        return rc;
    tutti_warn(TUTTI_MESSAGE_SETTING_IGNORED, "%s; ignoring it", tutti_error_text());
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

static int settings_read_files(tutti_conf_fn assign, void *context)
{
    const char *named = getenv("NCCL_CONF_FILE");
    const char *home = getenv("HOME");
    char path[PATH_MAX] = "";
    if (named && *named)
        snprintf(path, sizeof(path), "%s", named);
    else if (home)
        snprintf(path, sizeof(path), "%s/.nccl.conf", home);
    const int rc = tutti_conf_read(tutti_conf_trim(path), assign, context);
    return rc ? rc : tutti_conf_read("/etc/nccl.conf", assign, context);
}

static int settings_export_one(void *, const char *key, char *value, const char *)
{
    const size_t i = settings_index(key);
    setenv(i < SETTINGS ? table[i].name : key, tutti_conf_trim(value), 0);
    return TUTTI_OK;
}

void tutti_settings_export(void)
{
    settings_read_files(settings_export_one, NULL);
}

static int settings_read_all(struct reading *reading)
{
    *reading->settings = (struct tutti_settings){0};
    for (size_t i = 0; i < SETTINGS; i++)
        setting_parse(&table[i], table[i].initial, reading->settings);
    const int rc = settings_read_environment(reading);
    return rc ? rc : settings_read_files(settings_assign, reading);
}

static unsigned settings_topics(const struct tutti_settings *settings)
{
    if (settings->debug >= LEVEL_INFO)
        return TUTTI_LOG_VERSION | (unsigned)settings->subsystems;
    return settings->debug == LEVEL_VERSION ? TUTTI_LOG_VERSION : 0;
}

int tutti_settings_read(struct tutti_settings *settings)
{
    const int rc = settings_read_all(&(struct reading){.settings = settings});
    tutti_journal_configure(settings->journal);
    /* A failure may have come before the file's name, and opening it again would empty it. */
    if (!rc || *settings->debug_file)
        tutti_log_configure(settings_topics(settings), settings->debug_file);
    return rc;
}

int tutti_settings_show(const char *name, tutti_setting_fn show, void *context)
{
    struct tutti_settings settings;
    struct reading reading = {.settings = &settings, .show = show, .context = context};
    for (size_t i = 0; name && i < SETTINGS; i++)
        reading.closed[i] = reading.shown[i] = strcmp(name, table[i].name) != 0;
    const int rc = settings_read_all(&reading);
    for (size_t i = 0; i < SETTINGS && !rc; i++)
        settings_show_one(&reading, i, table[i].initial, NULL);
    return rc;
}

static const char *names[SETTINGS];

static void settings_list_names(void)
{
    for (size_t i = 0; i < SETTINGS; i++)
        names[i] = table[i].name;
}

const char **tutti_settings_names(int *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, settings_list_names);
    *count = SETTINGS;
    return names;
}

const char *tutti_settings_find(const char *name)
{
    const size_t i = settings_index(name);
    return i < SETTINGS ? table[i].name : NULL;
}

static void settings_log_one(void *, const struct tutti_setting *setting)
{
    if (setting->origin)
        tutti_log(TUTTI_LOG_ENV, "%s set by %s to %s", setting->name, setting->origin,
                  setting->text);
}

void tutti_settings_log(void)
{
    tutti_settings_show(NULL, settings_log_one, NULL);
    for (char **entry = environ; entry && *entry; entry++) {
        char name[80];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
        if (strncmp(name, "NCCL_", 5) == 0 && !tutti_settings_find(name) &&
            strcmp(name, "NCCL_CONF_FILE") != 0)
            tutti_log(TUTTI_LOG_ENV, "%s has no effect", name);
    }
}
