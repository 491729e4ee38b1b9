/* SPDX-License-Identifier: BSD-3-Clause */
/* Config structs as programs built against each release of NCCL pass them. */
#include "config.h"

#include "batch.h"

#include <stdlib.h>
#include <string.h>

/* Padding holds whatever was on the program's stack: here, a value that no field accepts. */
enum {
    JUNK = -77
};

static const struct release {
    unsigned version;
    size_t size;
    size_t padding; /* its offset, or 0 */
} releases[] = {
    {21403, 24, 20}, {21701, 40, 0}, {21801, 48, 44},   {21903, 48, 44},
    {22602, 48, 0},  {22707, 72, 0}, {22809, 80, 0},    {22907, 88, 0},
    {23003, 96, 92}, {23007, 96, 0}, {23203, 120, 116}, {24000, 256, 0},
};

static void config_set(ncclConfig_t *config, size_t offset, int value)
{
    memcpy((char *)config + offset, &value, sizeof(value));
}

/* Allocated to size, so that a sanitizer sees a read past the end. */
static ncclConfig_t *config_create(const struct release *release)
{
    const ncclConfig_t ours = NCCL_CONFIG_INITIALIZER;
    ncclConfig_t *config = allocate(release->size);
    memcpy(config, &ours, release->size < sizeof(ours) ? release->size : sizeof(ours));
    for (size_t offset = sizeof(ours); offset < release->size; offset += sizeof(int))
        config_set(config, offset, NCCL_CONFIG_UNDEF_INT);
    memcpy(config, &release->size, sizeof(size_t));
    config_set(config, offsetof(ncclConfig_t, version), (int)release->version);
    if (release->padding)
        config_set(config, release->padding, JUNK);
    return config;
}

static ncclResult_t config_try(ncclConfig_t *config)
{
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    suite.backend->select(crew.members);
    MUST(ncclGetUniqueId(&id));
    const ncclResult_t result = ncclCommInitRankConfig(&comm, 1, id, 0, config);
    if (result == ncclSuccess)
        MUST(ncclCommDestroy(comm));
    return result;
}

static void case_releases(int unused)
{
    (void)unused;
    for (int i = 0; i < LENGTH(releases) && crew.count; i++) {
        ncclConfig_t *config = config_create(&releases[i]);
        if (config_try(config) != ncclSuccess)
            fail("the config of release %u is refused: %s", releases[i].version,
                 ncclGetLastError(NULL));
        config_set(config, offsetof(ncclConfig_t, blocking), 2);
        REFUSED(config_try(config), ncclInvalidArgument, "blocking");
        free(config);
    }
}

static void case_fields(int unused)
{
    (void)unused;
#define FIELD(name) #name, offsetof(ncclConfig_t, name)
    static const struct {
        const char *name;
        size_t offset;
        int value;
    } bad[] = {
        {FIELD(magic), 0},       {FIELD(blocking), -1},     {FIELD(cgaClusterSize), -1},
        {FIELD(minCTAs), 0},     {FIELD(maxCTAs), 0},       {FIELD(splitShare), 2},
        {FIELD(shrinkShare), 2}, {FIELD(collnetEnable), 2}, {FIELD(nvlsCTAs), 0},
    };
    if (!crew.count)
        return;
    for (int i = 0; i < LENGTH(bad); i++) {
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config_set(&config, bad[i].offset, bad[i].value);
        result_expect(config_try(&config), ncclInvalidArgument, i ? bad[i].name : "config",
                      bad[i].name);
    }
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.minCTAs = 8;
    RETURNS(config_try(&config), ncclSuccess);
    config.maxCTAs = 4;
    REFUSED(config_try(&config), ncclInvalidArgument, "minCTAs maxCTAs");
    RETURNS(config_try(NULL), ncclSuccess);
}

/* Ranks with different limits must settle on one grid. */
static void case_limits(int unused)
{
    (void)unused;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.minCTAs = 1 + crew.index;
    config.maxCTAs = 3 + 2 * crew.index;
    config.cgaClusterSize = 2;
    config.splitShare = 1;
    config.netName = "Socket";
    config.commName = "a \"name\"\nwith %s in it";
    team_join(0, &config);
    batch_exercise(0);
}

void configs_register(void)
{
    case_add((struct test_case){.run = case_releases, .ranks = 1, .traits = NO_COMM},
             "config/releases");
    case_add((struct test_case){.run = case_fields, .ranks = 1, .traits = NO_COMM},
             "config/fields");
    case_add((struct test_case){.run = case_limits, .traits = NO_COMM}, "config/limits");
}
