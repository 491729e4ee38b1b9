/* SPDX-License-Identifier: BSD-3-Clause */
/* Plain allocations in other processes. Each is a memfd, which an importer opens through /proc. */
#include "config.h"

#include "model.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct handle {
    pid_t process;
    int descriptor, gpu;
    ino_t file;
    size_t size;
};

static struct fake_list opened; /* regions */

FAKE_API(cuIpcGetMemHandle, CUipcMemHandle *result, CUdeviceptr address)
{
    FAKE_CALL(FAKE_CURRENT);
    const struct fake_region *region = fake_region_find(address, 1);
    struct stat file;
    FAKE_TRY(fake_valid(region && region->kind == FAKE_PLAIN && !region->opens));
    if (!region->descriptor || fstat(region->descriptor, &file) != 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    const struct handle handle = {getpid(), region->descriptor, region->gpu, file.st_ino,
                                  region->size};
    memset(result, 0, sizeof(*result));
    memcpy(result, &handle, sizeof(handle));
    return CUDA_SUCCESS;
}

/* Gives NULL if the owner has freed it. */
static void *handle_map(const struct handle *handle)
{
    char path[64];
    struct stat file;
    void *bytes = MAP_FAILED;
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->process, handle->descriptor);
    const int descriptor =
        stat(path, &file) == 0 && file.st_ino == handle->file ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return NULL;
    if (fstat(descriptor, &file) == 0 && file.st_ino == handle->file)
        bytes = mmap(NULL, handle->size + 1, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static struct fake_region *opened_find(CUcontext context, ino_t file)
{
    for (size_t i = 0; i < opened.count; i++) {
        struct fake_region *region = opened.items[i];
        if (region->context == context && region->file == file)
            return region;
    }
    return NULL;
}

FAKE_API(cuIpcOpenMemHandle, CUdeviceptr *address, CUipcMemHandle given, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    CUcontext context = fake_context_current();
    struct handle handle;
    memcpy(&handle, &given, sizeof(handle));
    FAKE_TRY(fake_valid(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    if (handle.process == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (fake_device_link(context->device, handle.gpu) == FAKE_DENIED)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    struct fake_region *region = opened_find(context, handle.file);
    if (!region) {
        void *bytes = handle_map(&handle);
        if (!bytes)
            return CUDA_ERROR_INVALID_HANDLE;
        const uintptr_t start = (uintptr_t)fake_pages(handle.size + 1, PROT_NONE);
        fake_region_add(&(struct fake_region){.kind = FAKE_PLAIN,
                                              .start = start,
                                              .size = handle.size,
                                              .bytes = bytes,
                                              .context = context,
                                              .device = fake_device_of(handle.gpu),
                                              .gpu = handle.gpu,
                                              .file = handle.file});
        region = fake_region_find(start, 1);
        fake_list_append(&opened, region);
    }
    region->opens++;
    *address = region->start;
    return CUDA_SUCCESS;
}

/* It does not wait for kernels, so one that still uses the memory faults. */
FAKE_API(cuIpcCloseMemHandle, CUdeviceptr address)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    struct fake_region *region = fake_region_find(address, 1);
    FAKE_TRY(fake_valid(region && region->start == address && region->opens));
    if (region->opens > 1) {
        region->opens--;
        return CUDA_SUCCESS;
    }
    fake_list_remove(&opened, region);
    fake_region_remove(region);
    return CUDA_SUCCESS;
}
