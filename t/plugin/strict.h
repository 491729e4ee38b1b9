/* SPDX-License-Identifier: BSD-3-Clause */
/* A network and CollNet plugin that ends its process at any breach of the contract. See README.md.
 */
#ifndef STRICT_H
#define STRICT_H

#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "plugin/abi.h"

/* ncclResult_t's */
enum {
    STRICT_SYSTEM_ERROR = 2,
    STRICT_REMOTE_ERROR = 6,
};

enum strict_kind {
    STRICT_CONTEXT = 0x57c10,
    STRICT_LISTENER,
    STRICT_SENDER,
    STRICT_RECEIVER,
    STRICT_GROUP,
};

struct strict_context {
    enum strict_kind kind;
    atomic_int objects;
};

struct strict_key {
    char *base;
    size_t bytes;
    bool on_gpu;
    int users;
    LIST_ENTRY(strict_key) link;
};

/* Bytes that have arrived, and that the GPU does not see before a flush. */
struct strict_write {
    char *address;
    size_t bytes;
    char *staged;
    LIST_ENTRY(strict_write) link;
};

enum {
    STRICT_REQUESTS = 32
};

/* Memory that a request uses. */
struct strict_buffer {
    char *address;
    size_t bytes;
    struct strict_key *key;
    char *host; /* the same, or its stage */
};

struct strict_request {
    struct strict_object *owner; /* NULL if it is free */
    uint64_t number;
    struct strict_buffer from;
    struct strict_buffer to;
    uint64_t digest;
    bool flushes;
    bool over;
    bool answered; /* a receive has taken its source over */
    int delay;     /* tests that it will yet answer with "not done" */
    size_t moved;  /* bytes */

    /* A group's. */
    int collective;
    int type;
    int op;
};

/* What listeners, connections and groups begin with. */
struct strict_object {
    enum strict_kind kind;
    struct strict_context *context;
    int device;
    pid_t maker;
    atomic_bool busy;
    atomic_bool doomed; /* it may only be closed */
    unsigned seed;
    LIST_HEAD(, strict_key) keys;
    LIST_HEAD(, strict_write) writes;
    struct strict_request requests[STRICT_REQUESTS];
    int flying;
    uint64_t posted;
    uint64_t finished;
    int (*advance)(struct strict_object *object);
    LIST_ENTRY(strict_object) link;
};

/* world.c */
extern int strict_version;
[[noreturn]] void strict_breach(const char *what);
#define STRICT_REQUIRE(condition, what) ((condition) ? (void)0 : strict_breach(what))
long strict_setting(const char *name, long otherwise);
/* The result for a call that STRICT_FAIL has chosen, or 0. */
int strict_sabotage(const char *call);
void strict_tally(const char *format, ...) __attribute__((format(printf, 1, 2)));
size_t strict_limit(bool collective);
int strict_init(bool collective, void **context, abi_logger_fn given);
int strict_finalize(void *context);
int strict_count(int *count);
int strict_describe(int device, union abi_properties *properties);
void *strict_create(size_t size, enum strict_kind kind, struct strict_context *context, int device);
void strict_destroy(struct strict_object *object, enum strict_kind kind);
/* A reply may take the place of a send that has left whole, even before a test has said so. */
void strict_overwrite(const struct strict_object *receiver, const struct strict_buffer *to);
/* True about once in so many times. */
bool strict_chance(struct strict_object *object, int times);
/* Fills a handle around its first bytes, or checks that it is whole. */
void strict_seal(char *handle, size_t used);
void strict_check_seal(const char *handle, size_t used);

/* request.c */
int strict_enrol(void *object, void *base, size_t bytes, int kind, void **key);
int strict_enrol_dmabuf(void *object, void *base, size_t bytes, int kind, uint64_t offset,
                        int descriptor, void **key);
int strict_dismiss(void *object, void *key);
/* Brackets a call on the data path. */
void strict_enter(struct strict_object *object, enum strict_kind kind);
int strict_leave(struct strict_object *object, int result);
struct strict_request *strict_post(struct strict_object *object, struct strict_buffer from,
                                   struct strict_buffer to);
/* The oldest request whose bytes have yet to move, or NULL. */
struct strict_request *strict_oldest(struct strict_object *object);
void strict_finish(struct strict_request *request);
int strict_flush(void *object, void *data, int bytes, void *key, void **request);
int strict_test(void *request, int *done, int *bytes);
void strict_release(struct strict_object *object);

/* net.c */
int strict_listen(void *context, int device, void *handle, void **listener);
int strict_connect(void *context, int device, void *handle, void **connection, void **offload);
int strict_accept(void *listener, void **connection, void **offload);
int strict_send(void *connection, void *data, size_t bytes, int tag, void *key, void **request);
int strict_receive(void *connection, int count, void **data, size_t *bytes, int *tags, void **keys,
                   void **request);
int strict_consumed(void *connection, int count, void *request);
int strict_close_sender(void *connection);
int strict_close_receiver(void *connection);
int strict_close_listener(void *listener);

/* switch.c */
int strict_group_listen(void *context, int device, void *handle, void **listener);
int strict_group_connect(void **handles, int members, int index, void *listener, void **group);
int strict_supports(int type, int op, int *supported);
int strict_all_reduce(void *group, void *from, void *to, size_t count, int type, int op,
                      void *from_key, void *to_key, void **request);
int strict_all_gather(void *group, void *from, int count, union abi_part *parts, size_t block,
                      size_t window_at, size_t window_bytes, void *from_key, void **request);
int strict_reduce_scatter(void *group, int count, union abi_part *parts, void *to, size_t block,
                          size_t window_at, size_t window_bytes, int type, int op, void *to_key,
                          void **request);
int strict_close_group(void *group);
int strict_close_group_listener(void *listener);

#endif
