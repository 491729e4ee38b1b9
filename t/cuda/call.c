/* SPDX-License-Identifier: BSD-3-Clause */
/* Start-up, the checks that every call shares, error names, counters and small helpers. */
#include "config.h"

#include "model.h"

#include <signal.h>
#include <stdio.h>

#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}

pthread_mutex_t fake_mutex = PTHREAD_MUTEX_INITIALIZER;
atomic_llong fake_counters[FAKE_COUNTERS];

static bool started, forked;

static const struct error {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "an argument is wrong"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "the driver has not been started in this process"),
    ERROR(STUB_LIBRARY, "the driver is a stub"),
    ERROR(DEVICE_UNAVAILABLE, "the GPU is busy"),
    ERROR(NO_DEVICE, "there is no GPU"),
    ERROR(INVALID_DEVICE, "the device is wrong"),
    ERROR(INVALID_IMAGE, "the kernel image is wrong"),
    ERROR(INVALID_CONTEXT, "there is no usable context"),
    ERROR(NO_BINARY_FOR_GPU, "the image has no code for this GPU"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "these GPUs cannot reach each other"),
    ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is too new"),
    ERROR(OPERATING_SYSTEM, "a system call failed"),
    ERROR(INVALID_HANDLE, "the handle is wrong"),
    ERROR(ILLEGAL_STATE, "the object is in the wrong state"),
    ERROR(NOT_FOUND, "there is no such name"),
    ERROR(NOT_READY, "the work is not complete"),
    ERROR(ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch needs too much"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is on already"),
    ERROR(CONTEXT_IS_DESTROYED, "the context is gone"),
    ERROR(TOO_MANY_PEERS, "the GPU has too many peers"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the memory is registered already"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR(MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    ERROR(LAUNCH_FAILED, "a kernel failed"),
    ERROR(NOT_PERMITTED, "that is not permitted"),
    ERROR(NOT_SUPPORTED, "that is not supported"),
    ERROR(SYSTEM_NOT_READY, "the system is not ready"),
    ERROR(SYSTEM_DRIVER_MISMATCH, "the driver does not match its kernel module"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "a capture forbids the call"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "two captures would merge"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "a forked stream was not joined"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture would depend on work outside it"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was last recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR(UNKNOWN, "an unknown error"),
};

int fake_lock(void)
{
    return pthread_mutex_lock(&fake_mutex);
}

void fake_unlock(const int *)
{
    pthread_mutex_unlock(&fake_mutex);
}

static const char *call_name(const char *function)
{
    return function + strlen("exact_");
}

static CUresult inject(const char *function)
{
    const int code = fake_settings_failure(call_name(function));
    fake_counters[FAKE_INJECTED] += code != 0;
    return (CUresult)code;
}

CUresult fake_enter(const char *function, unsigned needs)
{
    if (!started || forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    FAKE_TRY(inject(function));
    if (needs & FAKE_CURRENT)
        FAKE_TRY(fake_context_check(fake_context_current()));
    return needs & FAKE_UNSAFE ? fake_capture_check_unsafe(call_name(function)) : CUDA_SUCCESS;
}

static void enter_child(void)
{
    forked = true;
    /* The thread that held it, if any, is not in this process. */
    pthread_mutex_init(&fake_mutex, NULL);
}

FAKE_API(cuInit, unsigned flags)
{
    FAKE_LOCKED;
    FAKE_TRY(inject(__func__));
    FAKE_TRY(fake_valid(flags == 0));
    if (fake_settings.devices == 0)
        return CUDA_ERROR_NO_DEVICE;
    if (!started)
        pthread_atfork(NULL, NULL, enter_child);
    started = true;
    return forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

FAKE_API(cuDriverGetVersion, int *version)
{
    FAKE_TRY(inject(__func__));
    *version = fake_settings.version;
    return CUDA_SUCCESS;
}

static struct error error_find(CUresult code)
{
    for (size_t i = 0; i < sizeof(errors) / sizeof(errors[0]); i++)
        if (errors[i].code == code)
            return errors[i];
    return (struct error){code, NULL, NULL};
}

FAKE_API(cuGetErrorName, CUresult error, const char **name)
{
    *name = error_find(error).name;
    return fake_valid(*name != NULL);
}

FAKE_API(cuGetErrorString, CUresult error, const char **text)
{
    *text = error_find(error).text;
    return fake_valid(*text != NULL);
}

long long fakeCudaCounter(const char *name)
{
    static const char *const names[FAKE_COUNTERS] = {
        [FAKE_LAUNCHES] = "launches",
        [FAKE_LAST_CLUSTER] = "last_cluster",
        [FAKE_PEER_PLAIN] = "peer_plain",
        [FAKE_PEER_POOL] = "peer_pool",
        [FAKE_PEER_MAPPED] = "peer_mapped",
        [FAKE_HOST_ACCESSES] = "host_accesses",
        [FAKE_LOST_STORES] = "lost_stores",
        [FAKE_FAULTS] = "faults",
        [FAKE_INJECTED] = "injected",
        [FAKE_ALLOCATIONS] = "allocations",
        [FAKE_DEVICE_BYTES] = "device_bytes",
        [FAKE_STREAMS] = "streams",
        [FAKE_EVENTS] = "events",
        [FAKE_CONTEXT_USES] = "contexts",
        [FAKE_LOCAL_ACCESSES] = "local_accesses",
        [FAKE_PEER_STORES] = "peer_stores",
        [FAKE_OTHER_STORES] = "other_stores",
    };
    for (int i = 0; i < FAKE_COUNTERS; i++)
        if (strcmp(name, names[i]) == 0)
            return fake_counters[i];
    return -1;
}

unsigned fake_thread_id(void)
{
    static atomic_uint last;
    static thread_local unsigned id;
    if (!id)
        id = ++last;
    return id;
}

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "fake cuda: the host is out of %s\n", what);
    abort();
}

void fake_thread_start(void *(*run)(void *), void *argument)
{
    /* The program's signals are not for the driver's threads, but their own crashes are. */
    sigset_t blocked;
    sigset_t saved;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    pthread_t thread;
    require(pthread_create(&thread, NULL, run, argument) == 0, "threads");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

void *fake_new(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    require(memory != NULL, "memory");
    return memory;
}

void *fake_clone(const void *bytes, size_t size)
{
    return memcpy(fake_new(size), bytes, size);
}

void fake_list_insert(struct fake_list *list, size_t index, void *item)
{
    /* The room doubles whenever the count reaches a power of two. */
    if ((list->count & (list->count - 1)) == 0) {
        void **items = realloc(list->items, (2 * list->count + 1) * sizeof(item));
        require(items != NULL, "memory");
        list->items = items;
    }
    memmove(list->items + index + 1, list->items + index, (list->count - index) * sizeof(item));
    list->items[index] = item;
    list->count++;
}

void fake_list_append(struct fake_list *list, void *item)
{
    fake_list_insert(list, list->count, item);
}

static size_t list_index(const struct fake_list *list, const void *item)
{
    size_t index = 0;
    while (index < list->count && list->items[index] != item)
        index++;
    return index;
}

bool fake_list_has(const struct fake_list *list, const void *item)
{
    return list_index(list, item) < list->count;
}

void fake_list_merge(struct fake_list *list, const struct fake_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!fake_list_has(list, more->items[i]))
            fake_list_append(list, more->items[i]);
}

bool fake_list_remove(struct fake_list *list, const void *item)
{
    const size_t index = list_index(list, item);
    if (index == list->count)
        return false;
    list->count--;
    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof(item));
    return true;
}

void fake_list_clear(struct fake_list *list)
{
    free(list->items);
    *list = (struct fake_list){NULL, 0};
}
