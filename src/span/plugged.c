/* SPDX-License-Identifier: BSD-3-Clause */
/* Tries a network plugin as the link between hosts. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>

#include "cuda/rdma.h"
#include "span/choice.h"

static_assert((int)TUTTI_RAILS <= (int)TUTTI_PLUGIN_LANES, "a share fits into the lanes");

/* What each rank tells the others once it has its devices. */
struct plugged_terms {
    char name[54];
    uint8_t lanes;
    bool wants_switch;
    uint32_t largest;
};

static const struct fabric_medium medium = {"the plugin", tutti_plugin_prove,
                                            tutti_plugin_reach_gpu};

int tutti_plugged_open(struct fabric_job *job, struct fabric_card *mine)
{
    const struct tutti_settings *settings = &job->member->settings;
    const struct tutti_secret name =
        tutti_secret_derive(job->setup->meeting->secret, "plugin", "", 0);
    uint64_t comm;
    memcpy(&comm, name.bytes, sizeof(comm));
    mine->names_net = *settings->net && mine->wish != WISH_PLUGIN;
    if (mine->names_net)
        return TUTTI_OK;
    const int rc = tutti_plugin_open(settings, comm, &job->plugin);
    /* A plugin that merely happens to be installed may be one that heeds NCCL_IB_DISABLE. */
    mine->has_plugin = job->plugin || (rc && (*settings->net_plugin || !settings->ib_disable));
    tutti_error_save(rc || job->plugin ? rc : tutti_fail(TUTTI_ERR_SYSTEM, "there is no plugin"),
                     &job->unplugged);
    if (job->plugin || mine->wish != WISH_PLUGIN)
        return TUTTI_OK;
    return tutti_fail(
        TUTTI_ERR_ARGUMENT,
        "%s is \"%s\", but must be IB or Socket, or the name of a plugin that works: %s",
        tutti_fabric_wisher(settings), settings->net, job->unplugged.text);
}

int tutti_plugged_survey(const struct fabric_job *job, const struct tutti_plugin_device *devices,
                         size_t count, struct tutti_survey *survey)
{
    *survey = (struct tutti_survey){calloc(count, sizeof(*survey->ports)), .count = count};
    if (!survey->ports)
        return tutti_fail_memory();
    for (size_t i = 0; i < count; i++) {
        struct tutti_ib_port *port = &survey->ports[i];
        snprintf(port->device, sizeof(port->device), "%s",
                 *devices[i].bus ? devices[i].bus : devices[i].name);
        port->ordinal = (int)i;
        port->rate = devices[i].speed / 1000;
    }
    return tutti_fabric_rank_ports(job, survey);
}

/* Collective. Leaves the job with a survey of the plugin's devices, and with everyone's marks. */
static int plugged_meet(struct fabric_job *job, struct fabric_card mine)
{
    size_t count;
    int rc = tutti_error_restore(&job->unplugged);
    if (!rc) {
        const struct tutti_plugin_device *devices = tutti_plugin_devices(job->plugin, &count);
        rc = tutti_plugged_survey(job, devices, count, &job->survey);
    }
    mine.mark = tutti_survey_mark(&job->survey);
    rc = tutti_bootstrap_agree(job->world, rc);
    return rc ? rc : tutti_bootstrap_gather(job->world, &mine, sizeof(mine), (void **)&job->cards);
}

/* Collective. Turns this rank's terms into those of all. */
static int plugged_settle(const struct fabric_job *job, struct plugged_terms *terms)
{
    struct plugged_terms *all = NULL;
    int rc = tutti_bootstrap_gather(job->world, terms, sizeof(*terms), (void **)&all);
    for (int rank = 0; !rc && rank < job->member->ranks; rank++) {
        terms->lanes = (uint8_t)tutti_max(terms->lanes, all[rank].lanes);
        terms->largest = (uint32_t)tutti_min(terms->largest, all[rank].largest);
        terms->wants_switch |= all[rank].wants_switch;
        if (strcmp(all[rank].name, all->name) != 0)
            rc = tutti_fail(TUTTI_ERR_SYSTEM, "rank 0 has the plugin %s, but rank %d has %s",
                            all->name, rank, all[rank].name);
    }
    free(all);
    return rc;
}

/* Collective. A rank with fewer devices than there are lanes uses them in turn. */
static int plugged_deal(struct fabric_job *job, struct tutti_plugin_setup *setup,
                        struct plugged_terms *terms)
{
    size_t count;
    const struct tutti_plugin_device *devices = tutti_plugin_devices(job->plugin, &count);
    const size_t share = tutti_fabric_share(job);
    *terms = (struct plugged_terms){.lanes = (uint8_t)share,
                                    .wants_switch = job->member->settings.collnet > 0,
                                    .largest = UINT32_MAX};
    snprintf(terms->name, sizeof(terms->name), "%s", tutti_plugin_name(job->plugin));
    for (size_t i = 0; i < TUTTI_PLUGIN_LANES; i++) {
        const struct tutti_plugin_device *device = &devices[job->survey.ports[i % share].ordinal];
        setup->lanes[i] = device;
        terms->largest = (uint32_t)tutti_min(terms->largest, device->largest);
        if (i < share)
            tutti_log(TUTTI_LOG_NET, "rank %d uses device %d of the plugin (%s, %d Mb/s)",
                      job->member->rank, device->index, device->name, device->speed);
    }
    const int rc = plugged_settle(job, terms);
    setup->lane_count = terms->lanes;
    setup->largest = terms->largest;
    return rc;
}

/* Collective. */
static int plugged_connect(struct fabric_job *job, const struct tutti_plugin_setup *setup,
                           struct tutti_link **linkp)
{
    struct tutti_link *link = NULL;
    int rc = tutti_bootstrap_agree(job->world, tutti_plugin_link(job->plugin, setup, &link));
    job->plugin = NULL;
    if (!rc)
        rc = tutti_bootstrap_agree(job->world, tutti_fabric_prove(job, link));
    if (!rc)
        *linkp = link;
    else if (link)
        link->ops->destroy(link);
    return rc;
}

/* Collective. All of a rank's ports are equally far. */
static int plugged_extend(const struct fabric_job *job, const struct tutti_plugin_setup *setup,
                          bool wants_switch, struct tutti_fabric *fabric)
{
    static atomic_bool warned;
    bool takes_gpu = true;
    for (int i = 0; i < setup->lane_count; i++)
        takes_gpu &= setup->lanes[i]->takes_gpu;
    fabric->wire = &tutti_wire_plugin;
    const int rc = tutti_fabric_reach_gpu(job, takes_gpu ? job->survey.ports : NULL, fabric);
    if (rc || !wants_switch)
        return rc;
    return tutti_fabric_tolerate(
        job, tutti_collnet_convene(job, fabric), TUTTI_MESSAGE_PLUGIN_UNUSED,
        "CollNet is unused, so the ranks reduce between hosts themselves", &warned);
}

/* Collective. It works on a copy of the job, whose survey and cards are those of verbs. */
static int plugged_try(struct fabric_job *whole, struct tutti_fabric *fabric)
{
    const struct tutti_fabric_setup *given = whole->setup;
    struct tutti_plugin_setup setup = {.member = whole->member,
                                       .inbox = given->inbox,
                                       .tcp = given->tcp,
                                       .comm = given->comm,
                                       .host = given->host,
                                       .enter = given->bus ? tutti_rdma_enter : NULL,
                                       .gpu = given->bus ? tutti_rdma_context() : NULL};
    struct plugged_terms terms;
    struct fabric_job job = *whole;
    job.medium = &medium;
    job.survey = (struct tutti_survey){0};
    job.cards = NULL;
    int rc = plugged_meet(&job, whole->cards[whole->member->rank]);
    if (!rc)
        rc = plugged_deal(&job, &setup, &terms);
    if (!rc)
        rc = plugged_connect(&job, &setup, &fabric->link);
    if (!rc)
        rc = plugged_extend(&job, &setup, terms.wants_switch, fabric);
    whole->plugin = job.plugin;
    free(job.survey.ports);
    free(job.cards);
    return rc;
}

int tutti_plugged_choose(struct fabric_job *job, struct tutti_fabric *fabric)
{
    static atomic_bool warned;
    const int insists = tutti_fabric_find_wish(job, WISH_PLUGIN);
    int declines = -1;
    bool present = false;
    for (int rank = job->member->ranks - 1; rank >= 0; rank--) {
        declines = job->cards[rank].names_net ? rank : declines;
        present |= job->cards[rank].has_plugin;
    }
    if (insists >= 0 && declines >= 0)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "NCCL_NET or config->netName names a plugin on rank %d, but IB or Socket "
                          "on rank %d",
                          insists, declines);
    if (declines >= 0 || !present)
        return TUTTI_OK;
    const int rc = plugged_try(job, fabric);
    if (!rc || fabric->link)
        return rc;
    if (insists >= 0)
        return tutti_fail(rc, "NCCL_NET or config->netName names a plugin, but %s",
                          tutti_error_text());
    return tutti_fabric_tolerate(job, rc, TUTTI_MESSAGE_PLUGIN_UNUSED,
                                 "the network plugin is unused, so hosts talk over verbs or TCP",
                                 &warned);
}
