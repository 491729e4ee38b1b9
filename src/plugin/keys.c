/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory that puts may use. A plugin registers it for each connection anew. */
#include "config.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/parts.h"

struct plugin_enrolment {
    struct tutti_region region; /* with a descriptor of its own, for connections yet to come */
    LIST_ENTRY(plugin_enrolment) link;
};

static int keys_add(struct plugin_link *link, struct plugin_channel *channel,
                    const struct plugin_enrolment *enrolment)
{
    const struct tutti_region *region = &enrolment->region;
    if (channel->only[0] && region->base != channel->only[0] && region->base != channel->only[1])
        return TUTTI_OK;
    struct plugin_key *key = calloc(1, sizeof(*key));
    const int rc = key ? tutti_edge_enrol(channel->edge, channel->device, channel->connection,
                                          region, &key->key)
                       : tutti_fail_memory();
    if (rc) {
        free(key);
        return rc;
    }
    key->enrolment = enrolment;
    key->flushes = region->on_gpu && (region->flushes || channel->device->flushes);
    pthread_mutex_lock(&link->lock);
    SLIST_INSERT_HEAD(&channel->keys, key, link);
    pthread_mutex_unlock(&link->lock);
    return TUTTI_OK;
}

/* Unless all go, a key that a piece still uses stays until a later sweep. */
static void keys_sweep(struct plugin_link *link, struct plugin_channel *channel,
                       const struct plugin_enrolment *dismissed, bool all)
{
    for (struct plugin_key **at = &SLIST_FIRST(&channel->keys), *key; (key = *at);) {
        pthread_mutex_lock(&link->lock);
        if (key->enrolment == dismissed)
            key->enrolment = NULL;
        const bool goes = all || (!key->enrolment && key->users == 0);
        if (goes)
            *at = SLIST_NEXT(key, link);
        else
            at = &SLIST_NEXT(key, link);
        pthread_mutex_unlock(&link->lock);
        if (goes) {
            tutti_edge_dismiss(channel->edge, channel->connection, key->key);
            free(key);
        }
    }
}

static void keys_drop(struct plugin_link *link, struct plugin_enrolment *enrolment)
{
    for (struct plugin_channel *channel = LIST_FIRST(&link->admitted); channel;
         channel = LIST_NEXT(channel, link))
        keys_sweep(link, channel, enrolment, false);
    if (enrolment->region.dmabuf >= 0)
        close(enrolment->region.dmabuf);
    free(enrolment);
}

static int keys_enrol_everywhere(struct plugin_link *link, void *argument)
{
    struct plugin_enrolment *enrolment = argument;
    int rc = TUTTI_OK;
    for (struct plugin_channel *channel = LIST_FIRST(&link->admitted); channel && !rc;
         channel = LIST_NEXT(channel, link))
        rc = keys_add(link, channel, enrolment);
    if (rc) {
        keys_drop(link, enrolment);
        return rc;
    }
    pthread_mutex_lock(&link->lock);
    LIST_INSERT_HEAD(&link->enrolments, enrolment, link);
    pthread_mutex_unlock(&link->lock);
    return TUTTI_OK;
}

int tutti_keys_enrol(struct tutti_link *base, const struct tutti_region *region, void **handle)
{
    struct plugin_link *link = plugin_of(base);
    *handle = NULL;
    if (region->on_gpu && !link->reaches_gpu)
        return TUTTI_OK;
    struct plugin_enrolment *enrolment = calloc(1, sizeof(*enrolment));
    if (!enrolment)
        return tutti_fail_memory();
    enrolment->region = *region;
    if (region->dmabuf >= 0)
        enrolment->region.dmabuf = fcntl(region->dmabuf, F_DUPFD_CLOEXEC, 0);
    const int rc = tutti_clerk_ask(link, keys_enrol_everywhere, enrolment);
    if (!rc)
        *handle = enrolment;
    return rc;
}

/* Fails, without a text, if the handle is none. */
static int keys_dismiss_everywhere(struct plugin_link *link, void *handle)
{
    struct plugin_enrolment *enrolment = LIST_FIRST(&link->enrolments);
    while (enrolment && enrolment != handle)
        enrolment = LIST_NEXT(enrolment, link);
    if (!enrolment)
        return TUTTI_ERR_USAGE;
    pthread_mutex_lock(&link->lock);
    LIST_REMOVE(enrolment, link);
    pthread_mutex_unlock(&link->lock);
    keys_drop(link, enrolment);
    return TUTTI_OK;
}

bool tutti_keys_dismiss(struct tutti_link *base, void *handle)
{
    return tutti_clerk_ask(plugin_of(base), keys_dismiss_everywhere, handle) == TUTTI_OK;
}

bool tutti_keys_reach(struct tutti_link *base, const char *address, size_t bytes)
{
    struct plugin_link *link = plugin_of(base);
    pthread_mutex_lock(&link->lock);
    const struct plugin_enrolment *enrolment = LIST_FIRST(&link->enrolments);
    while (enrolment && !tutti_region_holds(&enrolment->region, address, bytes))
        enrolment = LIST_NEXT(enrolment, link);
    pthread_mutex_unlock(&link->lock);
    return enrolment != NULL;
}

int tutti_keys_take(struct plugin_link *link, const struct plugin_channel *channel,
                    struct plugin_piece *piece)
{
    struct plugin_buffer *buffer = &piece->buffer;
    pthread_mutex_lock(&link->lock);
    struct plugin_key *key = SLIST_FIRST(&channel->keys);
    while (key && !(key->enrolment &&
                    tutti_region_holds(&key->enrolment->region, buffer->data, buffer->bytes)))
        key = SLIST_NEXT(key, link);
    if (key)
        key->users++;
    pthread_mutex_unlock(&link->lock);
    if (!key)
        return tutti_region_fail(buffer->data);
    piece->key = key;
    buffer->key = key->key;
    return TUTTI_OK;
}

void tutti_keys_let_go(struct plugin_piece *piece)
{
    piece->key->users--;
}

int tutti_keys_admit(struct plugin_link *link, struct plugin_channel *channel)
{
    int rc = TUTTI_OK;
    LIST_INSERT_HEAD(&link->admitted, channel, link);
    channel->admitted = true;
    for (const struct plugin_enrolment *enrolment = LIST_FIRST(&link->enrolments); enrolment && !rc;
         enrolment = LIST_NEXT(enrolment, link))
        rc = keys_add(link, channel, enrolment);
    return rc;
}

void tutti_keys_revoke(struct plugin_link *link, struct plugin_channel *channel)
{
    keys_sweep(link, channel, NULL, true);
    if (channel->has_slots)
        tutti_edge_dismiss(channel->edge, channel->connection, channel->slots_key);
    if (channel->admitted)
        LIST_REMOVE(channel, link);
    channel->has_slots = channel->admitted = false;
}

void tutti_keys_forget(struct plugin_link *link)
{
    for (struct plugin_enrolment *enrolment = LIST_FIRST(&link->enrolments), *next; enrolment;
         enrolment = next) {
        next = LIST_NEXT(enrolment, link);
        keys_drop(link, enrolment);
    }
}
