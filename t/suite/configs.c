/* SPDX-License-Identifier: BSD-3-Clause */
/* Config structs as programs built against each release of NCCL pass them. */
#include "config.h"

#include "batch.h"
#if HAVE_CUDA
#include "gpu.h"
#endif

#include <stdio.h>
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

static void case_releases(int)
{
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

static void case_fields(int)
{
#define FIELD(name) #name, offsetof(ncclConfig_t, name)
    static const struct {
        const char *name;
        size_t offset;
        int value;
    } bad[] = {
        {FIELD(magic), 0},          {FIELD(blocking), -1},     {FIELD(cgaClusterSize), -1},
        {FIELD(minCTAs), 0},        {FIELD(maxCTAs), 0},       {FIELD(splitShare), 2},
        {FIELD(shrinkShare), 2},    {FIELD(collnetEnable), 2}, {FIELD(nvlsCTAs), 0},
        {FIELD(trafficClass), 256},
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
static void case_limits(int)
{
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

static bool output_has(const char *text)
{
    char *output = case_output();
    const bool found = strstr(output, text);
    free(output);
    return found;
}

/* The name is copied, and a child that has no config inherits it. */
static void case_name(int)
{
    char name[] = "tensor 7";
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = name;
    team_join(0, &config);
    name[0] = '?';
    FOR_MEMBERS (m) {
        ncclComm_t child = NULL;
        int data[2] = {0};
        EXPECT(output_has("comm \"tensor 7\": comm 0x"));
        MUST(ncclCommSplit(m->seats[0].comm, 0, 0, &child, NULL));
        REFUSED(ncclBcast(data, 1, ncclInt, 9, child, NULL), ncclInvalidArgument, "tensor 7 root");
        MUST(ncclCommDestroy(child));
        REFUSED(ncclAllReduce(data, data, 1 + m->rank, ncclInt, ncclSum, m->seats[0].comm, NULL),
                ncclInvalidUsage, "tensor 7 disagree");
    }
}

static void case_traffic_class(int)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    if (!crew.count)
        return;
    config.trafficClass = 5;
    config.version = 22500;
    MUST(config_try(&config));
    EXPECT(!output_has("traffic class"));
    config.version = 22602;
    MUST(config_try(&config));
    EXPECT(output_has("traffic class 5 and service level 5 "));
    config.trafficClass = 106;
    MUST(config_try(&config));
    EXPECT(output_has("traffic class 106 and service level 0 "));
    setenv("NCCL_IB_TC", "0", 1);
    setenv("NCCL_IB_SL", "3", 1);
    MUST(config_try(&config));
    EXPECT(output_has("traffic class 0 and service level 3 "));
}

/* The two ranks are on two hosts, whatever the layout. */
static void case_net_name(int)
{
    char host[16];
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    snprintf(host, sizeof(host), "host%d", crew.index);
    setenv("NCCL_HOSTID", host, 1);
    unsetenv("NCCL_NET");
    static const char *const refused[][2] = {{"pigeon", "netName pigeon"},
                                             {"ib", "netName NCCL_IB_DISABLE"}};
    for (int i = 0; i < LENGTH(refused); i++) {
        const ncclUniqueId id = crew_unique_id();
        config.netName = refused[i][0];
        FOR_MEMBERS (m) {
            ncclComm_t comm = NULL;
            REFUSED(ncclCommInitRankConfig(&comm, 2, id, m->rank, &config), ncclInvalidArgument,
                    refused[i][1]);
        }
    }
    setenv("NCCL_NET", "socket", 1);
    team_join(0, &config);
    team_expect_path(0, "tcp");
}

static_assert(sizeof(ncclCollConfig_t) == 72 && offsetof(ncclCollConfig_t, algSelection) == 40 &&
                  offsetof(ncclCollConfig_t, launchCompletionEvent) == 64,
              "NCCL 2.32's layout");

static void case_calls(int)
{
    ncclConfigExt_t extension = {.key = {77, 1}};
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    config.ext = &extension;
    config.maxCTAs = 2;
    config.algSelection = "ring";
    struct batch *batch = batch_create();
    for (int kind = 0; kind < MESSAGE; kind++) {
        if (kind != BCAST)
            batch_add(batch, (struct op){.kind = kind,
                                         .type = ncclFloat16,
                                         .op = kind < REDUCTIONS ? ncclMax : ncclSum,
                                         .count = 1001,
                                         .root = 1,
                                         .config = &config});
    }
    batch_finish(batch);
}

static void case_call_fields(int)
{
    FOR_MEMBERS (m) {
        const int in = 7;
        int out = 0;
        ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
#define COPY(config) ncclAllGatherConfig(&in, &out, 1, ncclInt, m->seats[0].comm, NULL, config)
        config.launchCompletionEvent = (cudaEvent_t)&config;
        REFUSED(COPY(&config), ncclInvalidArgument, "launchCompletionEvent host");
        REFUSED(COPY(&(ncclCollConfig_t){0}), ncclInvalidArgument, "NCCL_COLLCONFIG_INITIALIZER");
        EXPECT(out == 0);
        MUST(COPY(NULL));
        EXPECT(out == in);
        /* An older program's struct ends before the event. */
        config.size = offsetof(ncclCollConfig_t, launchCompletionEvent);
        MUST(COPY(&config));
#undef COPY
    }
}

#if HAVE_CUDA
/* The event follows the stream's earlier work, but does not wait for its own call to end. */
static void case_event(int count)
{
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    FOR_MEMBERS (m) {
        suite.backend->select(m);
        CUDA(cu.cuEventCreate(&config.launchCompletionEvent, CU_EVENT_DISABLE_TIMING));
    }
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 100});
    batch_add(batch, (struct op){.type = ncclInt32, .count = (size_t)count, .config = &config});
    batch_load(batch);
    if (crew.index == 0) {
        batch_issue(batch, 0, 2);
        EXPECT(cu.cuEventQuery(config.launchCompletionEvent) == CUDA_ERROR_NOT_READY);
        crew_signal();
        while (cu.cuEventQuery(config.launchCompletionEvent) == CUDA_ERROR_NOT_READY)
            sleep_ms(1);
        crew_signal();
    }
    for (int i = 0; crew.index > 0 && i < 2; i++) {
        crew_await(i + 1);
        batch_issue(batch, i, i + 1);
    }
    batch_check(batch);
    batch_destroy(batch);
    if (crew.count)
        CUDA(cu.cuEventDestroy(config.launchCompletionEvent));
}
#endif

void configs_register(void)
{
    case_add((struct test_case){.run = case_releases, .ranks = 1, .traits = NO_COMM},
             "config/releases");
    case_add((struct test_case){.run = case_fields, .ranks = 1, .traits = NO_COMM},
             "config/fields");
    case_add((struct test_case){.run = case_limits, .traits = NO_COMM}, "config/limits");
    const unsigned apart = NO_COMM | ISOLATED | NEEDS_PROCESSES | NEEDS_HOST;
    case_add((struct test_case){case_name, 0, 2, apart, .settings = "NCCL_DEBUG=INFO"},
             "config/name");
    case_add((struct test_case){case_traffic_class, 0, 1, apart, .settings = "NCCL_DEBUG=INFO"},
             "config/traffic-class");
    case_add((struct test_case){case_net_name, 0, 2, apart | NEEDS_ONE_HOST,
                                .settings = "NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1"},
             "config/net-name");
    case_add((struct test_case){.run = case_calls}, "config/calls");
    case_add((struct test_case){.run = case_call_fields, .ranks = 1, .traits = NEEDS_HOST},
             "config/call-fields");
#if HAVE_CUDA
    for (int count = 0; count <= 100; count += 100)
        case_add((struct test_case){case_event, count, 2, .traits = NEEDS_GPU | NEEDS_THREADS},
                 "config/event-%d", count);
#endif
}
