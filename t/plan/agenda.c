/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "agenda.h"

#include <stdlib.h>

void agenda_start(struct agenda *agenda, int ranks)
{
    *agenda = (struct agenda){.slow_kind = (int)random_below(AGENDA_KINDS + 1)};
    agenda->late_rank = random_below(4) ? (int)random_below((uint64_t)ranks) : -1;
    agenda->newest_first = ranks > AGENDA_CROWD || random_below(3) == 0;
}

void agenda_add(struct agenda *agenda, struct event event)
{
    struct bag *bag =
        &agenda->bags[2 * (event.rank == agenda->late_rank) + (event.kind == agenda->slow_kind)];
    if (bag->count == bag->capacity)
        bag->events = check_grow(bag->events, &bag->capacity, sizeof(event));
    bag->events[bag->count++] = event;
}

bool agenda_next(struct agenda *agenda, struct event *event)
{
    for (size_t i = 0; i < LENGTH(agenda->bags) && !*check_fault; i++) {
        struct bag *bag = &agenda->bags[i];
        if (!bag->count)
            continue;
        const size_t chosen = agenda->newest_first ? bag->count - 1 : random_below(bag->count);
        *event = bag->events[chosen];
        bag->events[chosen] = bag->events[--bag->count];
        return true;
    }
    for (size_t i = 0; i < LENGTH(agenda->bags); i++)
        free(agenda->bags[i].events);
    return false;
}
