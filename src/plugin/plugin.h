/* SPDX-License-Identifier: BSD-3-Clause */
/* NCCL's binary plugins: a link over a network plugin, and the switch of a CollNet plugin. */
#ifndef TUTTI_PLUGIN_PLUGIN_H
#define TUTTI_PLUGIN_PLUGIN_H

#include "net/link.h"
#include "net/member.h"

enum {
    TUTTI_PLUGIN_LANES = 8,
    TUTTI_PLUGIN_HANDLE = 128,
};

struct tutti_plugin_device {
    int index; /* the plugin's */
    char name[64];
    char bus[16]; /* its PCI address, or empty */
    int speed;    /* Mb/s */
    bool takes_gpu;
    bool takes_dmabuf;
    bool flushes;     /* whatever the GPU */
    uint32_t largest; /* bytes of a request */
};

/* One communicator's use of a plugin. */
struct tutti_plugin;

/*
 * Finds and starts the first plugin that can serve, and that has the name in settings->net if there
 * is one. It succeeds without a plugin if none is asked for and none is there.
 */
int tutti_plugin_open(const struct tutti_settings *settings, uint64_t comm,
                      struct tutti_plugin **pluginp);

/* Accepts NULL. */
void tutti_plugin_close(struct tutti_plugin *plugin);

const char *tutti_plugin_name(const struct tutti_plugin *plugin);

/* Those that Tutti can drive: at least one. */
const struct tutti_plugin_device *tutti_plugin_devices(const struct tutti_plugin *plugin,
                                                       size_t *count);

/* Logs that a tuner plugin is ignored, if there is one. */
void tutti_plugin_note_tuner(const struct tutti_settings *settings);

struct tutti_plugin_setup {
    const struct tutti_member *member;
    struct tutti_inbox *inbox;
    struct tutti_link *tcp; /* carries asides */
    uint64_t comm;
    struct tutti_region host;

    /* A lane is a connection each way for puts. All ranks have the same count and limit. */
    const struct tutti_plugin_device *lanes[TUTTI_PLUGIN_LANES];
    int lane_count;
    uint32_t largest;

    /* A GPU rank's: makes its context current, which plugins expect of a thread. */
    void (*enter)(void *gpu);
    void *gpu;
};

/* Takes over the plugin, also if it fails. */
int tutti_plugin_link(struct tutti_plugin *plugin, const struct tutti_plugin_setup *setup,
                      struct tutti_link **linkp);

/*
 * Connects to a peer that does the same, and overwrites host memory. TUTTI_IN_PROGRESS until a
 * message has passed each way on every connection, and meanwhile the caller polls.
 */
int tutti_plugin_prove(struct tutti_link *base, int rank);

/* Enrols the GPU's working memory. Other GPU memory can follow. */
int tutti_plugin_reach_gpu(struct tutti_link *base, const struct tutti_region *region,
                           void **enrolment);

#endif
