/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One form for the calls of every version of a table. A failure names the plugin and the call, and
 * quotes what the plugin warned of meanwhile. A connection or request that comes back NULL means
 * "not yet", and the call is to be repeated.
 */
#ifndef TUTTI_PLUGIN_EDGE_H
#define TUTTI_PLUGIN_EDGE_H

#include "plugin/abi.h"
#include "plugin/plugin.h"

/* A table that has been started for a communicator. It has one of the two pointers. */
struct plugin_edge {
    const struct abi_net *net;
    const struct abi_collnet *collnet;
    int version;
    void *context;
    struct abi_config config;
    struct tutti_plugin_device *devices;
    size_t device_count;
};

/* Registered memory. */
struct plugin_buffer {
    char *data;
    uint32_t bytes;
    void *key;
};

/* What a group does: an all-reduce, an all-gather or a reduce-scatter. */
struct plugin_collective {
    enum tutti_kind kind;
    enum tutti_type type;
    enum tutti_operator op;
};

/* voice.c */
void tutti_voice_log(int level, unsigned long topics, const char *file, int line,
                     const char *format, ...) TUTTI_PRINTF(5, 6);
/* Turns the result of a plugin's call into a status. */
int tutti_voice_judge(int result, const char *plugin, const char *call);

/* Starting may change it. */
const char *tutti_edge_name(const struct plugin_edge *edge);

/* The caller sets the table, its version and the config. A failure leaves nothing to finish. */
int tutti_edge_start(struct plugin_edge *edge, uint64_t comm);
void tutti_edge_finish(struct plugin_edge *edge);

int tutti_edge_listen(const struct plugin_edge *edge, int device, void *handle, void **listener);
int tutti_edge_connect(struct plugin_edge *edge, int device, void *handle, void **connection);
int tutti_edge_accept(const struct plugin_edge *edge, void *listener, void **connection);

/* These two accept NULL, and set it. */
void tutti_edge_close_listener(const struct plugin_edge *edge, void **listener);
void tutti_edge_close(const struct plugin_edge *edge, bool sends, void **connection);

int tutti_edge_enrol(const struct plugin_edge *edge, const struct tutti_plugin_device *device,
                     void *connection, const struct tutti_region *region, void **key);
void tutti_edge_dismiss(const struct plugin_edge *edge, void *connection, void *key);

int tutti_edge_send(const struct plugin_edge *edge, void *connection, struct plugin_buffer from,
                    void **request);
int tutti_edge_receive(const struct plugin_edge *edge, void *connection, struct plugin_buffer to,
                       void **request);
/* No request means that there is nothing to wait for. */
int tutti_edge_flush(const struct plugin_edge *edge, void *connection, struct plugin_buffer to,
                     void **request);
int tutti_edge_test(const struct plugin_edge *edge, void *request, bool *done);
/* Follows a receive that is over. */
int tutti_edge_consume(const struct plugin_edge *edge, void *connection, void *request);

/* The rest is for a CollNet table. */
int tutti_edge_supports(const struct plugin_edge *edge, int type, int op, bool *supported);
int tutti_edge_join(const struct plugin_edge *edge, void **handles, int members, int index,
                    void *listener, void **group);
int tutti_edge_combine(const struct plugin_edge *edge, void *group, struct plugin_collective what,
                       struct plugin_buffer from, struct plugin_buffer to, void **request);

#endif
