/* SPDX-License-Identifier: BSD-3-Clause */
/* The test driver's self-test. Each case has a process of its own, which ends at a failed check. */
#ifndef FAKE_CHECK_H
#define FAKE_CHECK_H

#include "model.h"
#include "probe.h"

#define GRANULE ((size_t)2 << 20)
#define JUNK 0xa5a5a5a5a5a5a5a5ULL

#define EQUAL(value, expected) \
    check_equal((uint64_t)(value), (uint64_t)(expected), #value, __FILE__, __LINE__)
#define OK(call) EQUAL(call, CUDA_SUCCESS)
#define FAILS(call, error) EQUAL(call, CUDA_ERROR_##error)

struct check {
    const char *name;
    void (*run)(void);
    const char *settings; /* NAME=VALUE words */
    const char *says;     /* part of what the driver must print */
};

/* Each ends with a case that has no name. */
extern const struct check machine_checks[], kernel_checks[], memory_checks[], stream_checks[];

void check_equal(uint64_t value, uint64_t expected, const char *text, const char *file, int line);
/* Starts the driver, and makes a device's primary context current. */
CUcontext use(CUdevice device);
uint64_t *plain(size_t size);
/* Zeroed words of pinned memory. */
uint64_t *pinned(size_t words);
/* Maps and releases a handle to one granule. */
uint64_t *map(CUmemGenericAllocationHandle handle);
CUmemGenericAllocationHandle create(CUdevice device);
CUmemAccessDesc grant(CUdevice device, CUmemAccess_flags flags);
uint64_t read_word(const uint64_t *word);
CUstream stream_new(unsigned flags);
CUevent event_new(void);
CUlaunchConfig shape(unsigned blocks, unsigned threads, unsigned shared);
CUresult launch_as(CUlaunchConfig config, const char *name, struct probe probe);
/* Launches one thread. */
CUresult launch(CUstream stream, const char *name, struct probe probe);
/* Runs one thread to its end. */
CUresult run(const char *name, struct probe probe);

#endif
