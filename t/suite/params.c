/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that read the settings, and the settings of the log and of the version. */
#include "config.h"

#include "batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static ncclParamHandle_t param_set(const char *key, const char *value)
{
    ncclParamHandle_t handle = NULL;
    MUST(ncclParamBind(&handle, key));
    setenv(key, value, 1);
    return handle;
}

static int64_t param_number(const char *key, const char *value)
{
    int64_t number = 0;
    MUST(ncclParamGetI64(param_set(key, value), &number));
    return number;
}

/* The getter takes its highest value, refuses the next, and writes no more than its type. */
#define CHECK_WIDTH(suffix, type, highest)                                        \
    do {                                                                          \
        type got[2] = {0, 5};                                                     \
        char text[24];                                                            \
        snprintf(text, sizeof(text), "%lld", (long long)(highest));               \
        MUST(ncclParamGet##suffix(param_set("TUTTI_HOLD_TIMEOUT", text), got));   \
        EXPECT(got[0] == (highest) && got[1] == 5);                               \
        snprintf(text, sizeof(text), "%lld", (highest) + 1LL);                    \
        REFUSED(ncclParamGet##suffix(param_set("TUTTI_HOLD_TIMEOUT", text), got), \
                ncclInvalidArgument, "TUTTI_HOLD_TIMEOUT");                       \
    } while (0)

static void check_widths(void)
{
    CHECK_WIDTH(I8, int8_t, INT8_MAX);
    CHECK_WIDTH(U8, uint8_t, UINT8_MAX);
    CHECK_WIDTH(I16, int16_t, INT16_MAX);
    CHECK_WIDTH(U16, uint16_t, UINT16_MAX);
    CHECK_WIDTH(I32, int32_t, INT32_MAX);
    CHECK_WIDTH(U32, uint32_t, INT32_MAX);
    CHECK_WIDTH(U64, uint64_t, INT32_MAX);
}

/* A bad value of TUTTI_HOLD_TIMEOUT stays set throughout, and must not disturb the others. */
static void check_numbers(void)
{
    uint64_t number;
    EXPECT(param_number("NCCL_IB_TIMEOUT", "") == 20);
    EXPECT(param_number("NCCL_IB_TIMEOUT", "0x10") == 16);
    EXPECT(param_number("NCCL_IB_DISABLE", "yes") == 1);
    EXPECT(param_number("NCCL_IB_GID_INDEX", "") == -1);
    EXPECT(param_number("NCCL_DEBUG", "info") == 3);
    EXPECT(param_number("NCCL_DEBUG_SUBSYS", "init, NET,NOVELTY") == 0x11);
    EXPECT(param_number("NCCL_DEBUG_SUBSYS", "^COLL") == 0xfffd);
    EXPECT(param_number("TUTTI_NCCL_VERSION", "22809") == 22809);
    EXPECT(param_number("TUTTI_NCCL_VERSION", "2.9.6") == 20906);
    EXPECT(param_number("TUTTI_NCCL_VERSION", "2.28") == NCCL_VERSION_CODE);
    RETURNS(ncclParamGetU64(param_set("NCCL_IB_TC", ""), &number), ncclInvalidArgument);
    RETURNS(ncclParamGetU64(param_set("NCCL_HOSTID", "7"), &number), ncclInvalidArgument);
}

static void check_texts(void)
{
    const char *first = "";
    const char *second = "";
    char bytes[8];
    int length = 0;
    ncclParamHandle_t handle = param_set("NCCL_IB_HCA", " \"=mlx5_0\" ");
    MUST(ncclParamGetStr(handle, &first));
    MUST(ncclParamGetParameter("nccl_ib_timeout", &second, &length));
    EXPECT(strcmp(first, "=mlx5_0") == 0 && strcmp(second, "0x10") == 0 && length == 4);
    REFUSED(ncclParamGet(handle, bytes, 7, &length), ncclInvalidArgument, "maxLen");
    EXPECT(length == 8);
    MUST(ncclParamGet(handle, bytes, 8, &length));
    EXPECT(memcmp(bytes, "=mlx5_0", 8) == 0);
    MUST(ncclParamGet(param_set("NCCL_IB_SL", "9"), bytes, 8, &length));
    EXPECT(length == 8 && memcmp(bytes, &(int64_t){9}, 8) == 0);
    REFUSED(ncclParamBind(&handle, "NCCL_ALGO"), ncclInvalidArgument, "NCCL_ALGO");
    REFUSED(ncclParamGetStr((ncclParamHandle_t)bytes, &first), ncclInvalidArgument, "handle");
}

static void case_params(int)
{
    if (!crew.count)
        return;
    check_widths();
    check_numbers();
    check_texts();
}

/* Counts the lines so far that have a text. */
static int lines_with(const char *text)
{
    char *output = case_output();
    int count = 0;
    for (const char *at = output; (at = strstr(at, text)); at++)
        count++;
    free(output);
    return count;
}

static void log_exercise(const char *level, const char *subsystems)
{
    setenv("NCCL_DEBUG", level, 1);
    setenv("NCCL_DEBUG_SUBSYS", subsystems, 1);
    team_cycle(false);
}

static void case_subsystems(int)
{
    static const struct {
        const char *level, *subsystems;
        int versions, inits, calls, settings; /* lines so far */
    } steps[] = {
        {"WARN", "ALL", 0, 0, 0, 0}, {"VERSION", "ALL", 1, 0, 0, 0}, {"INFO", "coll", 2, 0, 1, 0},
        {"INFO", "", 3, 1, 1, 1},    {"TRACE", "^INIT", 4, 1, 2, 1}, {"INFO", "ALL", 5, 2, 3, 1},
    };
    for (int i = 0; i < LENGTH(steps); i++) {
        log_exercise(steps[i].level, steps[i].subsystems);
        if (!crew.count)
            continue;
        EXPECT(lines_with("NCCL version 2.27.7") == steps[i].versions);
        EXPECT(lines_with("Init COMPLETE") == steps[i].inits);
        EXPECT(lines_with(" [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x") == steps[i].calls);
        EXPECT(lines_with(" count 1000 datatype 2 op 0 root 0 comm 0x") == steps[i].calls);
        EXPECT(lines_with("NCCL_IB_TIMEOUT set by the environment to 22") == steps[i].settings);
        EXPECT(lines_with("NCCL_ALGO has no effect") == steps[i].settings);
    }
}

static bool file_has(int fd, const char *text)
{
    char content[16384] = "";
    return pread(fd, content, sizeof(content) - 1, 0) > 0 && strstr(content, text);
}

/* The log moves from one file to another and back to stdout, under a live communicator. */
static void case_reset(int)
{
    if (!crew.count)
        return;
    char paths[2][32] = {"/tmp/tutti-log.XXXXXX", "/tmp/tutti-log.XXXXXX"};
    const int files[2] = {mkstemp(paths[0]), mkstemp(paths[1])};
    static const char *const calls[] = {" count 1 ", " count 2 ", " count 3 "};
    int data[3] = {0};
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "COLL", 1);
    for (int i = 0; i < LENGTH(calls); i++) {
        setenv("NCCL_DEBUG_FILE", i < 2 ? paths[i] : "", 1);
        ncclResetDebugInit();
        MUST(ncclBcast(data, (size_t)i + 1, ncclInt, 0, crew.members->seats[0].comm, NULL));
        ncclResetDebugInit();
    }
    for (int i = 0; i < LENGTH(calls); i++) {
        EXPECT(file_has(files[0], calls[i]) == (i == 0) &&
               file_has(files[1], calls[i]) == (i == 1));
        EXPECT(lines_with(calls[i]) == (i == 2));
    }
    for (int i = 0; i < 2; i++) {
        close(files[i]);
        unlink(paths[i]);
    }
}

static void case_dump(int)
{
    const char **keys = NULL;
    int count = 0;
    char path[] = "/tmp/tutti-conf.XXXXXX";
    char line[80];
    if (!crew.count)
        return;
    const int file = mkstemp(path);
    dprintf(file, "NCCL_IB_SL=4\nNCCL_IB_TC=8\n");
    close(file);
    setenv("NCCL_CONF_FILE", path, 1);
    ncclParamDumpAll();
    unlink(path);
    MUST(ncclParamGetAllParameterKeys(&keys, &count));
    for (int i = 0; i < count; i++) {
        snprintf(line, sizeof(line), " %s=", keys[i]);
        EXPECT(lines_with(line) == 1);
    }
    snprintf(line, sizeof(line), "NCCL_IB_SL=4 (%s, line 1)", path);
    EXPECT(lines_with(line) && lines_with("NCCL_IB_TC=9 (the environment)"));
    EXPECT(lines_with("TUTTI_FLAG_BITS=31 (default)"));
}

static void case_version(int expected)
{
    int version = 0;
    MUST(ncclGetVersion(&version));
    EXPECT(version == expected);
}

void params_register(void)
{
    const unsigned alone = ISOLATED | NEEDS_PROCESSES | NEEDS_ONE_HOST;
    const unsigned apart = alone | NO_COMM;
    case_add((struct test_case){.run = case_params, .ranks = 1, .traits = apart}, "params/get");
    case_add((struct test_case){case_dump, 0, 1, apart, .settings = "NCCL_IB_TC=9"}, "params/dump");
    case_add((struct test_case){case_subsystems, 0, 1, apart,
                                .settings = "NCCL_IB_TIMEOUT=22 NCCL_ALGO=Ring"},
             "params/subsystems");
    case_add((struct test_case){.run = case_reset, .ranks = 1, .traits = alone}, "params/reset");
    case_add((struct test_case){case_version, 23004, 1, apart,
                                .settings = "TUTTI_NCCL_VERSION=2.30.4 NCCL_P2P_LEVEL=bad"},
             "params/version");
}
