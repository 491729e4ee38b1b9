/* SPDX-License-Identifier: BSD-3-Clause */
/* The CUDA driver API, loaded at run time so that the library loads where there is no driver. */
#ifndef TUTTI_CUDA_DRIVER_H
#define TUTTI_CUDA_DRIVER_H

#include <cuda.h>
#include <stddef.h>

/* Stream ids and context-free libraries arrived in 12.0, and kernels need their own major. */
#define TUTTI_OLDEST_DRIVER (CUDA_VERSION < 13000 ? 12000 : CUDA_VERSION / 1000 * 1000)

/* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which older toolkits do not name and older drivers refuse. */
#define TUTTI_ATTRIBUTE_MPS ((CUdevice_attribute)133)

/* cuda.h renames each of these to the symbol that matches its prototype. */
/* clang-format off */
#define TUTTI_DRIVER_CALLS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGet) \
    X(cuDeviceGetCount) X(cuDeviceGetAttribute) X(cuDeviceGetUuid_v2) X(cuDeviceGetPCIBusId) \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxGetCurrent) X(cuCtxGetDevice) \
    X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxEnablePeerAccess) X(cuDeviceCanAccessPeer) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemAllocAsync) X(cuMemFreeAsync) X(cuMemHostAlloc) \
    X(cuMemFreeHost) X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemHostGetDevicePointer) \
    X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve) \
    X(cuMemAddressFree) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemGetAccess) \
    X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle) X(cuMemGetAddressRange) \
    X(cuMemPoolGetAccess) X(cuPointerGetAttributes) X(cuMemcpyAsync) X(cuMemsetD8Async) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) X(cuStreamSynchronize) \
    X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) \
    X(cuThreadExchangeStreamCaptureMode) X(cuGraphAddEventRecordNode) X(cuLaunchKernelEx) \
    X(cuGraphAddHostNode) X(cuOccupancyMaxActiveClusters) X(cuMemRetainAllocationHandle) X(cuIpcGetMemHandle) \
    X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle) \
    X(cuPointerSetAttribute) X(cuMemGetHandleForAddressRange)
/* clang-format on */

/*
 * Toolkits disagree on these prototypes, or lack them, so each is bound to one exact symbol:
 * member, symbol, parameters.
 */
#define TUTTI_DRIVER_PINNED_CALLS(X)                                                       \
    X(stream_id, cuStreamGetId, (CUstream, unsigned long long *))                          \
    X(stream_await, cuStreamWaitValue32_v2, (CUstream, CUdeviceptr, cuuint32_t, unsigned)) \
    X(capture_info, cuStreamGetCaptureInfo_v2,                                             \
      (CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *, const CUgraphNode **,   \
       size_t *))                                                                          \
    X(capture_depend, cuStreamUpdateCaptureDependencies,                                   \
      (CUstream, CUgraphNode *, size_t, unsigned))                                         \
    X(graph_link, cuGraphAddDependencies,                                                  \
      (CUgraph, const CUgraphNode *, const CUgraphNode *, size_t))                         \
    X(graph_unlink, cuGraphRemoveDependencies,                                             \
      (CUgraph, const CUgraphNode *, const CUgraphNode *, size_t))                         \
    X(library_load, cuLibraryLoadData,                                                     \
      (void **, const void *, void *, void **, unsigned, void *, void **, unsigned))       \
    X(library_kernel, cuLibraryGetKernel, (void **, void *, const char *))                 \
    X(kernel_function, cuKernelGetFunction, (CUfunction *, void *))

#define TUTTI_DRIVER_MEMBER(name) typeof(name) *(name);
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the last argument is a parameter list */
#define TUTTI_DRIVER_PINNED_MEMBER(member, symbol, parameters) CUresult(*(member)) parameters;
#define TUTTI_DRIVER_QUOTE(name) #name
#define TUTTI_DRIVER_SYMBOL(name) TUTTI_DRIVER_QUOTE(name),

struct tutti_driver {
    TUTTI_DRIVER_CALLS(TUTTI_DRIVER_MEMBER)
    TUTTI_DRIVER_PINNED_CALLS(TUTTI_DRIVER_PINNED_MEMBER)
};

/* Valid once tutti_driver_load() has returned TUTTI_DRIVER_READY. */
extern struct tutti_driver cu;

enum tutti_driver_state {
    TUTTI_DRIVER_READY,
    TUTTI_DRIVER_ABSENT, /* no driver, or no GPU */
    TUTTI_DRIVER_BROKEN, /* present, but too old or failing */
};

/* Loads and initialises the driver, once. Unless it is ready, *why gives the cause. */
enum tutti_driver_state tutti_driver_load(const char **why);

/*
 * Binds more calls of a loaded driver. table is a struct of TUTTI_DRIVER_MEMBERs, and symbols its
 * TUTTI_DRIVER_SYMBOLs, then NULL. Returns the first symbol that is missing, or NULL.
 */
const char *tutti_driver_bind(void *table, const char *const *symbols);

#endif
