/* SPDX-License-Identifier: BSD-3-Clause */
/* Where payloads may be written. A peer names no address, so it can write nowhere else. */
#include "config.h"

#include <stdlib.h>

#include "tcp/hub.h"

static int landing_find_room(struct tcp_link *link)
{
    for (uint32_t i = 0; i < link->landing_count; i++) {
        link->next_landing = (link->next_landing + 1) % link->landing_count;
        if (link->landings[link->next_landing].left == 0)
            return TUTTI_OK;
    }
    const uint32_t larger = 2 * link->landing_count + 16;
    struct tcp_landing *landings = reallocarray(link->landings, larger, sizeof(*landings));
    if (!landings)
        return tutti_fail_memory();
    memset(landings + link->landing_count, 0, (larger - link->landing_count) * sizeof(*landings));
    link->landings = landings;
    link->next_landing = link->landing_count;
    link->landing_count = larger;
    return TUTTI_OK;
}

static int landing_add(struct tutti_link *base, struct tcp_landing landing, uint32_t *index)
{
    struct tcp_link *link = (struct tcp_link *)base;
    pthread_mutex_lock(&link->lock);
    const int rc = landing_find_room(link);
    if (!rc)
        link->landings[link->next_landing] = landing;
    *index = link->next_landing;
    pthread_mutex_unlock(&link->lock);
    return rc;
}

int tutti_landing_expose(struct tutti_link *link, int peer, char *address, uint32_t bytes,
                         struct tutti_landing *landing)
{
    uint32_t index;
    const int rc =
        landing_add(link, (struct tcp_landing){address, bytes, bytes, .peer = peer}, &index);
    *landing = (struct tutti_landing){{index}};
    return rc;
}

int tutti_landing_expect(struct tutti_link *link, const struct tutti_frame *frame, char *address,
                         uint32_t *ticket)
{
    return landing_add(link,
                       (struct tcp_landing){address, frame->landed, frame->landed, frame->target,
                                            true, frame->number, frame->tag},
                       ticket);
}

void tutti_landing_forget(struct tutti_link *base, uint32_t ticket)
{
    struct tcp_link *link = (struct tcp_link *)base;
    pthread_mutex_lock(&link->lock);
    link->landings[ticket] = (struct tcp_landing){0};
    pthread_mutex_unlock(&link->lock);
}

static struct tcp_landing *landing_find(const struct tcp_link *link,
                                        const struct tcp_header *header)
{
    const struct tutti_frame *frame = &header->frame;
    if (frame->kind == TUTTI_FRAME_LANDED)
        return header->landing < link->landing_count ? &link->landings[header->landing] : NULL;
    for (uint32_t i = 0; i < link->landing_count; i++) {
        struct tcp_landing *landing = &link->landings[i];
        if (landing->expected && landing->peer == frame->source &&
            landing->number == frame->number && landing->tag == frame->tag)
            return landing;
    }
    return NULL;
}

char *tutti_landing_claim(struct tcp_link *link, const struct tcp_header *header)
{
    const struct tutti_frame *frame = &header->frame;
    char *address = NULL;
    pthread_mutex_lock(&link->lock);
    struct tcp_landing *landing = landing_find(link, header);
    if (landing && landing->peer == frame->source && frame->bytes &&
        frame->bytes <= landing->left && frame->bytes == frame->landed &&
        header->offset <= landing->bytes - frame->bytes) {
        /* One that is expected stays until it is forgotten, as some pieces may have come before. */
        landing->left -= landing->expected ? 0 : frame->bytes;
        address = landing->address + header->offset;
    }
    pthread_mutex_unlock(&link->lock);
    return address;
}

void tutti_landing_hold(struct tcp_link *link, struct tutti_letter *letter)
{
    pthread_mutex_lock(&link->lock);
    letter->next = link->unsealed;
    link->unsealed = letter;
    pthread_mutex_unlock(&link->lock);
}

struct tutti_letter *tutti_landing_unseal(struct tcp_link *link, const struct tutti_frame *seal)
{
    pthread_mutex_lock(&link->lock);
    struct tutti_letter **at = &link->unsealed;
    while (*at && ((*at)->frame.source != seal->source || (*at)->frame.spare != seal->spare))
        at = &(*at)->next;
    struct tutti_letter *letter = *at;
    if (letter)
        *at = letter->next;
    pthread_mutex_unlock(&link->lock);
    return letter;
}
