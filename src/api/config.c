/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads an ncclConfig_t of any age. */
#include "config.h"

#include "api/api.h"

#define CONFIG_MAGIC 0xcafebeef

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
    MAX_CTAS
};

static const struct field fields[] = {
    [BLOCKING] = {"blocking", 16, 21400, 0, 1},
    [MIN_CTAS] = {"minCTAs", 24, 21700, 1, INT_MAX},
    [MAX_CTAS] = {"maxCTAs", 28, 21700, 1, INT_MAX},
    {"cgaClusterSize", 20, 21700, 0, INT_MAX},
    {"splitShare", 40, 21800, 0, 1},
    {"collnetEnable", 56, 22700, 0, 1},
    {"shrinkShare", 64, 22700, 0, 1},
    {"nvlsCTAs", 68, 22700, 1, INT_MAX},
    {"nChannelsPerNetPeer", 72, 22800, 1, INT_MAX},
    {"nvlinkCentricSched", 76, 22800, 0, 1},
    {"graphUsageMode", 80, 22900, 0, 2},
    {"numRmaCtx", 84, 22900, 0, INT_MAX},
    {"maxP2pPeers", 88, 23000, 1, INT_MAX},
};

static int config_get(const ncclConfig_t *config, const struct field *field, int otherwise)
{
    int value = NCCL_CONFIG_UNDEF_INT;
    if (config->version >= field->since && config->size >= field->offset + sizeof(value))
        memcpy(&value, (const char *)config + field->offset, sizeof(value));
    return value == NCCL_CONFIG_UNDEF_INT ? otherwise : value;
}

int tutti_api_read_config(const ncclConfig_t *config, struct tutti_options *options)
{
    if (!config)
        return TUTTI_OK;
    if (config->magic != CONFIG_MAGIC)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "config has the wrong magic: start it from NCCL_CONFIG_INITIALIZER");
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
    return TUTTI_OK;
}
