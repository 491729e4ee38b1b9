/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tables that NCCL's plugins export, in versions 8 to 12. An entry keeps its place from one
 * version to the next, so a union holds its forms, each named for the first version that has it.
 * Every entry returns an ncclResult_t.
 */
#ifndef TUTTI_PLUGIN_ABI_H
#define TUTTI_PLUGIN_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    ABI_OLDEST = 8,
    ABI_NEWEST = 12,
    ABI_HANDLE_BYTES = 128,
};

/* Kinds of memory. */
enum {
    ABI_HOST = 1,
    ABI_CUDA = 2,
    ABI_DMABUF = 4,
};

enum abi_level {
    ABI_LEVEL_VERSION = 1,
    ABI_LEVEL_WARN,
    ABI_LEVEL_INFO,
    ABI_LEVEL_ABORT,
    ABI_LEVEL_TRACE,
};

typedef void (*abi_logger_fn)(int level, unsigned long topics, const char *file, int line,
                              const char *format, ...);
typedef int (*abi_profiler_fn)(void **event, int type, void *parent, int64_t plugin, void *data);

struct abi_config {
    int traffic_class; /* or -1 */
};

struct abi_identity {
    const char *name;
    const char *pci_path; /* in /sys, or NULL */
    uint64_t guid;
};

struct abi_abilities {
    int speed; /* Mb/s */
    int port;
    float latency;
    int most_connections;
    int most_receives;
    int offload; /* not 0 if NCCL's kernels must take part in a transfer */
    int offload_version;
};

struct abi_limits {
    size_t message;
    size_t collective;
};

union abi_properties {
    struct {
        struct abi_identity identity;
        int memory;
        int registers_globally;
        struct abi_abilities abilities;
    } v8;
    struct {
        struct abi_identity identity;
        int memory;
        int registers_globally;
        int flushes;
        struct abi_abilities abilities;
        int merged[1 + 4];
        struct abi_limits limits;
        int most_grouped; /* from 11 */
    } v9;
    struct {
        struct abi_identity identity;
        int memory;
        int registers_globally;
        int flushes;
        struct abi_abilities abilities;
        int merged[1 + 8];
        struct abi_limits limits;
        int most_grouped;
        int16_t rail;
        int16_t plane;
    } v12;
};

/* These two runs of entries are in both kinds of table. */
struct abi_devices {
    int (*count)(int *count);
    int (*describe)(int device, union abi_properties *properties);
    union {
        int (*v8)(int device, void *handle, void **listener);
        int (*v11)(void *context, int device, void *handle, void **listener);
    } listen;
};

struct abi_memory {
    int (*enrol)(void *connection, void *base, size_t bytes, int kind, void **key);
    int (*enrol_dmabuf)(void *connection, void *base, size_t bytes, int kind, uint64_t offset,
                        int descriptor, void **key);
    int (*dismiss)(void *connection, void *key);
};

/* ncclNetPlugin_vN */
struct abi_net {
    const char *name;
    union {
        int (*v8)(abi_logger_fn logger);
        int (*v10)(abi_logger_fn logger, abi_profiler_fn profiler);
        int (*v11)(void **context, uint64_t comm, struct abi_config *config, abi_logger_fn logger,
                   abi_profiler_fn profiler);
    } init;
    struct abi_devices devices;
    union {
        int (*v8)(int device, void *handle, void **connection, void **offload);
        int (*v10)(int device, struct abi_config *config, void *handle, void **connection,
                   void **offload);
        int (*v11)(void *context, int device, void *handle, void **connection, void **offload);
    } connect;
    int (*accept)(void *listener, void **connection, void **offload);
    struct abi_memory memory;
    union {
        int (*v8)(void *connection, void *data, int bytes, int tag, void *key, void **request);
        int (*v9)(void *connection, void *data, size_t bytes, int tag, void *key, void **request);
        int (*v10)(void *connection, void *data, size_t bytes, int tag, void *key, void *event,
                   void **request);
    } send;
    union {
        int (*v8)(void *connection, int count, void **data, int *bytes, int *tags, void **keys,
                  void **request);
        int (*v9)(void *connection, int count, void **data, size_t *bytes, int *tags, void **keys,
                  void **request);
        int (*v10)(void *connection, int count, void **data, size_t *bytes, int *tags, void **keys,
                   void **events, void **request);
    } receive;
    int (*flush)(void *connection, int count, void **data, int *bytes, void **keys, void **request);
    int (*test)(void *request, int *done, int *bytes);
    int (*close_sender)(void *connection);
    int (*close_receiver)(void *connection);
    int (*close_listener)(void *listener);
    void (*offload_key)(void);
    int (*consumed)(void *connection, int count, void *request); /* may be NULL */
    void (*merge)(void);                                         /* from 9 */
    int (*finalize)(void *context);                              /* from 11 */
    void (*advise)(void);
};

union abi_part {
    struct {
        void *key;
        void *data;
        uint32_t bytes;
    } v8;
    struct {
        void *key;
        void *data;
        size_t bytes;
    } v9;
};

/* ncclCollNetPlugin_vN. Types and operators have nccl.h's numbers. */
struct abi_collnet {
    const char *name;
    union {
        int (*v8)(abi_logger_fn logger);
        int (*v11)(void **context, uint64_t comm, abi_logger_fn logger);
    } init;
    struct abi_devices devices;
    int (*connect)(void **handles, int members, int index, void *listener, void **group);
    int (*supports)(int type, int op, int *supported);
    struct abi_memory memory;
    union {
        int (*v8)(void *group, void *from, void *to, int count, int type, int op, void *from_key,
                  void *to_key, void **request);
        int (*v9)(void *group, void *from, void *to, size_t count, int type, int op, void *from_key,
                  void *to_key, void **request);
    } all_reduce;
    /* These two may be NULL. The parts hold a window of the vector of all members' blocks. */
    int (*all_gather)(void *group, void *from, int count, union abi_part *parts, size_t block,
                      size_t window_at, size_t window_bytes, void *from_key, void **request);
    int (*reduce_scatter)(void *group, int count, union abi_part *parts, void *to, size_t block,
                          size_t window_at, size_t window_bytes, int type, int op, void *to_key,
                          void **request);
    int (*flush)(void *group, void *data, int bytes, void *key, void **request);
    int (*test)(void *request, int *done, int *bytes);
    int (*close_group)(void *group);
    int (*close_listener)(void *listener);
    void (*merge)(void);            /* from 9 */
    int (*finalize)(void *context); /* from 11 */
};

#endif
