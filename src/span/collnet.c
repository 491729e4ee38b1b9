/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Forms the groups of a CollNet plugin: one for each rail, as far as every host has a device for
 * it. A device thus has one listener and one group, through which all of its host's ranks go.
 */
#include "config.h"

#include "plugin/collnet.h"

#include <stdlib.h>

#include "span/choice.h"

enum {
    CHOICES = 16
};

struct collnet_card {
    struct tutti_switch offer;
    int count;
    int choices[CHOICES]; /* among its host's devices, best first */
};

struct collnet_ticket {
    alignas(16) char handle[TUTTI_PLUGIN_HANDLE];
    uint32_t largest;
    bool takes_gpu;
};

struct collnet_job {
    const struct fabric_job *job;
    const struct tutti_fabric *fabric;
    const struct tutti_map *map;
    const struct tutti_plugin_device *devices;
    struct tutti_survey survey;
    struct tutti_switch terms;
    const struct tutti_ib_port *port; /* this rank's, if it is in a group */
};

/* A slower device would hold every call up, so it is no choice. */
static int collnet_introduce(struct collnet_job *self, struct collnet_card *mine)
{
    const struct tutti_survey *survey = &self->survey;
    size_t count = 0;
    int fastest = 0;
    int rc = self->job->member->settings.collnet > 0
                 ? tutti_collnet_open(self->fabric->link, &mine->offer, &self->devices, &count)
                 : tutti_fail(TUTTI_ERR_USAGE, "it is not enabled on every rank");
    if (!rc)
        rc = tutti_plugged_survey(self->job, self->devices, count, &self->survey);
    for (size_t i = 0; !rc && i < survey->count; i++)
        fastest = survey->ports[i].rate > fastest ? survey->ports[i].rate : fastest;
    for (size_t i = 0; !rc && i < survey->count && mine->count < CHOICES; i++) {
        if (survey->ports[i].rate == fastest)
            mine->choices[mine->count++] = survey->ports[i].ordinal;
    }
    return rc;
}

/* Each rail takes its best choice that is left. Returns how many get one. */
static int collnet_deal(const struct tutti_map *map, const struct collnet_card *cards, int host,
                        int taken[CHOICES])
{
    int rails = 0;
    for (; rails < map->rails && rails < CHOICES; rails++) {
        const struct collnet_card *card = &cards[tutti_map_on_rail(map, host, rails)];
        int rival = -1;
        for (int i = 0; i < card->count && rival < rails; i++) {
            taken[rails] = card->choices[i];
            for (rival = 0; taken[rival] != taken[rails];)
                rival++;
        }
        if (rival < rails)
            break;
    }
    return rails;
}

static void collnet_settle(struct collnet_job *self, const struct collnet_card *cards)
{
    const struct tutti_map *map = self->map;
    const int rank = self->job->member->rank;
    const int rail = tutti_map_rail_of(map, rank);
    struct tutti_switch *terms = &self->terms;
    int taken[CHOICES];
    *terms = cards->offer;
    for (const struct collnet_card *card = cards; card < cards + map->ranks; card++) {
        for (int op = 0; op < TUTTI_AVG; op++)
            terms->types[op] &= card->offer.types[op];
        terms->gathers &= card->offer.gathers;
        terms->scatters &= card->offer.scatters;
    }
    terms->rails = map->rails;
    for (int host = 0; host < map->hosts; host++)
        terms->rails = (int)tutti_min(terms->rails, collnet_deal(map, cards, host, taken));
    collnet_deal(map, cards, map->host_of[rank], taken);
    for (size_t i = 0; rail < terms->rails && i < self->survey.count; i++) {
        if (self->survey.ports[i].ordinal == taken[rail])
            self->port = &self->survey.ports[i];
    }
}

/* Collective. */
static int collnet_meet(struct collnet_job *self)
{
    struct tutti_bootstrap *world = self->job->world;
    struct collnet_card mine;
    struct collnet_card *cards = NULL;
    memset(&mine, 0, sizeof(mine));
    int rc = tutti_bootstrap_agree(world, collnet_introduce(self, &mine));
    if (!rc)
        rc = tutti_bootstrap_gather(world, &mine, sizeof(mine), (void **)&cards);
    if (!rc)
        collnet_settle(self, cards);
    free(cards);
    return rc;
}

static int collnet_listen(const struct collnet_job *self, struct collnet_ticket *mine)
{
    const struct tutti_plugin_device *device = &self->devices[self->port->ordinal];
    mine->largest = device->largest;
    mine->takes_gpu = self->fabric->reaches_gpu && device->takes_gpu &&
                      tutti_fabric_is_near(self->job, self->port);
    tutti_log(TUTTI_LOG_NET, "rank %d joins one of %d CollNet groups, on device %d (%s)",
              self->job->member->rank, self->terms.rails, device->index, device->name);
    return tutti_collnet_listen(self->fabric->link, device, mine->handle);
}

static int collnet_join(const struct collnet_job *self, struct collnet_ticket *tickets,
                        void **handles)
{
    const struct tutti_map *map = self->map;
    const int rank = self->job->member->rank;
    for (int host = 0; host < map->hosts; host++)
        handles[host] = tickets[tutti_map_on_rail(map, host, tutti_map_rail_of(map, rank))].handle;
    struct tutti_collnet_group group = {handles, map->hosts, map->host_of[rank],
                                        self->terms.reaches_gpu};
    return tutti_collnet_join(self->fabric->link, &group);
}

/* Collective. A join cannot be broken off, so nothing else may fail once any has begun. */
static int collnet_form_groups(struct collnet_job *self)
{
    struct tutti_bootstrap *world = self->job->world;
    struct collnet_ticket mine;
    struct collnet_ticket *tickets = NULL;
    void **handles = calloc((size_t)self->map->hosts, sizeof(*handles));
    memset(&mine, 0, sizeof(mine));
    int rc = !handles ? tutti_fail_memory() : self->port ? collnet_listen(self, &mine) : TUTTI_OK;
    rc = tutti_bootstrap_agree(world, rc);
    if (!rc)
        rc = tutti_bootstrap_gather(world, &mine, sizeof(mine), (void **)&tickets);
    self->terms.largest = UINT32_MAX;
    self->terms.reaches_gpu = mine.takes_gpu;
    for (int rank = 0; !rc && rank < self->map->ranks; rank++) {
        if (tickets[rank].largest)
            self->terms.largest = (uint32_t)tutti_min(self->terms.largest, tickets[rank].largest);
    }
    if (!rc && handles)
        rc = tutti_bootstrap_agree(world,
                                   self->port ? collnet_join(self, tickets, handles) : TUTTI_OK);
    free((void *)handles);
    free(tickets);
    return rc;
}

int tutti_collnet_convene(const struct fabric_job *job, const struct tutti_fabric *fabric)
{
    struct collnet_job self = {job, fabric, .map = job->setup->map};
    int rc = collnet_meet(&self);
    if (!rc)
        rc = collnet_form_groups(&self);
    if (rc)
        tutti_collnet_close(fabric->link);
    else
        job->setup->map->collnet = self.terms;
    free(self.survey.ports);
    return rc;
}
