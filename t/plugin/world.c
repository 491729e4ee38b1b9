/* SPDX-License-Identifier: BSD-3-Clause */
/* The plugin's settings, devices and objects. */
#include "config.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "strict.h"

enum {
    TOPIC_NET = 1 << 4
};

static _Atomic abi_logger_fn logger;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, strict_object) objects;

void strict_tally(const char *format, ...)
{
    const char *path = getenv("STRICT_TALLY");
    const int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    va_list arguments;
    if (file < 0)
        return;
    va_start(arguments, format);
    vdprintf(file, format, arguments);
    va_end(arguments);
    close(file);
}

void strict_breach(const char *what)
{
    strict_tally("breach: %s\n", what);
    fprintf(stderr, "breach of the plugin contract: %s\n", what);
    abort();
}

long strict_setting(const char *name, long otherwise)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 0) : otherwise;
}

int strict_sabotage(const char *call)
{
    static atomic_long calls;
    const char *chosen = getenv("STRICT_FAIL");
    if (!chosen || strcmp(chosen, call) != 0 || calls++ < strict_setting("STRICT_AFTER", 0))
        return 0;
    logger(ABI_LEVEL_WARN, ~0UL, __FILE__, __LINE__, "%s is out of order\n", call);
    return STRICT_SYSTEM_ERROR;
}

size_t strict_limit(bool collective)
{
    const size_t usual = collective ? 200000 : 300000;
    return strict_version < 9 ? 8 << 20 : (size_t)strict_setting("STRICT_LIMIT", (long)usual);
}

int strict_init(bool collective, void **context, abi_logger_fn given)
{
    static _Atomic abi_logger_fn starters[2];
    STRICT_REQUIRE(given, "init has no logger");
    /* Each copy of the library in a process starts it once, and has a logger of its own. */
    STRICT_REQUIRE(atomic_exchange(&starters[collective], given) != given || context,
                   "an old version is started twice");
    logger = given;
    logger(ABI_LEVEL_INFO, TOPIC_NET, __func__, __LINE__, "NET/Strict is at version %d",
           strict_version);
    logger(ABI_LEVEL_WARN, ~0UL, __FILE__, __LINE__, "a harmless grumble");
    const int result = strict_sabotage(collective ? "collInit" : "init");
    if (result || !context)
        return result;
    struct strict_context *made = calloc(1, sizeof(*made));
    made->kind = STRICT_CONTEXT;
    *context = made;
    return 0;
}

int strict_finalize(void *context)
{
    struct strict_context *self = context;
    STRICT_REQUIRE(self && self->kind == STRICT_CONTEXT, "finalize has no context");
    STRICT_REQUIRE(self->objects == 0, "finalize leaves something open");
    self->kind = 0;
    free(self);
    return 0;
}

static int world_devices(void)
{
    return (int)strict_setting("STRICT_DEVICES", 1);
}

int strict_count(int *count)
{
    STRICT_REQUIRE(logger, "devices comes before init");
    *count = world_devices();
    return 0;
}

static bool world_lists(const char *name, int device)
{
    for (char *at = getenv(name); at && *at; at += *at == ',') {
        if (strtol(at, &at, 10) == device)
            return true;
    }
    return false;
}

/* It writes a whole struct of its version, and no more. */
int strict_describe(int device, union abi_properties *properties)
{
    STRICT_REQUIRE(device >= 0 && device < world_devices(), "getProperties of no device");
    const struct abi_identity identity = {"strict", NULL, (uint64_t)device};
    const int memory = (int)strict_setting("STRICT_MEMORY", ABI_HOST);
    const struct abi_abilities abilities = {.speed = world_lists("STRICT_FAST", device) ? 400000
                                                                                        : 100000,
                                            .most_connections = 1 << 16,
                                            .most_receives = 1,
                                            .offload = world_lists("STRICT_OFFLOAD", device)};
    const struct abi_limits limits = {strict_limit(false), strict_limit(true)};
    if (strict_version < 9)
        properties->v8 = (typeof(properties->v8)){identity, memory, 0, abilities};
    else if (strict_version < 12)
        properties->v9 =
            (typeof(properties->v9)){identity, memory, 0, 0, abilities, {1, device}, limits, 1};
    else
        properties->v12 = (typeof(properties->v12)){identity,    memory, 0, 0,  abilities,
                                                    {1, device}, limits, 1, -1, -1};
    return 0;
}

void *strict_create(size_t size, enum strict_kind kind, struct strict_context *context, int device)
{
    static atomic_uint made;
    STRICT_REQUIRE(device >= 0 && device < world_devices(), "there is no such device");
    STRICT_REQUIRE(!world_lists("STRICT_OFFLOAD", device), "the device needs NCCL's kernels");
    STRICT_REQUIRE(strict_version < 11 || (context && context->kind == STRICT_CONTEXT),
                   "the context is not from init");
    struct strict_object *object = calloc(1, size);
    object->kind = kind;
    object->context = context;
    object->device = device;
    object->maker = gettid();
    object->seed = (unsigned)strict_setting("TUTTI_TEST_SEED", 1) * 7919 + made++;
    if (context)
        context->objects++;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&objects, object, link);
    pthread_mutex_unlock(&lock);
    return object;
}

/* As in Amazon's plugin, closing with a request in flight ends all that the same thread has made.
 */
void strict_destroy(struct strict_object *object, enum strict_kind kind)
{
    STRICT_REQUIRE(object && object->kind == kind, "a close has something else");
    STRICT_REQUIRE(!object->busy, "a close comes during another call");
    pthread_mutex_lock(&lock);
    STRICT_REQUIRE(LIST_EMPTY(&object->keys), "a close leaves memory registered");
    LIST_REMOVE(object, link);
    for (struct strict_object *other = LIST_FIRST(&objects); other && object->flying;
         other = LIST_NEXT(other, link)) {
        if (other->maker == object->maker && other->kind != STRICT_GROUP && kind != STRICT_GROUP)
            other->doomed = true;
    }
    pthread_mutex_unlock(&lock);
    strict_release(object);
    if (object->context)
        object->context->objects--;
    object->kind = 0;
    free(object);
}

static void world_overwrite(struct strict_object *sender, const struct strict_buffer *to)
{
    for (struct strict_request *send = sender->requests; send < sender->requests + STRICT_REQUESTS;
         send++) {
        if (!send->owner || send->from.address >= to->address + to->bytes ||
            to->address >= send->from.address + send->from.bytes)
            continue;
        STRICT_REQUIRE(send->over, "a receive overlaps a send that is under way");
        send->answered = true;
    }
}

void strict_overwrite(const struct strict_object *receiver, const struct strict_buffer *to)
{
    pthread_mutex_lock(&lock);
    for (struct strict_object *other = LIST_FIRST(&objects); other;
         other = LIST_NEXT(other, link)) {
        if (other->maker == receiver->maker && other->kind == STRICT_SENDER && other->flying)
            world_overwrite(other, to);
    }
    pthread_mutex_unlock(&lock);
}

bool strict_chance(struct strict_object *object, int times)
{
    return rand_r(&object->seed) % times == 0;
}

void strict_seal(char *handle, size_t used)
{
    for (size_t i = used; i < ABI_HANDLE_BYTES; i++)
        handle[i] = (char)(i * 37);
}

void strict_check_seal(const char *handle, size_t used)
{
    for (size_t i = used; i < ABI_HANDLE_BYTES; i++)
        STRICT_REQUIRE(handle[i] == (char)(i * 37), "a handle has not come whole");
}
