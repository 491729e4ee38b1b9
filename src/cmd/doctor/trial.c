/* SPDX-License-Identifier: BSD-3-Clause */
/* Tries a path through the library itself, with the user's settings, as a job would. */
#include "config.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "cmd/doctor/doctor.h"

/* clang-format off */
#define CALLS(X) \
    X(ncclGetUniqueId) X(ncclCommInitRank) X(ncclCommAbort) X(ncclGroupStart) X(ncclGroupEnd) \
    X(ncclAllReduce) X(ncclGetLastError) X(tuttiGetVersion) X(tuttiCommGetPath)
/* clang-format on */
#define MEMBER(name) typeof(name) *(name);
#define BIND(name)                                          \
    if (!command_look_up(handle, #name, (void *)&api.name)) \
        command_die("%s lacks %s", file, #name);

enum {
    COUNT = 256 * 1024 /* enough for the paths of large calls */
};

static struct {
    CALLS(MEMBER)
} api;

static char *file;

/* A trial must not meet a job's ranks, empty its log, or pass for it in the journal. */
static void trial_load(void)
{
    static const char *const settings[][2] = {
        {"NCCL_COMM_ID", ""},
        {"NCCL_COMM_BLOCKING", "1"},
        {"NCCL_DEBUG", "INFO"},
        {"NCCL_DEBUG_SUBSYS", "BOOTSTRAP"},
        {"NCCL_DEBUG_FILE", "/dev/stderr"},
        {"TUTTI_JOURNAL", "0"},
        {"TUTTI_STATUS", "0"},
    };
    if (file)
        return;
    for (size_t i = 0; i < COMMAND_LENGTH(settings); i++)
        command_set_variable(settings[i][0], settings[i][1]);
    file = command_find_library();
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        command_die("cannot load the library: %s", dlerror());
    CALLS(BIND)
}

static bool trial_check(struct doctor_trial *trial, ncclResult_t result)
{
    if (result != ncclSuccess && !*trial->error)
        snprintf(trial->error, sizeof(trial->error), "%s", api.ncclGetLastError(NULL));
    return !*trial->error;
}

static bool trial_join(struct doctor_trial *trial, ncclComm_t comms[2])
{
    ncclUniqueId id;
    command_set_variable("TUTTI_DEVICE", *trial->contexts ? "gpu" : "host");
    command_set_variable("NCCL_HOSTID", "first");
    if (!trial_check(trial, api.ncclGetUniqueId(&id)))
        return false;
    api.ncclGroupStart();
    for (int rank = 0; rank < 2; rank++) {
        if (rank > 0 && trial->apart)
            command_set_variable("NCCL_HOSTID", "second");
        doctor_enter(trial->contexts[rank]);
        trial_check(trial, api.ncclCommInitRank(&comms[rank], 2, id, rank));
    }
    return trial_check(trial, api.ncclGroupEnd());
}

/* The library moves pageable buffers to the GPU and back, and waits for that. */
static void trial_reduce(struct doctor_trial *trial, ncclComm_t comms[2])
{
    uint32_t *values = command_resize(NULL, 2 * (size_t)COUNT, sizeof(*values));
    size_t wrong = 0;
    for (uint32_t i = 0; i < 2 * COUNT; i++)
        values[i] = i;
    api.ncclGroupStart();
    for (size_t rank = 0; rank < 2; rank++)
        trial_check(trial,
                    api.ncclAllReduce(values + rank * COUNT, values + rank * COUNT, COUNT,
                                      ncclUint32, ncclSum, comms[rank], trial->streams[rank]));
    trial_check(trial, api.ncclGroupEnd());
    for (uint32_t i = 0; i < 2 * COUNT; i++)
        wrong += values[i] != 2 * (i % COUNT) + COUNT;
    if (wrong && !*trial->error)
        snprintf(trial->error, sizeof(trial->error), "an all-reduce gave %zu wrong values", wrong);
    free(values);
}

static void trial_quote(const char *log, const char *opening, char *text, size_t size)
{
    const char *found = strstr(log, opening);
    found = found ? found + strlen(opening) : "";
    snprintf(text, size, "%.*s", (int)strcspn(found, "\n"), found);
}

bool doctor_try(struct doctor_trial *trial)
{
    ncclComm_t comms[2] = {NULL, NULL};
    const char *path = "";
    trial_load();
    doctor_overhear();
    if (trial_join(trial, comms) && trial_check(trial, api.tuttiCommGetPath(comms[0], &path)))
        trial_reduce(trial, comms);
    const char *log = doctor_overhear();
    snprintf(trial->path, sizeof(trial->path), "%s", path);
    trial_quote(log, " WARN Tutti: ", trial->warning, sizeof(trial->warning));
    trial_quote(log, " listens on ", trial->addresses, sizeof(trial->addresses));
    for (int rank = 0; rank < 2; rank++) {
        if (comms[rank])
            api.ncclCommAbort(comms[rank]);
    }
    return !*trial->error;
}

void doctor_check_library(const struct doctor_options *)
{
    struct doctor_trial trial = {0};
    doctor_step("loading the library");
    trial_load();
    doctor_ok("Tutti %s in %s", api.tuttiGetVersion(), file);
    doctor_step("an all-reduce of two host ranks");
    if (!doctor_try(&trial))
        doctor_say(DOCTOR_PROBLEM, "Correct the setting, or raise the limit, that this names.",
                   "two host ranks do not work: %s", trial.error);
    else if (*trial.warning)
        doctor_say(DOCTOR_WARNING, "Look the message up in Tutti's troubleshooting page.", "%s",
                   trial.warning);
    else
        doctor_ok("the settings are valid, and two host ranks all-reduce through %s", trial.path);
}
