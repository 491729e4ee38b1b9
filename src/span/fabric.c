/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/fabric.h"

#include <stdlib.h>
#include <strings.h>

#include "cuda/rdma.h"
#include "span/choice.h"
#include "util/number.h"
#include "util/sync.h"
#include "verbs/verbs.h"

/* Dead paths are given up sooner. This bounds the wait for a peer that has stopped trying. */
#define PROOF_DEADLINE (20 * TUTTI_SECOND)

static const struct fabric_medium verbs_medium = {"RDMA", tutti_verbs_prove, tutti_verbs_reach_gpu};

const char *tutti_fabric_wisher(const struct tutti_settings *settings)
{
    return settings->net_from_config ? "config->netName" : "NCCL_NET";
}

static int fabric_read_wish(const struct tutti_settings *settings, uint8_t *wish)
{
    const bool wants_verbs = strcasecmp(settings->net, "IB") == 0;
    const bool wants_tcp = strcasecmp(settings->net, "Socket") == 0;
    const bool wants_plugin = *settings->net && !wants_verbs && !wants_tcp;
    if (wants_verbs && settings->ib_disable)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "%s is IB, but NCCL_IB_DISABLE is set",
                          tutti_fabric_wisher(settings));
    *wish = wants_plugin                        ? WISH_PLUGIN
            : wants_verbs                       ? WISH_VERBS
            : wants_tcp || settings->ib_disable ? WISH_TCP
                                                : WISH_ANY;
    return TUTTI_OK;
}

static int fabric_measure(const char *bus, struct tutti_survey *survey)
{
    const char **names = calloc(survey->count, sizeof(*names));
    enum tutti_distance *distances = calloc(survey->count, sizeof(*distances));
    const int rc = names && distances ? TUTTI_OK : tutti_fail_memory();
    for (size_t i = 0; !rc && i < survey->count; i++)
        names[i] = survey->ports[i].device;
    if (!rc)
        tutti_distance_to_nics(bus, names, survey->count, distances);
    for (size_t i = 0; !rc && i < survey->count; i++)
        survey->ports[i].distance = distances[i];
    free(names);
    free(distances);
    return rc;
}

int tutti_fabric_rank_ports(const struct fabric_job *job, struct tutti_survey *survey)
{
    const int rc = job->setup->bus ? fabric_measure(job->setup->bus, survey) : TUTTI_OK;
    if (!rc)
        tutti_survey_sort(survey);
    return rc;
}

static int fabric_survey(struct fabric_job *job)
{
    int rc = tutti_survey_take(&job->member->settings, &job->survey);
    if (!rc)
        rc = tutti_verbs_sift(&job->survey);
    return rc ? rc : tutti_fabric_rank_ports(job, &job->survey);
}

static int fabric_count(struct fabric_job *job)
{
    job->index_of = calloc((size_t)job->member->ranks, sizeof(int));
    job->size_of = calloc((size_t)job->hosts, sizeof(int));
    if (!job->index_of || !job->size_of)
        return tutti_fail_memory();
    for (int rank = 0; rank < job->member->ranks; rank++)
        job->index_of[rank] = job->size_of[job->host_of[rank]]++;
    return TUTTI_OK;
}

static int fabric_meet(struct fabric_job *job)
{
    struct fabric_card mine = {.strict = job->member->settings.strict != 0};
    int rc = fabric_read_wish(&job->member->settings, &mine.wish);
    if (!rc)
        rc = fabric_count(job);
    if (!rc)
        rc = tutti_plugged_open(job, &mine);
    if (!rc && mine.wish < WISH_TCP)
        tutti_error_save(fabric_survey(job), &job->unfit);
    mine.mark = tutti_survey_mark(&job->survey);
    mine.has_hardware = job->survey.present;
    const int agreed = tutti_bootstrap_agree(job->world, rc);
    if (rc || agreed)
        return agreed ? agreed : rc;
    return tutti_bootstrap_gather(job->world, &mine, sizeof(mine), (void **)&job->cards);
}

int tutti_fabric_find_wish(const struct fabric_job *job, enum fabric_wish wish)
{
    for (int rank = 0; rank < job->member->ranks; rank++) {
        if (job->cards[rank].wish == wish)
            return rank;
    }
    return -1;
}

static bool fabric_has_hardware(const struct fabric_job *job)
{
    bool found = false;
    for (int rank = 0; rank < job->member->ranks; rank++)
        found |= job->cards[rank].has_hardware;
    return found;
}

/* Collective. */
static int fabric_any(const struct fabric_job *job, bool mine, bool *any)
{
    bool *all = NULL;
    const int rc = tutti_bootstrap_gather(job->world, &mine, sizeof(mine), (void **)&all);
    *any = !rc && memchr(all, true, (size_t)job->member->ranks);
    free(all);
    return rc;
}

/* Ranks of a host that like the same ports divide them. */
size_t tutti_fabric_share(struct fabric_job *job)
{
    const int me = job->member->rank;
    size_t index = 0;
    size_t others = 0;
    for (int rank = 0; rank < job->member->ranks; rank++) {
        if (rank == me)
            index = others;
        else if (job->host_of[rank] == job->host_of[me])
            others += job->cards[rank].mark == job->cards[me].mark;
    }
    return tutti_survey_share(&job->survey, index, others + 1);
}

/* A rank tries two of the next host's: the one on its own rail, as a rule, and one on another. */
static bool fabric_tries(const struct fabric_job *job, int rank, int other)
{
    const int host = job->host_of[other];
    const int size = job->size_of[host];
    const int index = job->index_of[rank];
    return host == (job->host_of[rank] + 1) % job->hosts &&
           (job->index_of[other] == index % size || job->index_of[other] == (index + 1) % size);
}

static int fabric_poll(const struct fabric_job *job, struct tutti_link *link)
{
    struct tutti_link *tcp = job->setup->tcp;
    int rc = tutti_member_check(job->member);
    if (!rc)
        rc = tcp->ops->poll(tcp);
    for (struct tutti_letter *letter = tutti_inbox_take(job->setup->inbox), *next; letter;
         letter = next) {
        next = letter->next;
        if (!rc && letter->frame.kind == TUTTI_FRAME_ASIDE)
            rc = link->ops->hear(link, letter);
        free(letter);
    }
    return rc ? rc : link->ops->poll(link);
}

/* Sets *awaited to a peer whose proof is under way, or -1. Fails only once there is none. */
static int fabric_review(const struct fabric_job *job, struct tutti_link *link, int *awaited)
{
    const int me = job->member->rank;
    struct tutti_error failure = {0};
    *awaited = -1;
    for (int peer = 0; peer < job->member->ranks; peer++) {
        if (!fabric_tries(job, me, peer) && !fabric_tries(job, peer, me))
            continue;
        const int rc = job->medium->prove(link, peer);
        if (rc == TUTTI_IN_PROGRESS)
            *awaited = peer;
        else if (rc && !failure.status)
            tutti_error_save(rc, &failure);
    }
    return *awaited < 0 ? tutti_error_restore(&failure) : TUTTI_OK;
}

int tutti_fabric_prove(const struct fabric_job *job, struct tutti_link *link)
{
    for (const uint64_t since = tutti_now();; tutti_back_off(since)) {
        const bool late = tutti_now() - since > PROOF_DEADLINE;
        int awaited = -1;
        int rc = fabric_poll(job, link);
        if (!rc)
            rc = fabric_review(job, link, &awaited);
        if (rc || awaited < 0)
            return rc;
        if (late)
            return tutti_fail(TUTTI_ERR_REMOTE, "rank %d did not answer over %s within %llu s",
                              awaited, job->medium->name, PROOF_DEADLINE / TUTTI_SECOND);
    }
}

/* Collective. *opened says that every rank got as far as the proof. */
static int fabric_attempt(struct fabric_job *job, uint64_t attempt, size_t rails, bool *opened,
                          struct tutti_link **linkp)
{
    const struct tutti_fabric_setup *setup = job->setup;
    const struct tutti_verbs_setup verbs = {job->member, setup->inbox, setup->tcp,  setup->comm,
                                            attempt,     setup->host,  setup->ferry};
    struct tutti_link *link = NULL;
    int rc = tutti_error_restore(&job->unfit);
    if (!rc)
        rc = tutti_verbs_create(&verbs, &job->survey, rails, &link);
    rc = tutti_bootstrap_agree(job->world, rc);
    *opened = !rc;
    if (!rc && link)
        rc = tutti_bootstrap_agree(job->world, tutti_fabric_prove(job, link));
    if (!rc)
        *linkp = link;
    else if (link)
        link->ops->destroy(link);
    return rc;
}

/* Where rails do not reach one another, or are cabled crosswise, each rank needs all of them. */
static int fabric_connect(struct fabric_job *job, struct tutti_link **linkp)
{
    const size_t share = job->unfit.status ? 0 : tutti_fabric_share(job);
    const size_t all = tutti_min(job->survey.count, TUTTI_RAILS);
    struct tutti_error first;
    bool opened;
    bool widens;
    tutti_error_save(fabric_attempt(job, 0, share, &opened, linkp), &first);
    if (!first.status || !opened || fabric_any(job, all > share, &widens) || !widens)
        return tutti_error_restore(&first);
    if (job->member->rank == 0)
        tutti_log(TUTTI_LOG_NET, "every rank now opens all its ports, since %s", first.text);
    return fabric_attempt(job, 1, all, &opened, linkp);
}

/*
 * Turns a failure that all ranks know into a warning, unless init itself has failed or a rank is
 * strict. A job makes many communicators, so only a process's first counts.
 */
int tutti_fabric_tolerate(const struct fabric_job *job, int status, enum tutti_message message,
                          const char *outcome, atomic_bool *warned)
{
    if (!status || tutti_bootstrap_is_broken(job->world))
        return status;
    const int rc = tutti_member_check(job->member);
    for (int rank = 0; !rc && rank < job->member->ranks; rank++) {
        if (job->cards[rank].strict)
            return tutti_fail_strictly(status, "a fast path between hosts cannot be used");
    }
    if (!rc && job->member->rank == 0 && !atomic_exchange(warned, true))
        tutti_warn(message, "%s: %s", outcome, tutti_error_text());
    return rc;
}

bool tutti_fabric_is_near(const struct fabric_job *job, const struct tutti_ib_port *port)
{
    const long level = job->member->settings.gdr_level;
    return port->distance <= (level == TUTTI_UNSET ? TUTTI_DISTANCE_SWITCHES : level);
}

static int fabric_try_gpu(const struct fabric_job *job, const struct tutti_ib_port *port,
                          struct tutti_fabric *fabric)
{
    const struct tutti_fabric_setup *setup = job->setup;
    const bool near = port && tutti_fabric_is_near(job, port);
    struct tutti_region region;
    if (!setup->bus || !port || (!near && job->member->settings.gdr_level != TUTTI_UNSET))
        return TUTTI_OK;
    if (!near)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "%s is not known to share a PCIe switch with the GPU at %s; "
                          "NCCL_NET_GDR_LEVEL=SYS allows any distance, and LOC ends this warning",
                          port->device, setup->bus);
    int rc = setup->device(setup->context, &region);
    if (rc)
        return rc;
    rc = job->medium->reach_gpu(fabric->link, &region, &fabric->enrolment);
    if (region.dmabuf >= 0)
        close(region.dmabuf);
    fabric->reaches_gpu = !rc;
    return rc;
}

int tutti_fabric_reach_gpu(const struct fabric_job *job, const struct tutti_ib_port *port,
                           struct tutti_fabric *fabric)
{
    static atomic_bool warned;
    const int rc = tutti_bootstrap_agree(job->world, fabric_try_gpu(job, port, fabric));
    if (job->setup->bus)
        tutti_log(TUTTI_LOG_NET, "rank %d %s", job->member->rank,
                  fabric->reaches_gpu ? "uses GPUDirect RDMA" : "stages through host memory");
    return tutti_fabric_tolerate(job, rc, TUTTI_MESSAGE_RDMA_UNUSED,
                                 "GPUDirect RDMA is unused, so data is staged in host memory",
                                 &warned);
}

static int fabric_choose(struct fabric_job *job, struct tutti_fabric *fabric)
{
    static atomic_bool warned;
    const int insists = tutti_fabric_find_wish(job, WISH_VERBS);
    const int declines = tutti_fabric_find_wish(job, WISH_TCP);
    if (insists >= 0 && declines >= 0)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "NCCL_NET or config->netName is IB on rank %d, but one of those or "
                          "NCCL_IB_DISABLE asks for TCP on rank %d",
                          insists, declines);
    if (declines >= 0 || (insists < 0 && !fabric_has_hardware(job)))
        return TUTTI_OK;
    const int rc = fabric_connect(job, &fabric->link);
    fabric->wire = &tutti_wire_verbs;
    if (!rc)
        return tutti_fabric_reach_gpu(job, tutti_verbs_farthest(fabric->link), fabric);
    if (insists >= 0)
        return tutti_fail(rc, "%s is IB, but %s", tutti_fabric_wisher(&job->member->settings),
                          tutti_error_text());
    return tutti_fabric_tolerate(job, rc, TUTTI_MESSAGE_RDMA_UNUSED,
                                 "RDMA hardware is present but unused, so hosts talk over TCP",
                                 &warned);
}

int tutti_fabric_create(const struct tutti_fabric_setup *setup, struct tutti_fabric *fabric)
{
    const struct tutti_meeting *meeting = setup->meeting;
    struct fabric_job job = {setup,      meeting->member,        meeting->world, meeting->host_of,
                             .hosts = 1, .medium = &verbs_medium};
    *fabric = (struct tutti_fabric){0};
    for (int rank = 0; rank < job.member->ranks; rank++)
        job.hosts += job.host_of[rank] == job.hosts;
    if (job.hosts == 1)
        return TUTTI_OK;
    int rc = fabric_meet(&job);
    if (!rc)
        rc = tutti_plugged_choose(&job, fabric);
    tutti_plugin_close(job.plugin);
    if (!rc && !fabric->link)
        rc = fabric_choose(&job, fabric);
    if (rc && fabric->link) {
        fabric->link->ops->destroy(fabric->link);
        *fabric = (struct tutti_fabric){0};
    }
    free(job.index_of);
    free(job.size_of);
    free(job.cards);
    free(job.survey.ports);
    return rc;
}
