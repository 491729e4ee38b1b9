/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the cases, and holds what they share. */
#include "config.h"

#include "../../tap.h"
#include "check.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS 120

void check_equal(uint64_t value, uint64_t expected, const char *text, const char *file, int line)
{
    if (value == expected)
        return;
    tap_diag("%s:%d: %s is %" PRIu64 ", not %" PRIu64, file, line, text, value, expected);
    _exit(EXIT_FAILURE);
}

CUcontext use(CUdevice device)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

uint64_t *plain(size_t size)
{
    CUdeviceptr address;
    OK(cuMemAlloc(&address, size));
    return fake_pointer(address);
}

uint64_t *pinned(size_t words)
{
    void *pointer;
    OK(cuMemHostAlloc(&pointer, words * sizeof(uint64_t), 0));
    return memset(pointer, 0, words * sizeof(uint64_t));
}

CUmemGenericAllocationHandle create(CUdevice device)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .requestedHandleTypes =
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                            .location = grant(device, 0).location};
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, GRANULE, &properties, 0));
    return handle;
}

uint64_t *map(CUmemGenericAllocationHandle handle)
{
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, GRANULE, 0, 0, 0));
    OK(cuMemMap(address, GRANULE, 0, handle, 0));
    OK(cuMemRelease(handle));
    return fake_pointer(address);
}

CUmemAccessDesc grant(CUdevice device, CUmemAccess_flags flags)
{
    return (CUmemAccessDesc){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                             .flags = flags};
}

uint64_t read_word(const uint64_t *word)
{
    uint64_t value;
    OK(cuMemcpyDtoH(&value, (uintptr_t)word, sizeof(value)));
    return value;
}

CUstream stream_new(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent event_new(void)
{
    CUevent event;
    OK(cuEventCreate(&event, 0));
    return event;
}

CUlaunchConfig shape(unsigned blocks, unsigned threads, unsigned shared)
{
    return (CUlaunchConfig){blocks, 1, 1, threads, 1, 1, shared, NULL, NULL, 0};
}

CUresult launch_as(CUlaunchConfig config, const char *name, struct probe probe)
{
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    FAKE_TRY(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
    FAKE_TRY(cuLibraryGetKernel(&kernel, library, name));
    FAKE_TRY(cuKernelGetFunction(&function, kernel));
    void *parameter = &probe;
    const CUresult result = cuLaunchKernelEx(&config, function, &parameter, NULL);
    /* The launch must have taken a copy. */
    explicit_bzero(&probe, sizeof(probe));
    return result;
}

CUresult launch(CUstream stream, const char *name, struct probe probe)
{
    CUlaunchConfig config = shape(1, 1, 0);
    config.hStream = stream;
    return launch_as(config, name, probe);
}

CUresult run(const char *name, struct probe probe)
{
    OK(launch(NULL, name, probe));
    return cuCtxSynchronize();
}

[[noreturn]] static void check_child(const struct check *check, int log)
{
    static char settings[256];
    snprintf(settings, sizeof(settings), "%s", check->settings ? check->settings : "");
    clearenv();
    for (char *rest = settings, *word; (word = strtok_r(rest, " ", &rest));)
        putenv(word);
    dup2(log, STDERR_FILENO);
    alarm(HANG_SECONDS);
    check->run();
    _exit(EXIT_SUCCESS);
}

static void check_run(const struct check *check)
{
    const int log = memfd_create("stderr", 0);
    const pid_t child = fork();
    if (child == 0)
        check_child(check, log);
    int status = -1;
    char said[8192] = "";
    const bool ran = waitpid(child, &status, 0) == child && status == 0;
    const bool told =
        pread(log, said, sizeof(said) - 1, 0) >= 0 &&
        (check->says ? strstr(said, check->says) != NULL : strstr(said, "fake cuda") == NULL);
    close(log);
    if (tap_ok(ran && told, "%s", check->name))
        return;
    tap_diag("wait status %#x", (unsigned)status);
    for (char *rest = said, *line; (line = strtok_r(rest, "\n", &rest));)
        tap_diag("%s", line);
}

int main(void)
{
    const struct check *const groups[] = {machine_checks, kernel_checks, memory_checks,
                                          stream_checks};
    for (size_t i = 0; i < sizeof(groups) / sizeof(groups[0]); i++)
        for (const struct check *check = groups[i]; check->name; check++)
            check_run(check);
    return tap_done();
}
