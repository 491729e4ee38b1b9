/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads the config structs, of any age. */
#include "config.h"

#include <stdio.h>

#include "api/api.h"

/* A program has a field only if both its size and its version say so: padding holds anything. */
struct field {
    const char *name;
    size_t offset;
    unsigned since;
    int lowest;
    int highest;
};

enum {
    BLOCKING,
    MIN_CTAS,
    MAX_CTAS,
    CLUSTER_SIZE,
    TRAFFIC_CLASS,
    COLLNET,
    CONTEXTS,
    SIGNALS,
    EAGER
};

static const struct field fields[] = {
    [BLOCKING] = {"blocking", 16, 21400, 0, 1},
    [MIN_CTAS] = {"minCTAs", 24, 21700, 1, INT_MAX},
    [MAX_CTAS] = {"maxCTAs", 28, 21700, 1, INT_MAX},
    [CLUSTER_SIZE] = {"cgaClusterSize", 20, 21700, 0, INT_MAX},
    [TRAFFIC_CLASS] = {"trafficClass", 44, 22600, -1, UINT8_MAX},
    [COLLNET] = {"collnetEnable", 56, 22700, 0, 1},
    [CONTEXTS] = {"numRmaCtx", 84, 22900, 0, INT_MAX},
    [SIGNALS] = {"numRmaSig", 100, 23100, 0, INT_MAX},
    [EAGER] = {"rmaEagerInit", 104, 23100, 0, 1},
    {"splitShare", 40, 21800, 0, 1},
    {"shrinkShare", 64, 22700, 0, 1},
    {"nvlsCTAs", 68, 22700, 1, INT_MAX},
    {"nChannelsPerNetPeer", 72, 22800, 1, INT_MAX},
    {"nvlinkCentricSched", 76, 22800, 0, 1},
    {"graphUsageMode", 80, 22900, 0, 2},
    {"maxP2pPeers", 88, 23000, 1, INT_MAX},
};

static bool config_has(const ncclConfig_t *config, unsigned since, size_t end)
{
    return config->version >= since && config->size >= end;
}

static int config_get(const ncclConfig_t *config, const struct field *field, int otherwise)
{
    int value = NCCL_CONFIG_UNDEF_INT;
    if (config_has(config, field->since, field->offset + sizeof(value)))
        memcpy(&value, (const char *)config + field->offset, sizeof(value));
    return value == NCCL_CONFIG_UNDEF_INT ? otherwise : value;
}

/* The program may free its strings once the call returns. A long one is cut short. */
static void config_copy_text(const ncclConfig_t *config, unsigned since, size_t offset, char *to,
                             size_t room)
{
    const char *text = NULL;
    if (config_has(config, since, offset + sizeof(text)))
        memcpy(&text, (const char *)config + offset, sizeof(text));
    if (text)
        snprintf(to, room, "%s", text);
}

static int config_check_magic(unsigned magic, const char *initializer)
{
    if (magic == 0xcafebeef)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_ARGUMENT, "config has the wrong magic: start it from %s",
                      initializer);
}

int tutti_api_read_config(const ncclConfig_t *config, struct tutti_options *options)
{
    const int rc = config ? config_check_magic(config->magic, "NCCL_CONFIG_INITIALIZER") : TUTTI_OK;
    if (rc || !config)
        return rc;
    for (const struct field *field = fields; field < fields + sizeof(fields) / sizeof(*fields);
         field++) {
        const int value = config_get(config, field, field->lowest);
        if (value < field->lowest || value > field->highest)
            return tutti_fail(TUTTI_ERR_ARGUMENT, "config->%s is %d, but must be from %d to %d",
                              field->name, value, field->lowest, field->highest);
    }
    if (config_get(config, &fields[MIN_CTAS], 0) > config_get(config, &fields[MAX_CTAS], INT_MAX))
        return tutti_fail(TUTTI_ERR_ARGUMENT, "config->minCTAs is above config->maxCTAs");
    options->blocking = config_get(config, &fields[BLOCKING], options->blocking);
    options->min_ctas = config_get(config, &fields[MIN_CTAS], options->min_ctas);
    options->max_ctas = config_get(config, &fields[MAX_CTAS], options->max_ctas);
    options->cluster_size = config_get(config, &fields[CLUSTER_SIZE], options->cluster_size);
    options->traffic_class = config_get(config, &fields[TRAFFIC_CLASS], options->traffic_class);
    options->collnet = config_get(config, &fields[COLLNET], options->collnet);
    options->contexts = config_get(config, &fields[CONTEXTS], options->contexts);
    options->signals = config_get(config, &fields[SIGNALS], options->signals);
    options->eager = config_get(config, &fields[EAGER], options->eager);
    config_copy_text(config, 21700, offsetof(ncclConfig_t, netName), options->net,
                     sizeof(options->net));
    config_copy_text(config, 22700, offsetof(ncclConfig_t, commName), options->name,
                     sizeof(options->name));
    return TUTTI_OK;
}

/* The other fields tune NCCL's algorithms. This struct has no padding, so its size says all. */
int tutti_api_read_call_config(const ncclCollConfig_t *config, void **event)
{
    const int rc = config_check_magic(config->magic, "NCCL_COLLCONFIG_INITIALIZER");
    const size_t end = offsetof(ncclCollConfig_t, launchCompletionEvent) + sizeof(*event);
    *event = !rc && config->size >= end ? config->launchCompletionEvent : NULL;
    return rc;
}
