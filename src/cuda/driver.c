/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define PINNED_SYMBOL(member, symbol, parameters) #symbol,

struct tutti_driver cu;

static void *library;
static enum tutti_driver_state state;
static char cause[512];

const char *tutti_driver_bind(void *table, const char *const *symbols)
{
    const char *missing = NULL;
    for (size_t i = 0; symbols[i]; i++) {
        void *address = dlsym(library, symbols[i]);
        memcpy((char *)table + i * sizeof(address), &address, sizeof(address));
        if (!address && !missing)
            missing = symbols[i];
    }
    return missing;
}

static enum tutti_driver_state driver_open(void)
{
    library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library)
        return TUTTI_DRIVER_READY;
    snprintf(cause, sizeof(cause), "the NVIDIA driver does not load: %s", dlerror());
    /* The loader names the file at fault, with its folder if it found one. */
    return strstr(cause, "load: libcuda.so.1: cannot open") ? TUTTI_DRIVER_ABSENT
                                                            : TUTTI_DRIVER_BROKEN;
}

static enum tutti_driver_state driver_start(void)
{
    static const char *const symbols[] = {TUTTI_DRIVER_CALLS(TUTTI_DRIVER_SYMBOL)
                                              TUTTI_DRIVER_PINNED_CALLS(PINNED_SYMBOL) NULL};
    const char *missing = tutti_driver_bind(&cu, symbols);
    const CUresult started = cu.cuInit ? cu.cuInit(0) : CUDA_ERROR_NOT_FOUND;
    if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) {
        snprintf(cause, sizeof(cause), "the NVIDIA driver shows no GPU");
        return TUTTI_DRIVER_ABSENT;
    }
    int version = 0;
    if (cu.cuDriverGetVersion && cu.cuDriverGetVersion(&version) == CUDA_SUCCESS &&
        version < TUTTI_OLDEST_DRIVER) {
        snprintf(cause, sizeof(cause),
                 "the NVIDIA driver supports CUDA %d.%d, but this build needs %d.0 or later; "
                 "upgrade the driver%s",
                 version / 1000, version % 1000 / 10, TUTTI_OLDEST_DRIVER / 1000,
                 version >= 12000 ? ", or use a build for the driver's CUDA version" : "");
        return TUTTI_DRIVER_BROKEN;
    }
    if (missing) {
        snprintf(cause, sizeof(cause), "the NVIDIA driver lacks %s", missing);
        return TUTTI_DRIVER_BROKEN;
    }
    if (started != CUDA_SUCCESS) {
        const char *name = "an unknown error";
        const char *text = "";
        if (cu.cuGetErrorString(started, &text) == CUDA_SUCCESS)
            cu.cuGetErrorName(started, &name);
        snprintf(cause, sizeof(cause), "the NVIDIA driver does not start: cuInit gave %s (%s)",
                 name, text ? text : "no description");
        return TUTTI_DRIVER_BROKEN;
    }
    return TUTTI_DRIVER_READY;
}

static void driver_load_once(void)
{
    state = driver_open();
    if (state == TUTTI_DRIVER_READY)
        state = driver_start();
}

enum tutti_driver_state tutti_driver_load(const char **why)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, driver_load_once);
    *why = cause;
    return state;
}
