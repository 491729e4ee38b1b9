/* SPDX-License-Identifier: BSD-3-Clause */
/* The few NVML names that are modelled. A device's handle is opaque. */
#ifndef FAKE_NVML_H
#define FAKE_NVML_H

enum {
    NVML_SUCCESS = 0,
    NVML_UNINITIALIZED = 1,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_FOUND = 6,
    NVML_P2P_INDEX_NVLINK = 2,
    NVML_P2P_OK = 0,
    NVML_P2P_NOT_SUPPORTED = 5,
};

#pragma GCC visibility push(default)
int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, const char **device);
int nvmlDeviceGetIndex(const char *device, unsigned *index);
int nvmlDeviceGetP2PStatus(const char *first, const char *second, int index, int *status);
#pragma GCC visibility pop

#endif
