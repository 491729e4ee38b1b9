/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/inbox.h"

#include <stdlib.h>

#include "util/error.h"
#include "util/sync.h"

void tutti_bell_ring(struct tutti_bell *bell)
{
    /* Pairs with the fence in doze_sleep(): the sleeper sees the store, or is seen here. */
    tutti_fence();
    if (atomic_load_explicit(&bell->sleepers, memory_order_relaxed) > 0)
        tutti_futex_ring(&bell->rings);
}

struct tutti_letter *tutti_letter_create(const struct tutti_frame *frame)
{
    struct tutti_letter *letter = malloc(sizeof(*letter) + frame->bytes);
    if (letter)
        letter->frame = *frame;
    return letter;
}

void tutti_letters_free(struct tutti_letter *letter)
{
    for (struct tutti_letter *next; letter; letter = next) {
        next = letter->next;
        free(letter);
    }
}

void tutti_inbox_deliver(struct tutti_inbox *inbox, struct tutti_letter *letter)
{
    struct tutti_letter *newest = atomic_load_explicit(&inbox->newest, memory_order_relaxed);
    do
        letter->next = newest;
    while (!atomic_compare_exchange_weak(&inbox->newest, &newest, letter));
    tutti_bell_ring(inbox->bell);
}

int tutti_inbox_copy(struct tutti_inbox *inbox, const struct tutti_frame *frame,
                     const void *payload)
{
    struct tutti_letter *letter = tutti_letter_create(frame);
    if (!letter)
        return tutti_fail_memory();
    if (frame->bytes)
        memcpy(letter->payload, payload, frame->bytes);
    tutti_inbox_deliver(inbox, letter);
    return TUTTI_OK;
}

struct tutti_letter *tutti_inbox_take(struct tutti_inbox *inbox)
{
    struct tutti_letter *oldest = NULL;
    if (!atomic_load_explicit(&inbox->newest, memory_order_relaxed))
        return NULL;
    for (struct tutti_letter *letter = atomic_exchange(&inbox->newest, NULL), *next; letter;
         letter = next) {
        next = letter->next;
        letter->next = oldest;
        oldest = letter;
    }
    return oldest;
}
