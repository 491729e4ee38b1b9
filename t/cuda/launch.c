/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding kernels by name, and launching them. The image that a caller loads is not read. */
#include "config.h"

#include "model.h"

/* A CUkernel is one of these with no context. */
struct CUfunc_st {
    const struct fake_kernel *kernel;
    CUcontext context;
};

static struct fake_kernel *kernels;
static struct fake_list functions;

bool fake_kernel_register(struct fake_kernel *kernel)
{
    kernel->next = kernels;
    kernels = kernel;
    return true;
}

static CUfunction function_of(const struct fake_kernel *kernel, CUcontext context)
{
    for (size_t i = 0; i < functions.count; i++) {
        CUfunction function = functions.items[i];
        if (function->kernel == kernel && function->context == context)
            return function;
    }
    CUfunction function = fake_new(sizeof(*function));
    *function = (struct CUfunc_st){kernel, context};
    fake_list_append(&functions, function);
    return function;
}

FAKE_EXACT(cuLibraryLoadData, void **library, const void *image, const void *jit_options,
           void **jit_values, unsigned jit_count, const void *options, void **values,
           unsigned count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(image && (!jit_count || (jit_options && jit_values)) &&
                        (!count || (options && values))));
    *library = &kernels;
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuLibraryGetKernel, CUfunction *handle, const void *library, const char *name)
{
    FAKE_CALL(FAKE_INIT);
    if (library != &kernels)
        return CUDA_ERROR_INVALID_HANDLE;
    for (const struct fake_kernel *kernel = kernels; kernel; kernel = kernel->next) {
        if (strcmp(kernel->name, name) == 0) {
            *handle = function_of(kernel, NULL);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

FAKE_EXACT(cuKernelGetFunction, CUfunction *function, CUfunction handle)
{
    FAKE_CALL(FAKE_CURRENT);
    if (!fake_list_has(&functions, handle) || handle->context)
        return CUDA_ERROR_INVALID_HANDLE;
    *function = function_of(handle->kernel, fake_context_current());
    return CUDA_SUCCESS;
}

static unsigned config_cluster(const CUlaunchConfig *config)
{
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            return config->attrs[i].value.clusterDim.x;
    }
    return 1;
}

static CUresult config_check(const CUlaunchConfig *config)
{
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttributeID id = config->attrs[i].id;
        FAKE_TRY(fake_valid(id == CU_LAUNCH_ATTRIBUTE_IGNORE ||
                            id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
                            id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION ||
                            id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN));
    }
    const unsigned cluster = config_cluster(config);
    if (cluster < 1 || cluster > 8 || config->gridDimX % cluster)
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    return fake_valid(config->gridDimX > 0 && config->gridDimX <= INT32_MAX &&
                      config->gridDimY == 1 && config->gridDimZ == 1 && config->blockDimX > 0 &&
                      config->blockDimX <= FAKE_BLOCK_THREADS && config->blockDimY == 1 &&
                      config->blockDimZ == 1 && config->sharedMemBytes <= FAKE_SHARED_BYTES);
}

/* A cluster needs multiprocessors of one group, and real groups have a few to spare. */
FAKE_API(cuOccupancyMaxActiveClusters, int *clusters, CUfunction function,
         const CUlaunchConfig *config)
{
    enum {
        GROUP = 6
    };
    FAKE_CALL(FAKE_CURRENT);
    if (!fake_list_has(&functions, function))
        return CUDA_ERROR_INVALID_HANDLE;
    FAKE_TRY(config_check(config));
    const int size = (int)config_cluster(config);
    const int processors = fake_settings.multiprocessors;
    *clusters = processors / GROUP * (GROUP / size) + processors % GROUP / size;
    return CUDA_SUCCESS;
}

FAKE_API(cuLaunchKernelEx, const CUlaunchConfig *config, CUfunction function, void **parameters,
         void **extra)
{
    FAKE_CALL(FAKE_CURRENT);
    CUcontext context = fake_context_current();
    CUstream stream = config->hStream;
    FAKE_TRY(fake_stream_use(&stream));
    if (stream->context != context || !fake_list_has(&functions, function) ||
        (function->context && function->context != context))
        return CUDA_ERROR_INVALID_HANDLE;
    FAKE_TRY(config_check(config));
    FAKE_TRY(fake_valid(parameters && parameters[0] && !extra));
    fake_counters[FAKE_LAST_CLUSTER] = config_cluster(config);
    fake_stream_enqueue(stream, (struct fake_work){.kind = FAKE_KERNEL,
                                                   .function = function,
                                                   .kernel = function->kernel,
                                                   .data = parameters[0],
                                                   .size = function->kernel->parameter_size,
                                                   .blocks = config->gridDimX,
                                                   .threads = config->blockDimX,
                                                   .shared = config->sharedMemBytes});
    return CUDA_SUCCESS;
}
