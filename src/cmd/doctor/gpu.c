/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver, each GPU, each pair of them, and their reach to the NICs. */
#include "config.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/doctor/doctor.h"

/* The driver may be missing or blind, so ask the bus: NVIDIA's display and 3D controllers. */
static int gpus_on_bus(void)
{
    glob_t found = {0};
    char line[DOCTOR_LINE];
    int count = 0;
    glob("/sys/bus/pci/devices/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += strcmp(doctor_read(line, "%s/vendor", found.gl_pathv[i]), "0x10de") == 0 &&
                 strncmp(doctor_read(line, "%s/class", found.gl_pathv[i]), "0x03", 4) == 0;
    globfree(&found);
    return count;
}

static void gpus_count(const struct doctor_options *options, int count)
{
    if (options->gpus >= 0 && count != options->gpus)
        doctor_say(DOCTOR_PROBLEM,
                   "Check CUDA_VISIBLE_DEVICES, and look for Xid errors with dmesg. A GPU that has "
                   "fallen off the bus needs a restart.",
                   "Tutti sees %d GPU%s, not %d", count, count == 1 ? "" : "s", options->gpus);
}

static void gpus_absent(const struct doctor_options *options, const char *why, const char *remedy)
{
    const int count = gpus_on_bus();
    if (count)
        doctor_say(DOCTOR_WARNING, remedy, "the PCI bus has %d NVIDIA GPU%s, but %s", count,
                   count == 1 ? "" : "s", why);
    else
        doctor_note("ranks here are host ranks, as %s", why);
    gpus_count(options, 0);
}

#ifndef HAVE_CUDA

void doctor_enter(void *)
{
}

void doctor_check_gpus(const struct doctor_options *options)
{
    gpus_absent(options, "this build has no CUDA", "Install a build of Tutti with CUDA.");
}

#else

#include "cuda/driver.h"

#define MORE_CALLS(X) X(cuCtxSetCurrent) X(cuDeviceGetName) X(cuMemGetInfo)

static struct {
    MORE_CALLS(TUTTI_DRIVER_MEMBER)
} more;

struct gpu {
    CUcontext context;
    CUstream streams[2];
    bool works;
};

void doctor_enter(void *context)
{
    if (context)
        more.cuCtxSetCurrent(context);
}

static bool gpus_load(const struct doctor_options *options)
{
    static const char *const symbols[] = {MORE_CALLS(TUTTI_DRIVER_SYMBOL) NULL};
    const char *why = NULL;
    char line[DOCTOR_LINE];
    int version = 0;
    doctor_step("starting the NVIDIA driver");
    const enum tutti_driver_state state = tutti_driver_load(&why);
    if (state == TUTTI_DRIVER_ABSENT)
        gpus_absent(options, why,
                    "Install the NVIDIA driver, or give the container the GPUs, and check "
                    "CUDA_VISIBLE_DEVICES.");
    if (state == TUTTI_DRIVER_BROKEN)
        doctor_say(DOCTOR_PROBLEM,
                   "Install a driver that this build supports, and restart so that its module and "
                   "its libcuda match. On NVSwitch, start nvidia-fabricmanager.",
                   "%s", why);
    if (state != TUTTI_DRIVER_READY)
        return false;
    const char *missing = tutti_driver_bind(&more, symbols);
    if (missing)
        command_die("the NVIDIA driver lacks %s", missing);
    cu.cuDriverGetVersion(&version);
    doctor_read(line, "/sys/module/nvidia/version");
    doctor_ok("the driver%s%s supports CUDA %d.%d", *line ? " " : "", line, version / 1000,
              version % 1000 / 10);
    return true;
}

static CUresult gpu_open(int ordinal, struct gpu *gpu, char **words)
{
    CUdevice device = 0;
    char name[128] = "";
    char bus[32] = "";
    size_t available = 0;
    size_t total = 0;
    CUresult result = cu.cuDeviceGet(&device, ordinal);
    more.cuDeviceGetName(name, sizeof(name), device);
    cu.cuDeviceGetPCIBusId(bus, sizeof(bus), device);
    if (!result)
        result = cu.cuDevicePrimaryCtxRetain(&gpu->context, device);
    if (!result)
        result = more.cuCtxSetCurrent(gpu->context);
    if (!result)
        result = more.cuMemGetInfo(&available, &total);
    for (int i = 0; i < 2 && !result; i++)
        result = cu.cuStreamCreate(&gpu->streams[i], CU_STREAM_NON_BLOCKING);
    *words = result ? command_format("GPU %d (%s at %s)", ordinal, name, bus)
                    : command_format("GPU %d (%s at %s, %zu of %zu MiB free)", ordinal, name, bus,
                                     available >> 20, total >> 20);
    return result;
}

static struct doctor_trial gpu_trial(const struct gpu *a, const struct gpu *b)
{
    return (struct doctor_trial){.contexts = {a->context, b->context},
                                 .streams = {a->streams[0], b->streams[1]}};
}

/* The library warns of only a process's first fallback, but can fail on each. */
static bool gpu_try_strictly(struct doctor_trial *trial)
{
    static const char excuse[] = "TUTTI_STRICT is set, and ";
    const char *given = getenv("TUTTI_STRICT");
    command_set_variable("TUTTI_STRICT", "1");
    const bool works = doctor_try(trial);
    if (given)
        command_set_variable("TUTTI_STRICT", given);
    else
        unsetenv("TUTTI_STRICT");
    const char *cause = strstr(trial->error, excuse);
    if (cause)
        memmove(trial->error, cause + strlen(excuse), strlen(cause) - strlen(excuse) + 1);
    return works;
}

static void gpu_check(int ordinal, struct gpu *gpu)
{
    const char *cause = "an unknown error";
    char *words;
    doctor_step("using GPU %d", ordinal);
    const CUresult result = gpu_open(ordinal, gpu, &words);
    struct doctor_trial trial = gpu_trial(gpu, gpu);
    if (result) {
        cu.cuGetErrorName(result, &cause);
        doctor_say(DOCTOR_PROBLEM,
                   "Free its memory, check its compute mode with nvidia-smi, and look for Xid "
                   "errors with dmesg.",
                   "%s cannot be used: %s", words, cause);
    } else if (!doctor_try(&trial)) {
        doctor_say(DOCTOR_PROBLEM,
                   "Use a build with code for this GPU (--with-gencode), free some of its memory, "
                   "or look for Xid errors with dmesg.",
                   "%s fails: %s", words, trial.error);
    } else {
        gpu->works = true;
        doctor_ok("%s all-reduces", words);
    }
    free(words);
}

/* Says whether the pair has peer access. */
static bool gpus_check_pair(const struct gpu *gpus, int a, int b)
{
    static const char remedy[] = "Turn off ACS on the PCIe bridges, and boot with iommu=pt or "
                                 "without the IOMMU. Until then, "
                                 "NCCL_P2P_DISABLE=1 avoids peer access.";
    struct doctor_trial trial = gpu_trial(&gpus[a], &gpus[b]);
    doctor_step("an all-reduce between GPUs %d and %d", a, b);
    if (!gpu_try_strictly(&trial))
        doctor_say(DOCTOR_PROBLEM, remedy, "GPUs %d and %d: %s", a, b, trial.error);
    else if (strcmp(trial.path, "host memory") != 0)
        return true;
    else
        doctor_note("GPUs %d and %d talk through host memory, as the driver or the settings allow "
                    "no peer access",
                    a, b);
    return false;
}

static void gpus_check_pairs(const struct gpu *gpus, int count)
{
    int pairs = 0;
    int direct = 0;
    for (int a = 0; a < count; a++) {
        for (int b = a + 1; b < count && gpus[a].works; b++) {
            pairs += gpus[b].works;
            direct += gpus[b].works && gpus_check_pair(gpus, a, b);
        }
    }
    if (direct)
        doctor_ok("peer access carries data between %d of %d pairs", direct, pairs);
}

static void gpu_check_nics(int ordinal, const struct gpu *gpu)
{
    static const char remedy[] =
        "Use NVIDIA's open kernel modules, or load nvidia-peermem. NCCL_NET_GDR_LEVEL says how far "
        "a NIC may be from its GPU.";
    struct doctor_trial trial = gpu_trial(gpu, gpu);
    trial.apart = true;
    doctor_step("an all-reduce between GPU %d and the NICs", ordinal);
    if (!doctor_try(&trial))
        doctor_say(DOCTOR_PROBLEM, remedy, "GPU %d fails across hosts: %s", ordinal, trial.error);
    else if (strstr(trial.path, "GPUDirect"))
        doctor_ok("GPU %d all-reduces with GPUDirect RDMA", ordinal);
    else if (!gpu_try_strictly(&trial))
        doctor_say(DOCTOR_WARNING, remedy, "GPU %d: %s", ordinal, trial.error);
    else
        doctor_note("GPU %d reaches other hosts through host memory and %s", ordinal, trial.path);
}

void doctor_check_gpus(const struct doctor_options *options)
{
    int count = 0;
    if (!gpus_load(options))
        return;
    cu.cuDeviceGetCount(&count);
    gpus_count(options, count);
    struct gpu *gpus = command_resize(NULL, (size_t)count + 1, sizeof(*gpus));
    for (int i = 0; i < count; i++) {
        gpus[i] = (struct gpu){0};
        gpu_check(i, &gpus[i]);
    }
    gpus_check_pairs(gpus, count);
    for (int i = 0; i < count && doctor_has_rdma(); i++) {
        if (gpus[i].works)
            gpu_check_nics(i, &gpus[i]);
    }
    free(gpus);
}

#endif
