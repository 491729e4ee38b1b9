/* SPDX-License-Identifier: BSD-3-Clause */
/* Some plugins fill their tables in only as they start, so an entry is read each time it is used.
 */
#include "config.h"

#include "plugin/edge.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "util/number.h"

/* What version 8, which states no limits, can be relied on for. */
#define LARGEST_REQUEST (512 * TUTTI_MIB)
#define SMALLEST_LIMIT TUTTI_KIB

#define ENTRY(edge, member) ((edge)->net ? (edge)->net->member : (edge)->collnet->member)

static_assert((int)ABI_HANDLE_BYTES == (int)TUTTI_PLUGIN_HANDLE, "handles travel whole");

/* A table that has been started before. One that has failed to is not tried again. */
struct edge_record {
    const void *table;
    struct tutti_error outcome;
    SLIST_ENTRY(edge_record) link;
};

/* Plugins count on starting and finishing for one communicator at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, edge_record) records;

/* It is the first entry, so its place also tells tables apart. */
static const char *const *edge_find_name(const struct plugin_edge *edge)
{
    return edge->net ? &edge->net->name : &edge->collnet->name;
}

const char *tutti_edge_name(const struct plugin_edge *edge)
{
    const char *name = *edge_find_name(edge);
    return name ? name : "without a name";
}

static int edge_judge(const struct plugin_edge *edge, int result, const char *call)
{
    return tutti_voice_judge(result, tutti_edge_name(edge), call);
}

static int edge_ignore_event(void **, int, void *, int64_t, void *)
{
    return 0;
}

static int edge_call_init(struct plugin_edge *edge, uint64_t comm)
{
    if (!edge->net)
        return edge->version >= 11 ? edge->collnet->init.v11(&edge->context, comm, tutti_voice_log)
                                   : edge->collnet->init.v8(tutti_voice_log);
    if (edge->version >= 11)
        return edge->net->init.v11(&edge->context, comm, &edge->config, tutti_voice_log,
                                   edge_ignore_event);
    return edge->version == 10 ? edge->net->init.v10(tutti_voice_log, edge_ignore_event)
                               : edge->net->init.v8(tutti_voice_log);
}

/* Before version 11 a table is started once for the process. Needs the lock. */
static int edge_init(struct plugin_edge *edge, uint64_t comm)
{
    const void *table = edge_find_name(edge);
    struct edge_record *record = SLIST_FIRST(&records);
    while (record && record->table != table)
        record = SLIST_NEXT(record, link);
    if (record && (record->outcome.status || edge->version < 11))
        return tutti_error_restore(&record->outcome);
    if (record)
        return edge_judge(edge, edge_call_init(edge, comm), "init");
    record = calloc(1, sizeof(*record));
    if (!record)
        return tutti_fail_memory();
    record->table = table;
    SLIST_INSERT_HEAD(&records, record, link);
    tutti_error_save(edge_judge(edge, edge_call_init(edge, comm), "init"), &record->outcome);
    return record->outcome.status;
}

static void edge_locate(const char *pci_path, struct tutti_plugin_device *device)
{
    char *path = pci_path ? realpath(pci_path, NULL) : NULL;
    if (path)
        snprintf(device->bus, sizeof(device->bus), "%s", strrchr(path, '/') + 1);
    free(path);
}

static int edge_describe(const struct plugin_edge *edge, int index,
                         struct tutti_plugin_device *device)
{
    union abi_properties all;
    memset(&all, 0, sizeof(all));
    const int rc = edge_judge(edge, ENTRY(edge, devices.describe)(index, &all), "getProperties");
    if (rc)
        return rc;
    const bool old = edge->version < 9;
    const struct abi_abilities *abilities = old ? &all.v8.abilities : &all.v9.abilities;
    const struct abi_limits *limits = edge->version < 12 ? &all.v9.limits : &all.v12.limits;
    const size_t limit = old ? 0 : edge->net ? limits->message : limits->collective;
    *device = (struct tutti_plugin_device){
        .index = index,
        .speed = abilities->speed,
        .takes_gpu = all.v8.memory & ABI_CUDA,
        .takes_dmabuf = (all.v8.memory & ABI_DMABUF) && ENTRY(edge, memory.enrol_dmabuf),
        .flushes = !old && all.v9.flushes,
        .largest = (uint32_t)tutti_min(limit ? limit : LARGEST_REQUEST, LARGEST_REQUEST)};
    snprintf(device->name, sizeof(device->name), "%s",
             all.v8.identity.name ? all.v8.identity.name : "");
    edge_locate(all.v8.identity.pci_path, device);
    const char *lack = edge->net && abilities->offload    ? "needs code in NCCL's own kernels"
                       : !(all.v8.memory & ABI_HOST)      ? "takes no host memory"
                       : device->largest < SMALLEST_LIMIT ? "takes less than 1 KiB at a time"
                                                          : NULL;
    return lack ? tutti_fail(TUTTI_ERR_SYSTEM, "the device %s of the plugin %s %s", device->name,
                             tutti_edge_name(edge), lack)
                : TUTTI_OK;
}

/* Passes over the devices that cannot be used, unless that is all of them. */
static int edge_survey(struct plugin_edge *edge)
{
    int count = 0;
    int rc = edge_judge(edge, ENTRY(edge, devices.count)(&count), "devices");
    if (rc)
        return rc;
    if (count <= 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "the plugin %s has no device", tutti_edge_name(edge));
    edge->devices = calloc((size_t)count, sizeof(*edge->devices));
    if (!edge->devices)
        return tutti_fail_memory();
    for (int index = 0; index < count; index++) {
        rc = edge_describe(edge, index, &edge->devices[edge->device_count]);
        edge->device_count += !rc;
        if (rc)
            tutti_log(TUTTI_LOG_NET, "%s", tutti_error_text());
    }
    return edge->device_count ? TUTTI_OK : rc;
}

int tutti_edge_start(struct plugin_edge *edge, uint64_t comm)
{
    struct tutti_error outcome;
    pthread_mutex_lock(&lock);
    const int started = edge_init(edge, comm);
    tutti_error_save(started ? started : edge_survey(edge), &outcome);
    pthread_mutex_unlock(&lock);
    if (outcome.status && !started)
        tutti_edge_finish(edge);
    return tutti_error_restore(&outcome);
}

/* Nothing can be done about a failure to let go, and it must not replace the one that led here. */
static void edge_shrug(const struct plugin_edge *edge, int result, const char *call)
{
    tutti_voice_judge(0, "", call);
    if (result)
        tutti_log(TUTTI_LOG_NET, "%s of the plugin %s failed with result %d", call,
                  tutti_edge_name(edge), result);
}

void tutti_edge_finish(struct plugin_edge *edge)
{
    pthread_mutex_lock(&lock);
    if (edge->version >= 11 && ENTRY(edge, finalize))
        edge_shrug(edge, ENTRY(edge, finalize)(edge->context), "finalize");
    pthread_mutex_unlock(&lock);
    free(edge->devices);
    edge->devices = NULL;
}

int tutti_edge_listen(const struct plugin_edge *edge, int device, void *handle, void **listener)
{
    void *made = NULL;
    const int result = edge->version >= 11
                           ? ENTRY(edge, devices.listen.v11)(edge->context, device, handle, &made)
                           : ENTRY(edge, devices.listen.v8)(device, handle, &made);
    *listener = result ? NULL : made;
    return edge_judge(edge, result, "listen");
}

int tutti_edge_connect(struct plugin_edge *edge, int device, void *handle, void **connection)
{
    const struct abi_net *net = edge->net;
    void *offload = NULL;
    void *made = NULL;
    const int result =
        edge->version >= 11   ? net->connect.v11(edge->context, device, handle, &made, &offload)
        : edge->version == 10 ? net->connect.v10(device, &edge->config, handle, &made, &offload)
                              : net->connect.v8(device, handle, &made, &offload);
    *connection = result ? NULL : made;
    return edge_judge(edge, result, "connect");
}

int tutti_edge_accept(const struct plugin_edge *edge, void *listener, void **connection)
{
    void *offload = NULL;
    void *made = NULL;
    const int result = edge->net->accept(listener, &made, &offload);
    *connection = result ? NULL : made;
    return edge_judge(edge, result, "accept");
}

void tutti_edge_close_listener(const struct plugin_edge *edge, void **listener)
{
    if (*listener)
        edge_shrug(edge, ENTRY(edge, close_listener)(*listener), "closeListen");
    *listener = NULL;
}

void tutti_edge_close(const struct plugin_edge *edge, bool sends, void **connection)
{
    if (*connection && edge->collnet)
        edge_shrug(edge, edge->collnet->close_group(*connection), "closeColl");
    else if (*connection && sends)
        edge_shrug(edge, edge->net->close_sender(*connection), "closeSend");
    else if (*connection)
        edge_shrug(edge, edge->net->close_receiver(*connection), "closeRecv");
    *connection = NULL;
}

int tutti_edge_enrol(const struct plugin_edge *edge, const struct tutti_plugin_device *device,
                     void *connection, const struct tutti_region *region, void **key)
{
    const struct abi_memory memory = ENTRY(edge, memory);
    const int kind = region->on_gpu ? ABI_CUDA : ABI_HOST;
    if (region->dmabuf >= 0 && device->takes_dmabuf) {
        const int result = memory.enrol_dmabuf(connection, region->base, region->bytes, kind,
                                               region->dmabuf_offset, region->dmabuf, key);
        edge_shrug(edge, result, "regMrDmaBuf");
        if (!result)
            return TUTTI_OK;
    }
    return edge_judge(edge, memory.enrol(connection, region->base, region->bytes, kind, key),
                      "regMr");
}

void tutti_edge_dismiss(const struct plugin_edge *edge, void *connection, void *key)
{
    edge_shrug(edge, ENTRY(edge, memory.dismiss)(connection, key), "deregMr");
}

int tutti_edge_send(const struct plugin_edge *edge, void *connection, struct plugin_buffer from,
                    void **request)
{
    const struct abi_net *net = edge->net;
    *request = NULL;
    const int result =
        edge->version >= 10
            ? net->send.v10(connection, from.data, from.bytes, 0, from.key, NULL, request)
        : edge->version == 9
            ? net->send.v9(connection, from.data, from.bytes, 0, from.key, request)
            : net->send.v8(connection, from.data, (int)from.bytes, 0, from.key, request);
    return edge_judge(edge, result, "isend");
}

int tutti_edge_receive(const struct plugin_edge *edge, void *connection, struct plugin_buffer to,
                       void **request)
{
    const struct abi_net *net = edge->net;
    void *data = to.data;
    void *event = NULL;
    size_t bytes = to.bytes;
    int narrow = (int)to.bytes;
    int tag = 0;
    /* Another value would tell the plugin that it need not report the completion. */
    *request = NULL;
    const int result = edge->version >= 10 ? net->receive.v10(connection, 1, &data, &bytes, &tag,
                                                              &to.key, &event, request)
                       : edge->version == 9
                           ? net->receive.v9(connection, 1, &data, &bytes, &tag, &to.key, request)
                           : net->receive.v8(connection, 1, &data, &narrow, &tag, &to.key, request);
    return edge_judge(edge, result, "irecv");
}

int tutti_edge_flush(const struct plugin_edge *edge, void *connection, struct plugin_buffer to,
                     void **request)
{
    void *data = to.data;
    int bytes = (int)to.bytes;
    *request = NULL;
    return edge_judge(edge,
                      edge->net ? edge->net->flush(connection, 1, &data, &bytes, &to.key, request)
                                : edge->collnet->flush(connection, data, bytes, to.key, request),
                      "iflush");
}

int tutti_edge_test(const struct plugin_edge *edge, void *request, bool *done)
{
    int over = 0;
    /* A plugin may write a size for every buffer that a receive could have had. */
    int sizes[32] = {0};
    const int result = ENTRY(edge, test)(request, &over, sizes);
    *done = !result && over;
    return edge_judge(edge, result, "test");
}

int tutti_edge_consume(const struct plugin_edge *edge, void *connection, void *request)
{
    return edge->net && edge->net->consumed
               ? edge_judge(edge, edge->net->consumed(connection, 1, request), "irecvConsumed")
               : TUTTI_OK;
}

int tutti_edge_supports(const struct plugin_edge *edge, int type, int op, bool *supported)
{
    int answer = 0;
    const int result = edge->collnet->supports(type, op, &answer);
    *supported = !result && answer;
    return edge_judge(edge, result, "reduceSupport");
}

int tutti_edge_join(const struct plugin_edge *edge, void **handles, int members, int index,
                    void *listener, void **group)
{
    void *made = NULL;
    const int result = edge->collnet->connect(handles, members, index, listener, &made);
    *group = result ? NULL : made;
    return edge_judge(edge, result || made ? result : TUTTI_ERR_INTERNAL, "connect");
}

static union abi_part edge_make_part(const struct plugin_edge *edge, struct plugin_buffer buffer)
{
    return edge->version >= 9 ? (union abi_part){.v9 = {buffer.key, buffer.data, buffer.bytes}}
                              : (union abi_part){.v8 = {buffer.key, buffer.data, buffer.bytes}};
}

int tutti_edge_combine(const struct plugin_edge *edge, void *group, struct plugin_collective what,
                       struct plugin_buffer from, struct plugin_buffer to, void **request)
{
    const struct abi_collnet *table = edge->collnet;
    union abi_part part = edge_make_part(edge, what.kind == TUTTI_ALL_GATHER ? to : from);
    const size_t count = from.bytes / tutti_type_size(what.type);
    const int type = (int)what.type;
    const int op = (int)what.op;
    *request = NULL;
    if (what.kind == TUTTI_ALL_GATHER)
        return edge_judge(edge,
                          table->all_gather(group, from.data, 1, &part, from.bytes, 0, to.bytes,
                                            from.key, request),
                          "iallgather");
    if (what.kind == TUTTI_REDUCE_SCATTER)
        return edge_judge(edge,
                          table->reduce_scatter(group, 1, &part, to.data, to.bytes, 0, from.bytes,
                                                type, op, to.key, request),
                          "ireducescatter");
    const int result = edge->version >= 9
                           ? table->all_reduce.v9(group, from.data, to.data, count, type, op,
                                                  from.key, to.key, request)
                           : table->all_reduce.v8(group, from.data, to.data, (int)count, type, op,
                                                  from.key, to.key, request);
    return edge_judge(edge, result, "iallreduce");
}
