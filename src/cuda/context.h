/* SPDX-License-Identifier: BSD-3-Clause */
/* Calling the driver on behalf of a rank: its context, its errors and its kernels. */
#ifndef TUTTI_CUDA_CONTEXT_H
#define TUTTI_CUDA_CONTEXT_H

#include "cuda/driver.h"
#include "cuda/gpu.h"
#include "cuda/kernel/abi.h"

/* Describes a failed driver call. */
int tutti_cuda_fail(CUresult result, const char *call);

TUTTI_INLINE int tutti_cuda_status(CUresult result, const char *call)
{
    return result == CUDA_SUCCESS ? TUTTI_OK : tutti_cuda_fail(result, call);
}

/* Calls the driver, and is a status. */
#define TUTTI_CUDA(call, ...) tutti_cuda_status(cu.call(__VA_ARGS__), #call)

/* What to undo on leaving a rank's context. */
struct tutti_scope {
    bool pushed;
    bool relaxed;
    CUstreamCaptureMode mode;
};

/* The scope must be left after a failure too. */
int tutti_scope_enter(struct tutti_scope *scope, CUcontext context);

/* Lets the thread allocate and synchronise without spoiling a graph capture that is under way. */
void tutti_scope_relax(struct tutti_scope *scope);

void tutti_scope_leave(struct tutti_scope *scope);

enum tutti_kernel {
    TUTTI_KERNEL_SCALE,
    TUTTI_KERNEL_GATE,
    TUTTI_KERNEL_PROBE,
    TUTTI_KERNEL_MUSTER,
    TUTTI_KERNEL_BATCH, /* from here on, each width of island has its own */
    TUTTI_KERNEL_SINGLE,
    TUTTI_KERNEL_LONG, /* spans have none from here on */
    TUTTI_KERNEL_PLAIN,
    TUTTI_KERNEL_MESSAGES,
    TUTTI_KERNEL_BRIEF, /* the first, by knack and then course */
    TUTTI_KERNELS = TUTTI_KERNEL_BRIEF + TUTTI_BRIEF_KERNELS,
};

/* Loads a rank's kernels into the current context now: a lazy load waits for kernels that spin. */
int tutti_kernels_load(int ranks, bool spans, CUfunction kernels[TUTTI_KERNELS]);

/* Launches a kernel of one block, or a plain grid. */
int tutti_kernel_launch(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream,
                        void *parameter);

/* A device attribute, or 0 if the driver does not know it. */
int tutti_device_attribute(int device, CUdevice_attribute attribute);

TUTTI_INLINE CUdeviceptr tutti_device_pointer(const void *address)
{
    return (CUdeviceptr)(uintptr_t)address;
}

TUTTI_INLINE void *tutti_device_address(CUdeviceptr pointer)
{
    return (void *)(uintptr_t)pointer;
}

#endif
