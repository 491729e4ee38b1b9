/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts that choose the link between hosts share. */
#ifndef TUTTI_SPAN_CHOICE_H
#define TUTTI_SPAN_CHOICE_H

#include "plugin/plugin.h"
#include "span/fabric.h"
#include "verbs/survey.h"

enum fabric_wish {
    WISH_ANY,
    WISH_VERBS,
    WISH_TCP,
    WISH_PLUGIN,
};

/* What each rank tells the others. */
struct fabric_card {
    uint64_t mark; /* of its survey */
    uint8_t wish;
    bool has_hardware;
    bool strict;
    bool has_plugin; /* whether it works or not */
    bool names_net;  /* its own, and so declines any plugin */
    uint8_t unused[3];
};

/* The calls in which the kinds of link differ. */
struct fabric_medium {
    const char *name;
    int (*prove)(struct tutti_link *link, int peer);
    int (*reach_gpu)(struct tutti_link *link, const struct tutti_region *region, void **enrolment);
};

struct fabric_job {
    const struct tutti_fabric_setup *setup;
    struct tutti_member *member;
    struct tutti_bootstrap *world;
    const int *host_of;
    int hosts;
    int *index_of; /* by rank, among its host's */
    int *size_of;  /* by host */
    const struct fabric_medium *medium;
    struct fabric_card *cards;
    struct tutti_survey survey;
    struct tutti_error unfit; /* why this rank has no port */

    struct tutti_plugin *plugin;  /* until a link has taken it over */
    struct tutti_error unplugged; /* why this rank has none */
};

/* fabric.c */
const char *tutti_fabric_wisher(const struct tutti_settings *settings);
/* The first rank with a wish, or -1. */
int tutti_fabric_find_wish(const struct fabric_job *job, enum fabric_wish wish);
/* Sorts a survey, the nearest to the rank's GPU first. */
int tutti_fabric_rank_ports(const struct fabric_job *job, struct tutti_survey *survey);
/* Moves this rank's part of the survey to its front, and returns its size. */
size_t tutti_fabric_share(struct fabric_job *job);
int tutti_fabric_prove(const struct fabric_job *job, struct tutti_link *link);
/* Turns a failure that all ranks know into a process's one warning, if the job can go on. */
int tutti_fabric_tolerate(const struct fabric_job *job, int status, enum tutti_message message,
                          const char *outcome, atomic_bool *warned);
/* Whether a GPU rank's settings let a port reach its memory. */
bool tutti_fabric_is_near(const struct fabric_job *job, const struct tutti_ib_port *port);
/* Collective. The port is the link's farthest, or NULL if the link takes no GPU memory. */
int tutti_fabric_reach_gpu(const struct fabric_job *job, const struct tutti_ib_port *port,
                           struct tutti_fabric *fabric);

/* plugged.c. Opens this rank's plugin, and fails if it was asked for by name and is not there. */
int tutti_plugged_open(struct fabric_job *job, struct fabric_card *mine);
/* Collective. Succeeds without a link if another kind is to be tried. */
int tutti_plugged_choose(struct fabric_job *job, struct tutti_fabric *fabric);
/* Ranks a plugin's devices as ports, whose ordinals are their places in the array. */
int tutti_plugged_survey(const struct fabric_job *job, const struct tutti_plugin_device *devices,
                         size_t count, struct tutti_survey *survey);

/* collnet.c. Collective. Gives the map its switch, or fails and leaves it without. */
int tutti_collnet_convene(const struct fabric_job *job, const struct tutti_fabric *fabric);

#endif
