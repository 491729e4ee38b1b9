/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tables of one version, which the build defines as ABI. As in NVIDIA's own plugins, they have
 * only a name and init until they are started, and another name afterwards.
 */
#include "config.h"

#include <stdlib.h>

#include "strict.h"

#ifndef ABI
#define ABI 12
#define OLDER 11
#endif

#define JOIN(prefix, version) prefix##version
#define SYMBOL(prefix, version) JOIN(prefix, version)
#define NET SYMBOL(ncclNetPlugin_v, ABI)
#define COLLNET SYMBOL(ncclCollNetPlugin_v, ABI)

#pragma GCC visibility push(default)
extern struct abi_net NET;
extern struct abi_collnet COLLNET;
extern const struct abi_net SYMBOL(ncclNetPlugin_v, OLDER);
extern const char *const ncclTunerPlugin_v4[];
#pragma GCC visibility pop

int strict_version = ABI;

/* Calling any entry of these two would crash. */
const struct abi_net SYMBOL(ncclNetPlugin_v, OLDER) = {.name = "Older"};
const char *const ncclTunerPlugin_v4[4] = {"StrictTuner"};

static void table_check_config(const struct abi_config *config)
{
    STRICT_REQUIRE(config && config->traffic_class >= -1, "there is no config");
    strict_tally("class %d\n", config->traffic_class);
}

static int listen_v8(int device, void *handle, void **listener)
{
    return strict_listen(NULL, device, handle, listener);
}

static int group_listen_v8(int device, void *handle, void **listener)
{
    return strict_group_listen(NULL, device, handle, listener);
}

static int connect_v8(int device, void *handle, void **connection, void **offload)
{
    return strict_connect(NULL, device, handle, connection, offload);
}

static int connect_v10(int device, struct abi_config *config, void *handle, void **connection,
                       void **offload)
{
    table_check_config(config);
    return strict_connect(NULL, device, handle, connection, offload);
}

static int send_v8(void *connection, void *data, int bytes, int tag, void *key, void **request)
{
    return strict_send(connection, data, (size_t)bytes, tag, key, request);
}

static int send_v10(void *connection, void *data, size_t bytes, int tag, void *key, void *event,
                    void **request)
{
    STRICT_REQUIRE(!event, "isend has a profiler's event");
    return strict_send(connection, data, bytes, tag, key, request);
}

static int receive_v8(void *connection, int count, void **data, int *bytes, int *tags, void **keys,
                      void **request)
{
    return strict_receive(connection, count, data, &(size_t){(size_t)*bytes}, tags, keys, request);
}

static int receive_v10(void *connection, int count, void **data, size_t *bytes, int *tags,
                       void **keys, void **events, void **request)
{
    STRICT_REQUIRE(events && !*events, "irecv has no array of events");
    return strict_receive(connection, count, data, bytes, tags, keys, request);
}

static int flush_all(void *connection, int count, void **data, int *bytes, void **keys,
                     void **request)
{
    STRICT_REQUIRE(count == 1, "iflush has more buffers than were offered");
    return strict_flush(connection, *data, *bytes, *keys, request);
}

static int all_reduce_v8(void *group, void *from, void *to, int count, int type, int op,
                         void *from_key, void *to_key, void **request)
{
    return strict_all_reduce(group, from, to, (size_t)count, type, op, from_key, to_key, request);
}

static int table_overrun(void *)
{
    strict_breach("an entry past the table's end is called");
}

static void table_fill_net(void)
{
    if (NET.test)
        return;
    NET = (struct abi_net){.name = "Strict",
                           .init = NET.init,
                           .devices = {strict_count, strict_describe, {.v8 = listen_v8}},
                           .connect.v8 = connect_v8,
                           .accept = strict_accept,
                           .memory = {strict_enrol, strict_enrol_dmabuf, strict_dismiss},
                           .send.v8 = send_v8,
                           .receive.v8 = receive_v8,
                           .flush = flush_all,
                           .test = strict_test,
                           .close_sender = strict_close_sender,
                           .close_receiver = strict_close_receiver,
                           .close_listener = strict_close_listener,
                           .consumed = ABI % 2 ? strict_consumed : NULL,
                           .finalize = ABI >= 11 ? strict_finalize : table_overrun};
    if (ABI >= 9) {
        NET.send.v9 = strict_send;
        NET.receive.v9 = strict_receive;
    }
    if (ABI >= 10) {
        NET.connect.v10 = connect_v10;
        NET.send.v10 = send_v10;
        NET.receive.v10 = receive_v10;
    }
    if (ABI >= 11) {
        NET.devices.listen.v11 = strict_listen;
        NET.connect.v11 = strict_connect;
    }
}

static void table_fill_collnet(void)
{
    const bool all = !getenv("STRICT_ONLY_ALL_REDUCE");
    if (COLLNET.test)
        return;
    COLLNET =
        (struct abi_collnet){.name = "StrictSwitch",
                             .init = COLLNET.init,
                             .devices = {strict_count, strict_describe, {.v8 = group_listen_v8}},
                             .connect = strict_group_connect,
                             .supports = strict_supports,
                             .memory = {strict_enrol, strict_enrol_dmabuf, strict_dismiss},
                             .all_reduce.v8 = all_reduce_v8,
                             .all_gather = all ? strict_all_gather : NULL,
                             .reduce_scatter = all ? strict_reduce_scatter : NULL,
                             .flush = strict_flush,
                             .test = strict_test,
                             .close_group = strict_close_group,
                             .close_listener = strict_close_group_listener,
                             .finalize = ABI >= 11 ? strict_finalize : table_overrun};
    if (ABI >= 9)
        COLLNET.all_reduce.v9 = strict_all_reduce;
    if (ABI >= 11)
        COLLNET.devices.listen.v11 = strict_group_listen;
}

#if ABI >= 11
static int net_init(void **context, uint64_t comm, struct abi_config *config, abi_logger_fn logger,
                    abi_profiler_fn profiler)
{
    STRICT_REQUIRE(context && comm && profiler, "init lacks an argument");
    table_check_config(config);
    table_fill_net();
    return strict_init(false, context, logger);
}

static int collnet_init(void **context, uint64_t comm, abi_logger_fn logger)
{
    STRICT_REQUIRE(context && comm, "init lacks an argument");
    table_fill_collnet();
    return strict_init(true, context, logger);
}

struct abi_net NET = {"Dormant", .init.v11 = net_init};
struct abi_collnet COLLNET = {"Dormant", .init.v11 = collnet_init};
#else
static int net_init(abi_logger_fn logger)
{
    table_fill_net();
    return strict_init(false, NULL, logger);
}

static int collnet_init(abi_logger_fn logger)
{
    table_fill_collnet();
    return strict_init(true, NULL, logger);
}

#if ABI == 10
static int net_init_v10(abi_logger_fn logger, abi_profiler_fn profiler)
{
    void *event = NULL;
    STRICT_REQUIRE(profiler && profiler(&event, 0, NULL, 0, NULL) == 0, "init has no profiler");
    return net_init(logger);
}

struct abi_net NET = {"Dormant", .init.v10 = net_init_v10};
#else
struct abi_net NET = {"Dormant", .init.v8 = net_init};
#endif
struct abi_collnet COLLNET = {"Dormant", .init.v8 = collnet_init};
#endif
