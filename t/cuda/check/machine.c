/* SPDX-License-Identifier: BSD-3-Clause */
/* The settings shape the machine. */
#include "config.h"

#include "../nvml.h"
#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

static void default_machine(void)
{
    int count;
    CUuuid uuids[2];
    FAILS(cuDeviceGetCount(&count), NOT_INITIALIZED);
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    EQUAL(count, 4);
    OK(cuDeviceGetUuid_v2(&uuids[0], 0));
    OK(cuDeviceGetUuid_v2(&uuids[1], 3));
    EQUAL(memcmp(&uuids[0], &uuids[1], sizeof(uuids[0])) != 0, true);
    CUdeviceptr address;
    FAILS(cuMemAlloc(&address, 1), INVALID_CONTEXT);
}

static void reordered(void)
{
    int value;
    char id[16];
    OK(cuInit(0));
    OK(cuDeviceGetCount(&value));
    EQUAL(value, 2);
    OK(cuDeviceGetPCIBusId(id, sizeof(id), 0));
    EQUAL(strcmp(id, "0000:1F:00.0"), 0);
    OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1));
    EQUAL(value, 20);
    OK(cuDriverGetVersion(&value));
    EQUAL(value, 11080);
    OK(cuDeviceCanAccessPeer(&value, 0, 1));
    EQUAL(value, 0);
}

static void no_device(void)
{
    FAILS(cuInit(0), NO_DEVICE);
}

static void init_fails(void)
{
    FAILS(cuInit(0), SYSTEM_DRIVER_MISMATCH);
    FAILS(cuInit(0), SYSTEM_DRIVER_MISMATCH);
}

static void second_use_fails(void)
{
    CUdeviceptr address;
    use(0);
    OK(cuMemAllocAsync(&address, 1, NULL));
    OK(cuMemAlloc(&address, 1));
    FAILS(cuMemAlloc(&address, 1), OUT_OF_MEMORY);
    OK(cuMemAlloc(&address, 1));
    EQUAL(fakeCudaCounter("injected"), 1);
}

/* The exit status of a child that calls cuInit. */
static int init_in_child(void)
{
    int status;
    if (fork() == 0)
        _exit((int)cuInit(0));
    wait(&status);
    return WEXITSTATUS(status);
}

static void bad_setting(void)
{
    EQUAL(init_in_child(), 99);
}

static void forked(void)
{
    OK(init_in_child());
    OK(cuInit(0));
    FAILS(init_in_child(), NOT_INITIALIZED);
}

static void nvlink(void)
{
    const char *gpus[3];
    int status;
    EQUAL(nvmlDeviceGetHandleByPciBusId_v2("0000:1A:00.0", gpus), NVML_UNINITIALIZED);
    OK(nvmlInit_v2());
    OK(nvmlDeviceGetHandleByPciBusId_v2("0000:1A:00.0", &gpus[0]));
    OK(nvmlDeviceGetHandleByPciBusId_v2("00000000:1b:00.0", &gpus[1]));
    OK(nvmlDeviceGetHandleByPciBusId_v2("0000:1C:00.0", &gpus[2]));
    EQUAL(nvmlDeviceGetHandleByPciBusId_v2("0000:1E:00.0", gpus), NVML_NOT_FOUND);
    OK(nvmlDeviceGetP2PStatus(gpus[1], gpus[0], NVML_P2P_INDEX_NVLINK, &status));
    EQUAL(status, NVML_P2P_OK);
    OK(nvmlDeviceGetP2PStatus(gpus[1], gpus[2], NVML_P2P_INDEX_NVLINK, &status));
    EQUAL(status, NVML_P2P_NOT_SUPPORTED);
    OK(nvmlShutdown());
}

const struct check machine_checks[] = {
    {"there are four GPUs, and calls need cuInit and a context", default_machine, NULL, NULL},
    {"settings name physical GPUs, whatever order is visible", reordered,
     "FAKE_CUDA_GPUS=6 CUDA_VISIBLE_DEVICES=5,2,9,1 FAKE_CUDA_SMS=20 FAKE_CUDA_VERSION=11080 "
     "FAKE_CUDA_PEER=2-5=denied",
     NULL},
    {"an empty list hides every GPU", no_device, "CUDA_VISIBLE_DEVICES=", NULL},
    {"cuInit can fail", init_fails, "FAKE_CUDA_FAIL=cuInit:0:803", NULL},
    {"a call can fail on its second use", second_use_fails, "FAKE_CUDA_FAIL=cuMemAlloc:2:2", NULL},
    {"a bad setting ends the process", bad_setting, "FAKE_CUDA_PEER=0-1", "FAKE_CUDA_PEER=0-1"},
    {"a child forked after cuInit has no driver", forked, NULL, NULL},
    {"NVML tells bridged pairs apart", nvlink, "FAKE_CUDA_NVLINK=no,0-1=yes", NULL},
    {NULL, NULL, NULL, NULL},
};
