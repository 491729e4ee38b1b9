/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of NVML that tells whether NVLink joins two GPUs. It sees hidden GPUs too. */
#include "config.h"

#include "nvml.h"
#include "settings.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_int users;
static const char handles[FAKE_GPUS];

static int enter(const char *call)
{
    return users > 0 ? fake_settings_failure(call) : NVML_UNINITIALIZED;
}

int nvmlInit_v2(void)
{
    const int result = fake_settings_failure(__func__);
    users += result == NVML_SUCCESS;
    return result;
}

int nvmlShutdown(void)
{
    const int result = enter(__func__);
    users -= result == NVML_SUCCESS;
    return result;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, const char **device)
{
    const int result = enter(__func__);
    if (result != NVML_SUCCESS)
        return result;
    char *end;
    if (!id || !device || strtol(id, &end, 16) != 0 || *end != ':')
        return NVML_INVALID_ARGUMENT;
    const long gpu = strtol(end + 1, &end, 16) - FAKE_FIRST_BUS;
    if (gpu < 0 || gpu >= fake_settings.gpus || strcmp(end, ":00.0") != 0)
        return NVML_NOT_FOUND;
    *device = &handles[gpu];
    return NVML_SUCCESS;
}

int nvmlDeviceGetIndex(const char *device, unsigned *index)
{
    const int result = enter(__func__);
    if (result == NVML_SUCCESS)
        *index = (unsigned)(device - handles);
    return result;
}

int nvmlDeviceGetP2PStatus(const char *first, const char *second, int index, int *status)
{
    const int result = enter(__func__);
    if (result != NVML_SUCCESS)
        return result;
    if (!first || !second || !status)
        return NVML_INVALID_ARGUMENT;
    const ptrdiff_t a = first - handles;
    const ptrdiff_t b = second - handles;
    const int lacking = index == NVML_P2P_INDEX_NVLINK ? fake_settings.no_nvlink[a][b]
                                                       : fake_settings.link[a][b] == FAKE_DENIED;
    *status = lacking ? NVML_P2P_NOT_SUPPORTED : NVML_P2P_OK;
    return NVML_SUCCESS;
}
