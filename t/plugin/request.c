/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered memory, and the life of a request on a connection or a group. */
#include "config.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../cuda/rdma.h"
#include "strict.h"

enum {
    POISON = 0xdb,
    DIGEST_STRIDE = 509,
};

/* Of the keys, which any thread may add to. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *gpu_find(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return driver ? dlsym(driver, name) : NULL;
}

static bool gpu_move(enum fake_dma action, const char *address, size_t bytes, char *host)
{
    static _Atomic(typeof(fakeCudaDma) *) dma;
    if (!dma)
        dma = (typeof(fakeCudaDma) *)gpu_find("fakeCudaDma");
    return dma && dma(action, (uintptr_t)address, bytes, host);
}

static bool gpu_owns(const void *address)
{
    enum {
        MEMORY_TYPE = 2, /* the attribute */
        DEVICE = 2,
    };
    int (*get)(unsigned, int *, void **, uintptr_t) =
        (int (*)(unsigned, int *, void **, uintptr_t))gpu_find("cuPointerGetAttributes");
    unsigned type = 0;
    return get && get(1, &(int){MEMORY_TYPE}, &(void *){&type}, (uintptr_t)address) == 0 &&
           type == DEVICE;
}

static void gpu_require_context(void)
{
    int (*get)(void **) = (int (*)(void **))gpu_find("cuCtxGetCurrent");
    void *context = NULL;
    STRICT_REQUIRE(get && get(&context) == 0 && context, "the thread has no CUDA context");
}

int strict_enrol(void *object, void *base, size_t bytes, int kind, void **key)
{
    struct strict_object *self = object;
    STRICT_REQUIRE(self && self->kind >= STRICT_SENDER && self->kind <= STRICT_GROUP,
                   "regMr has no connection");
    STRICT_REQUIRE((kind == ABI_HOST || kind == ABI_CUDA) &&
                       (kind & strict_setting("STRICT_MEMORY", ABI_HOST)),
                   "regMr has a kind of memory that was not offered");
    const bool reachable = gpu_move(FAKE_DMA_CHECK, base, bytes, NULL);
    STRICT_REQUIRE(kind == ABI_CUDA ? reachable || gpu_owns(base) : !reachable,
                   "regMr has the wrong kind of memory");
    if (kind == ABI_CUDA)
        gpu_require_context();
    /* A NIC refuses some of a GPU's memory, such as a pool's. */
    if (kind == ABI_CUDA && !reachable)
        return STRICT_SYSTEM_ERROR;
    const int result = strict_sabotage(kind == ABI_CUDA ? "regMrCuda" : "regMr");
    if (result)
        return result;
    struct strict_key *made = malloc(sizeof(*made));
    *made = (struct strict_key){.base = base, .bytes = bytes, .on_gpu = kind == ABI_CUDA};
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&self->keys, made, link);
    pthread_mutex_unlock(&lock);
    *key = made;
    return 0;
}

int strict_enrol_dmabuf(void *object, void *base, size_t bytes, int kind, uint64_t offset,
                        int descriptor, void **key)
{
    struct fake_dmabuf range;
    STRICT_REQUIRE(strict_setting("STRICT_MEMORY", ABI_HOST) & ABI_DMABUF,
                   "dmabufs were not offered");
    STRICT_REQUIRE(pread(descriptor, &range, sizeof(range), 0) == sizeof(range) &&
                       range.start + offset == (uintptr_t)base && offset + bytes <= range.size,
                   "a dmabuf does not cover its memory");
    strict_tally("dmabuf\n");
    const int result = strict_sabotage("regMrDmaBuf");
    return result ? result : strict_enrol(object, base, bytes, kind, key);
}

/* Needs the lock. */
static struct strict_key *key_find(struct strict_object *object, const void *wanted)
{
    struct strict_key *key = LIST_FIRST(&object->keys);
    while (key && key != wanted)
        key = LIST_NEXT(key, link);
    STRICT_REQUIRE(key, "a key is not of this connection");
    return key;
}

int strict_dismiss(void *object, void *key)
{
    struct strict_object *self = object;
    pthread_mutex_lock(&lock);
    struct strict_key *found = key_find(self, key);
    LIST_REMOVE(found, link);
    if (found->users)
        self->doomed = true;
    pthread_mutex_unlock(&lock);
    free(found);
    return 0;
}

void strict_enter(struct strict_object *object, enum strict_kind kind)
{
    STRICT_REQUIRE(object && object->kind == kind, "a call has the wrong kind of connection");
    STRICT_REQUIRE(!atomic_exchange(&object->busy, true), "two threads use one connection");
    STRICT_REQUIRE(!object->doomed, "a connection is used after its memory or endpoint has gone");
}

int strict_leave(struct strict_object *object, int result)
{
    object->busy = false;
    return result;
}

static void buffer_take(struct strict_object *object, struct strict_buffer *buffer)
{
    if (!buffer->address)
        return;
    pthread_mutex_lock(&lock);
    struct strict_key *key = key_find(object, buffer->key);
    STRICT_REQUIRE(buffer->address >= key->base &&
                       buffer->address + buffer->bytes <= key->base + key->bytes,
                   "a buffer is outside its registration");
    key->users++;
    pthread_mutex_unlock(&lock);
    STRICT_REQUIRE(buffer->bytes <= strict_limit(object->kind == STRICT_GROUP),
                   "a request is over the size limit");
    buffer->host = key->on_gpu ? malloc(buffer->bytes) : buffer->address;
}

static void buffer_free_stage(struct strict_buffer *buffer)
{
    if (buffer->host != buffer->address)
        free(buffer->host);
    buffer->host = buffer->address;
}

static void buffer_give_back(struct strict_buffer *buffer)
{
    pthread_mutex_lock(&lock);
    if (buffer->address)
        buffer->key->users--;
    pthread_mutex_unlock(&lock);
    buffer_free_stage(buffer);
}

/* Of a sample of what a source holds now. */
static uint64_t buffer_digest(const struct strict_buffer *buffer)
{
    uint64_t digest = 0;
    if (buffer->host != buffer->address)
        STRICT_REQUIRE(gpu_move(FAKE_DMA_READ, buffer->address, buffer->bytes, buffer->host),
                       "GPU memory has gone");
    for (size_t at = 0; at < buffer->bytes; at += DIGEST_STRIDE)
        digest = digest * 1099511628211 + (unsigned char)buffer->host[at];
    return digest;
}

static struct strict_request *request_create(struct strict_object *object)
{
    struct strict_request *request = object->requests;
    STRICT_REQUIRE(object->flying++ < (strict_version < 9 ? 8 : STRICT_REQUESTS),
                   "too many requests are in flight");
    while (request->owner)
        request++;
    *request = (struct strict_request){.owner = object};
    request->delay = strict_chance(object, 32) ? 12 : strict_chance(object, 2);
    return request;
}

/* A destination is the plugin's from now on, so whoever reads it too soon finds poison. */
struct strict_request *strict_post(struct strict_object *object, struct strict_buffer from,
                                   struct strict_buffer to)
{
    struct strict_request *request = request_create(object);
    buffer_take(object, &from);
    buffer_take(object, &to);
    if (to.address) {
        strict_overwrite(object, &to);
        memset(to.host, POISON, to.bytes < 256 ? to.bytes : 256);
    }
    request->number = object->posted++;
    request->from = from;
    request->to = to;
    request->digest = buffer_digest(&from);
    return request;
}

struct strict_request *strict_oldest(struct strict_object *object)
{
    for (struct strict_request *request = object->requests; object->finished < object->posted;
         request++) {
        if (request->owner && !request->over && request->number == object->finished)
            return request;
    }
    return NULL;
}

void strict_finish(struct strict_request *request)
{
    request->over = true;
    request->owner->finished++;
}

int strict_flush(void *object, void *data, int bytes, void *key, void **request)
{
    struct strict_object *self = object;
    struct strict_buffer buffer = {data, (size_t)bytes, key, NULL};
    strict_enter(self, self->kind == STRICT_GROUP ? STRICT_GROUP : STRICT_RECEIVER);
    buffer_take(self, &buffer);
    STRICT_REQUIRE(buffer.key->on_gpu, "iflush is for GPU memory");
    gpu_require_context();
    struct strict_request *made = *request = request_create(self);
    made->to = buffer;
    made->flushes = made->over = true;
    return strict_leave(self, 0);
}

static void request_show(const struct strict_request *flush)
{
    for (struct strict_write *write = LIST_FIRST(&flush->owner->writes), *next; write;
         write = next) {
        next = LIST_NEXT(write, link);
        if (write->address < flush->to.address ||
            write->address + write->bytes > flush->to.address + flush->to.bytes)
            continue;
        STRICT_REQUIRE(gpu_move(FAKE_DMA_WRITE, write->address, write->bytes, write->staged),
                       "GPU memory has gone");
        LIST_REMOVE(write, link);
        free(write->staged);
        free(write);
    }
}

static void request_retire(struct strict_request *request)
{
    struct strict_buffer *to = &request->to;
    STRICT_REQUIRE(request->answered || buffer_digest(&request->from) == request->digest,
                   "a source has changed while it was being sent");
    if (request->flushes) {
        request_show(request);
    } else if (to->host != to->address) {
        struct strict_write *write = malloc(sizeof(*write));
        *write = (struct strict_write){.address = to->address, request->moved, to->host};
        LIST_INSERT_HEAD(&request->owner->writes, write, link);
        to->host = to->address;
    }
    buffer_give_back(&request->from);
    buffer_give_back(to);
    request->owner->flying--;
    request->owner = NULL;
}

/* Bytes move only here. What has arrived whole counts, whatever has become of later requests. */
int strict_test(void *request, int *done, int *bytes)
{
    struct strict_request *self = request;
    STRICT_REQUIRE(self && self->owner, "a request is tested after it was done");
    struct strict_object *owner = self->owner;
    strict_enter(owner, owner->kind);
    const int result = self->over ? 0 : owner->advance(owner);
    *done = self->over && self->delay-- == 0;
    if (*done && bytes)
        *bytes = (int)(strict_version == 11 && self->to.bytes ? self->to.bytes : self->moved);
    if (*done)
        request_retire(self);
    return strict_leave(owner, self->over ? 0 : result);
}

void strict_release(struct strict_object *object)
{
    for (size_t i = 0; i < STRICT_REQUESTS; i++) {
        buffer_free_stage(&object->requests[i].from);
        buffer_free_stage(&object->requests[i].to);
    }
    for (struct strict_write *write = LIST_FIRST(&object->writes), *next; write; write = next) {
        next = LIST_NEXT(write, link);
        free(write->staged);
        free(write);
    }
}
