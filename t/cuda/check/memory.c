/* SPDX-License-Identifier: BSD-3-Clause */
/* Who may touch which memory. */
#include "config.h"

#include "check.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static CUresult put(uint64_t *to, uint64_t value)
{
    return run("put", (struct probe){to, NULL, value});
}

static CUresult allow(const uint64_t *mapping, CUdevice device, CUmemAccess_flags flags)
{
    const CUmemAccessDesc access = grant(device, flags);
    return cuMemSetAccess((uintptr_t)mapping, GRANULE, &access, 1);
}

static uint64_t *pooled(void)
{
    CUdeviceptr address;
    OK(cuMemAllocAsync(&address, 8, NULL));
    return fake_pointer(address);
}

static void host_cannot_read(void)
{
    int status;
    use(0);
    const volatile uint64_t *word = plain(8);
    EQUAL(read_word((const uint64_t *)word), JUNK);
    if (fork() == 0) {
        signal(SIGSEGV, SIG_DFL);
        prctl(PR_SET_DUMPABLE, 0);
        _exit(*word == JUNK);
    }
    wait(&status);
    EQUAL(WTERMSIG(status), SIGSEGV);
}

static void overrun(void)
{
    use(0);
    uint64_t *words = plain(15);
    OK(put(words, 1));
    FAILS(put(words + 1, 1), ILLEGAL_ADDRESS);
}

static void misaligned(void)
{
    use(0);
    FAILS(run("put_pair", (struct probe){.to = plain(64) + 1}), MISALIGNED_ADDRESS);
}

static void pageable(void)
{
    static uint64_t word;
    use(0);
    OK(cuMemHostRegister(&word, sizeof(word), 0));
    FAILS(cuMemHostRegister(&word, 1, 0), HOST_MEMORY_ALREADY_REGISTERED);
    OK(put(&word, 5));
    EQUAL(word, 5);
    EQUAL(fakeCudaCounter("host_accesses"), 1);
    OK(cuMemHostUnregister(&word));
    FAILS(put(&word, 6), ILLEGAL_ADDRESS);
}

static void freed_under_a_peer(void)
{
    CUcontext owner = use(0);
    uint64_t *word = plain(8);
    use(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    OK(launch(NULL, "await", (struct probe){NULL, word, 1}));
    OK(cuCtxPushCurrent(owner));
    OK(cuMemFree((uintptr_t)word));
    OK(cuCtxPopCurrent(NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

static void peer_plain(void)
{
    CUcontext owner = use(0);
    uint64_t *word = plain(8);
    FAILS(cuCtxEnablePeerAccess(owner, 0), PEER_ACCESS_UNSUPPORTED);
    use(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    FAILS(cuCtxEnablePeerAccess(owner, 0), PEER_ACCESS_ALREADY_ENABLED);
    OK(put(word, 7));
    EQUAL(read_word(word), 7);
    EQUAL(fakeCudaCounter("peer_plain"), 1);
    use(2);
    FAILS(put(word, 8), ILLEGAL_ADDRESS);
}

static void peer_atomic(void)
{
    CUcontext owner = use(0);
    uint64_t *words = plain(24);
    use(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    FAILS(run("meet", (struct probe){.to = words}), ILLEGAL_ADDRESS);
}

static void peer_pool(void)
{
    CUcontext owner = use(0);
    uint64_t *word = pooled();
    CUmemoryPool pool;
    CUmemAccess_flags flags;
    CUmemAccessDesc access = grant(1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAccess(pool, &access, 1));
    OK(cuMemPoolGetAccess(&flags, pool, &access.location));
    EQUAL(flags, access.flags);
    use(1);
    OK(put(word, 1));
    EQUAL(fakeCudaCounter("peer_pool"), 1);
    use(2);
    OK(cuCtxEnablePeerAccess(owner, 0));
    FAILS(put(word, 1), ILLEGAL_ADDRESS);
}

static void mapping_ungranted(void)
{
    CUcontext owner = use(0);
    uint64_t *words = map(create(0));
    OK(allow(words, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    OK(put(words, 1));
    use(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    FAILS(put(words, 1), ILLEGAL_ADDRESS);
}

static void mapping_read_only(void)
{
    use(1);
    uint64_t *words = map(create(0));
    OK(allow(words, 1, CU_MEM_ACCESS_FLAGS_PROT_READ));
    OK(run("get", (struct probe){plain(8), words, 0}));
    FAILS(put(words, 1), ILLEGAL_ADDRESS);
}

static void denied(void)
{
    CUcontext owner = use(0);
    uint64_t *words = map(create(0));
    use(1);
    FAILS(cuCtxEnablePeerAccess(owner, 0), PEER_ACCESS_UNSUPPORTED);
    FAILS(allow(words, 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE), INVALID_DEVICE);
    OK(allow(words, 2, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    OK(allow(words, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
}

/* Stores the number of its one visible GPU in the word of that number. */
[[noreturn]] static void importer(const char *gpu, int number_from)
{
    int descriptor;
    char path[64];
    CUmemGenericAllocationHandle handle;
    setenv("CUDA_VISIBLE_DEVICES", gpu, 1);
    EQUAL(read(number_from, &descriptor, sizeof(descriptor)), sizeof(descriptor));
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", getppid(), descriptor);
    use(0);
    OK(cuMemImportFromShareableHandle(&handle, fake_pointer((uintptr_t)open(path, O_RDWR)),
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    uint64_t *words = map(handle);
    OK(allow(words, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    const uint64_t number = (uint64_t)(gpu[0] - '0');
    OK(put(words + number, number));
    EQUAL(fakeCudaCounter("peer_mapped"), 1);
    EQUAL(fakeCudaCounter("lost_stores"), number == 2);
    _exit(0);
}

static void other_processes(void)
{
    static const char *const gpus[] = {"1", "2"};
    int ends[2];
    OK(pipe(ends));
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            close(ends[1]);
            importer(gpus[i], ends[0]);
        }
    }
    use(0);
    int descriptor;
    const CUmemGenericAllocationHandle handle = create(0);
    OK(cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                    0));
    uint64_t *words = map(handle);
    OK(allow(words, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    OK(launch(NULL, "await", (struct probe){NULL, words + 1, 1}));
    for (int i = 0, status; i < 2; i++) {
        EQUAL(write(ends[1], &descriptor, sizeof(descriptor)), sizeof(descriptor));
        wait(&status);
        OK(status);
    }
    EQUAL(read_word(words + 2), JUNK);
}

static uint64_t attribute(const void *pointer, CUpointer_attribute name)
{
    uint64_t value = 0;
    void *data = &value;
    OK(cuPointerGetAttributes(1, &name, &data, (uintptr_t)pointer));
    return value;
}

static void attributes(void)
{
    CUcontext context = use(2);
    const uint64_t *words = plain(100);
    CUdeviceptr managed;
    OK(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
    EQUAL(attribute(words + 1, CU_POINTER_ATTRIBUTE_CONTEXT), context);
    EQUAL(attribute(words + 1, CU_POINTER_ATTRIBUTE_DEVICE_POINTER), words + 1);
    EQUAL(attribute(words + 1, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), words);
    EQUAL(attribute(words + 1, CU_POINTER_ATTRIBUTE_RANGE_SIZE), 100);
    EQUAL(attribute(words, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL), 2);
    EQUAL(attribute(words, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE), 1);
    EQUAL(attribute(words, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE), 0);
    EQUAL(attribute(pooled(), CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) != 0, true);
    EQUAL(attribute(map(create(0)), CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE), 0);
    EQUAL(attribute(fake_pointer(managed), CU_POINTER_ATTRIBUTE_IS_MANAGED), 1);
    EQUAL(attribute(pinned(1), CU_POINTER_ATTRIBUTE_MEMORY_TYPE), CU_MEMORYTYPE_HOST);
    EQUAL(attribute(&context, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), 0);
}

static void copies(void)
{
    char text[] = "an odd number of bytes";
    char back[sizeof(text)];
    use(0);
    const CUdeviceptr first = (uintptr_t)plain(sizeof(text) + 1) + 1;
    const CUdeviceptr second = (uintptr_t)plain(sizeof(text));
    OK(cuMemcpyHtoDAsync(first, text, sizeof(text), NULL));
    memset(text, 0, sizeof(text));
    OK(cuMemsetD8(first + 3, '*', 3));
    OK(cuMemcpyDtoD(second, first, sizeof(text)));
    OK(cuMemcpyAsync((uintptr_t)back, second, sizeof(text), NULL));
    EQUAL(strcmp(back, "an *** number of bytes"), 0);
    FAILS(cuMemcpyDtoH(back, second + 1, sizeof(text)), INVALID_VALUE);
    FAILS(cuMemsetD8((uintptr_t)back, 0, 1), INVALID_VALUE);
}

static void accounting(void)
{
    CUdeviceptr address;
    use(0);
    uint64_t *const blocks[] = {plain(100), pooled(), pinned(1), map(create(0))};
    EQUAL(fakeCudaCounter("allocations"), 5);
    EQUAL(fakeCudaCounter("device_bytes"), 108 + GRANULE);
    FAILS(cuMemAlloc(&address, GRANULE), OUT_OF_MEMORY);
    OK(cuMemFreeAsync((uintptr_t)blocks[1], NULL));
    OK(cuMemFree((uintptr_t)blocks[0]));
    FAILS(cuMemFree((uintptr_t)blocks[0]), INVALID_VALUE);
    OK(cuMemFreeHost(blocks[2]));
    FAILS(cuMemAddressFree((uintptr_t)blocks[3], GRANULE), INVALID_VALUE);
    OK(cuMemUnmap((uintptr_t)blocks[3], GRANULE));
    OK(cuMemAddressFree((uintptr_t)blocks[3], GRANULE));
    EQUAL(fakeCudaCounter("allocations"), 0);
    EQUAL(fakeCudaCounter("device_bytes"), 0);
    EQUAL(fakeCudaCounter("no such counter"), -1);
}

const struct check memory_checks[] = {
    {"GPU memory starts as junk, and host code cannot read it", host_cannot_read, NULL, NULL},
    {"an overrun of one byte faults", overrun, NULL, "runs past the end"},
    {"a misaligned store faults", misaligned, NULL, "is misaligned"},
    {"host memory faults unless it is registered", pageable, NULL, "in no allocation"},
    {"memory that is freed under a peer faults", freed_under_a_peer, NULL, "in no allocation"},
    {"a peer's allocation needs peer access", peer_plain, NULL, "peer access is not enabled"},
    {"an atomic on a peer's memory faults", peer_atomic, NULL, "is atomic"},
    {"peer access does not cover a pool", peer_pool, NULL, "pool that was not granted"},
    {"peer access does not cover a mapping", mapping_ungranted, NULL, "mapping that was not"},
    {"a store to a read-only mapping faults", mapping_read_only, NULL, "may only read"},
    {"a denied pair gets no grant", denied, "FAKE_CUDA_PEER=denied,0-2=granted", NULL},
    {"processes share a hidden GPU's memory, and a broken link loses stores", other_processes,
     "FAKE_CUDA_PEER=0-2=broken", NULL},
    {"pointers tell what they are", attributes, NULL, NULL},
    {"copies and fills keep their order and bounds", copies, NULL, NULL},
    {"memory is counted, and runs out", accounting, "FAKE_CUDA_MEMORY=4", NULL},
    {NULL, NULL, NULL, NULL},
};
