/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The CollNet plugin that came with a link's network plugin. A rank joins at most one group, which
 * the link then polls, stops and destroys.
 */
#ifndef TUTTI_PLUGIN_COLLNET_H
#define TUTTI_PLUGIN_COLLNET_H

#include "plan/map.h"
#include "plugin/plugin.h"

/* Starts the plugin. Of the offer it sets the collectives and the types. */
int tutti_collnet_open(struct tutti_link *base, struct tutti_switch *offer,
                       const struct tutti_plugin_device **devices, size_t *count);

int tutti_collnet_listen(struct tutti_link *link, const struct tutti_plugin_device *device,
                         void *handle);

struct tutti_collnet_group {
    void **handles;
    int members;
    int index;
    bool on_gpu; /* it is given the GPU's working memory too */
};

/* Blocks until all members have called it. */
int tutti_collnet_join(struct tutti_link *link, struct tutti_collnet_group *group);

/* Undoes any of the above. */
void tutti_collnet_close(struct tutti_link *link);

/*
 * A step is first told where its result goes, which fixes its turn, and later given its input. Both
 * are in working memory, and have the same tag in their frames. *pending is as for a link.
 */
int tutti_collnet_expect(struct tutti_link *base, const struct tutti_frame *frame, char *to,
                         atomic_int *pending);
int tutti_collnet_give(struct tutti_link *base, const struct tutti_frame *frame, char *from,
                       const struct tutti_call *call, atomic_int *pending);

#endif
