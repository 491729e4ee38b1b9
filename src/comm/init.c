/* SPDX-License-Identifier: BSD-3-Clause */
/* Joins a rank to its communicator. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>

#include "comm/annex.h"
#include "net/ledger.h"
#include "net/roster.h"
#include "plugin/plugin.h"
#include "span/span.h"
#include "util/sync.h"
#include "util/trace.h"

/* What each rank tells all others. */
struct terms {
    uint64_t host;
    uint64_t kernel;
    uint16_t protocol; /* these two must be the same on all */
    uint16_t flag_bits;
    uint16_t on_gpu;
    uint8_t shm_disable;
    uint8_t eager;
};

/* Where the ranks are. The arrays are by rank, but for the circle's. */
struct census {
    int *host_of;
    bool *on_gpu;
    int *near_ranks;
    struct tutti_circle near; /* the communicator takes it over */
    int machine_ranks;
    bool mixed;
    bool shm_disable; /* on any rank */
};

static long init_first_set(long a, long b, long c)
{
    return a > 0 ? a : b > 0 ? b : c;
}

/* The traffic class is RoCE's type of service, and InfiniBand's service level. */
static void init_take_network(struct tutti_settings *settings, const struct tutti_options *options)
{
    settings->net_from_config = !*settings->net && *options->net;
    if (settings->net_from_config)
        snprintf(settings->net, sizeof(settings->net), "%s", options->net);
    if (settings->collnet == TUTTI_UNSET)
        settings->collnet = options->collnet;
    settings->traffic_class = options->traffic_class > 0 ? options->traffic_class : TUTTI_UNSET;
    if (settings->ib_traffic_class < 0)
        settings->ib_traffic_class = options->traffic_class > 0 ? options->traffic_class : 0;
    if (settings->ib_service_level < 0)
        settings->ib_service_level =
            options->traffic_class > 0 && options->traffic_class < 16 ? options->traffic_class : 0;
}

void tutti_comm_configure(struct tutti_comm *comm, int rank, int ranks, int device,
                          struct tutti_options options)
{
    struct tutti_settings *settings = &comm->member.settings;
    comm->member.rank = rank;
    comm->member.ranks = ranks;
    int rc = tutti_settings_read(settings);
    tutti_host_key(settings, comm->host_key);
    if (settings->blocking != TUTTI_UNSET)
        options.blocking = settings->blocking;
    if (settings->rma_contexts != TUTTI_UNSET)
        options.contexts = (int)settings->rma_contexts;
    if (settings->rma_eager != TUTTI_UNSET)
        options.eager = settings->rma_eager;
    comm->options = options;
    settings->min_ctas =
        init_first_set(settings->min_ctas, settings->min_channels, options.min_ctas);
    settings->max_ctas =
        init_first_set(settings->max_ctas, settings->max_channels, options.max_ctas);
    if (settings->cluster_size < 0)
        settings->cluster_size = options.cluster_size;
    init_take_network(settings, &options);
    if (*options.name)
        snprintf(comm->member.label, sizeof(comm->member.label), "comm \"%s\": ", options.name);
    if (!rc && device != TUTTI_NO_DEVICE)
        rc = tutti_gpu_locate(settings, device, &comm->place);
    tutti_error_save(rc, &comm->unfit);
}

void tutti_comm_take_ids(struct tutti_comm *comm, struct tutti_id *ids, int count)
{
    comm->ids = ids;
    comm->id_count = count;
    comm->secret = tutti_secret_derive(&ids->venue.secret, "comm", "", 0);
}

static int init_compare(const struct terms *first, const struct terms *other, int rank)
{
    if (first->protocol != other->protocol || first->flag_bits != other->flag_bits)
        return tutti_fail(TUTTI_ERR_USAGE, "%s differs between rank 0 and rank %d",
                          first->protocol != other->protocol ? "TUTTI_PROTOCOL" : "TUTTI_FLAG_BITS",
                          rank);
    return TUTTI_OK;
}

/* Numbers the hosts as their first ranks come. firsts is a hash table of ranks plus one. */
static void census_number_hosts(struct census *census, const struct terms *all, int ranks,
                                int *firsts)
{
    const size_t slots = 2 * (size_t)ranks;
    for (int rank = 0, hosts = 0; rank < ranks; rank++) {
        size_t slot = all[rank].host % slots;
        while (firsts[slot] && all[firsts[slot] - 1].host != all[rank].host)
            slot = (slot + 1) % slots;
        census->host_of[rank] = firsts[slot] ? census->host_of[firsts[slot] - 1] : hosts++;
        if (!firsts[slot])
            firsts[slot] = rank + 1;
    }
}

static int census_fill(struct census *census, const struct tutti_member *member,
                       const struct terms *all)
{
    const struct terms *mine = &all[member->rank];
    const size_t ranks = (size_t)member->ranks;
    int *firsts = calloc(2 * ranks, sizeof(*firsts));
    census->host_of = calloc(ranks, sizeof(*census->host_of));
    census->on_gpu = calloc(ranks, sizeof(*census->on_gpu));
    census->near.ranks = census->near_ranks = calloc(ranks, sizeof(*census->near_ranks));
    int rc = firsts && census->host_of && census->on_gpu && census->near_ranks
                 ? TUTTI_OK
                 : tutti_fail_memory();
    if (!rc)
        census_number_hosts(census, all, member->ranks, firsts);
    free(firsts);
    for (int rank = 0; !rc && rank < member->ranks; rank++) {
        census->on_gpu[rank] = all[rank].on_gpu;
        census->mixed |= all[rank].on_gpu != mine->on_gpu;
        census->shm_disable |= all[rank].shm_disable;
        census->machine_ranks += all[rank].kernel == mine->kernel;
        if (rank == member->rank)
            census->near.index = census->near.count;
        if (all[rank].host == mine->host)
            census->near_ranks[census->near.count++] = rank;
        rc = init_compare(&all[0], &all[rank], rank);
    }
    return rc;
}

static int census_locate(struct tutti_member *member, struct tutti_bootstrap *world)
{
    struct tutti_whereabouts mine = {.pid = getpid()};
    gethostname(mine.host, sizeof(mine.host));
    return tutti_bootstrap_gather(world, &mine, sizeof(mine), (void **)&member->whereabouts);
}

static int census_take(struct census *census, struct tutti_comm *comm,
                       struct tutti_bootstrap *world)
{
    const struct tutti_settings *settings = &comm->member.settings;
    struct terms mine = {0,
                         0,
                         settings->protocol,
                         settings->flag_bits,
                         comm->place.context != NULL,
                         settings->shm_disable != 0,
                         comm->options.eager};
    struct terms *all = NULL;
    memcpy(&mine.host, comm->host_key, sizeof(mine.host));
    tutti_kernel_key((unsigned char *)&mine.kernel);
    int rc = tutti_bootstrap_agree(world, tutti_error_restore(&comm->unfit));
    if (!rc)
        rc = tutti_bootstrap_gather(world, &mine, sizeof(mine), (void **)&all);
    if (!rc)
        rc = census_locate(&comm->member, world);
    if (!rc)
        rc = census_fill(census, &comm->member, all);
    comm->near = census->near;
    for (int rank = 0; !rc && rank < comm->member.ranks; rank++)
        comm->options.eager |= all[rank].eager;
    free(all);
    return rc;
}

static void census_free(struct census *census)
{
    free(census->host_of);
    free(census->on_gpu);
}

static int init_executor(struct tutti_comm *comm, struct tutti_bootstrap *bootstrap)
{
    if (comm->place.context)
        return tutti_gpu_create(&comm->member, comm->place, bootstrap, &comm->gpu);
    return tutti_host_create(&comm->member, bootstrap, &comm->host);
}

static int init_island(struct tutti_comm *comm, struct tutti_bootstrap *star)
{
    struct tutti_member *member = &comm->member;
    const int rc =
        member->roster ? TUTTI_OK : tutti_roster_create(star, member->ranks, &member->roster);
    return rc ? rc : tutti_bootstrap_agree(star, init_executor(comm, star));
}

/* Pods count only if every rank finds one of the same size. */
static int init_find_pod(struct tutti_comm *comm, const struct tutti_meeting *meeting,
                         const struct census *census, int *pod)
{
    int *all = NULL;
    *pod = 1;
    if (census->mixed || !comm->place.context || comm->member.ranks < 4)
        return TUTTI_OK;
    int rc = meeting->near ? tutti_gpu_find_pod(comm->place, meeting->near, census->near.count, pod)
                           : TUTTI_OK;
    if (!comm->member.settings.pods)
        *pod = 1;
    if (!rc)
        rc = tutti_bootstrap_gather(meeting->world, pod, sizeof(*pod), (void **)&all);
    for (int rank = 0; !rc && rank < comm->member.ranks; rank++)
        *pod = all[rank] == all[0] ? *pod : 1;
    free(all);
    return rc;
}

static int init_span(struct tutti_comm *comm, const struct tutti_meeting *meeting, int pod)
{
    struct tutti_span *span;
    int rc = tutti_span_create(meeting, pod, &span);
    if (rc)
        return rc;
    rc = comm->place.context ? tutti_gpu_create_spanning(meeting, comm->place, span, &comm->gpu)
                             : tutti_span_connect(span, meeting, NULL, TUTTI_OK);
    if (!rc || !comm->place.context)
        comm->span = span;
    return tutti_bootstrap_agree(meeting->world, rc);
}

/* Undoes a try at the GPU ranks of one host, if it has found no peer access. */
static bool init_keeps_try(struct tutti_comm *comm)
{
    if (tutti_gpu_has_peer_access(comm->gpu))
        return true;
    tutti_gpu_destroy(comm->gpu, TUTTI_DESTROYED);
    comm->gpu = NULL;
    comm->span = NULL;
    return false;
}

/* Ranks of one host and one kind are an island, unless they are in pods or may share no memory. */
static int init_choose(struct tutti_comm *comm, const struct tutti_meeting *meeting,
                       const struct census *census)
{
    const bool alike = census->near.count == comm->member.ranks && !census->mixed;
    int pod;
    int rc = init_find_pod(comm, meeting, census, &pod);
    if (rc)
        return rc;
    if (!alike || pod > 1 || (census->shm_disable && !comm->place.context)) {
        rc = init_span(comm, meeting, pod);
        if (rc || !alike || census->shm_disable || init_keeps_try(comm))
            return rc;
    }
    rc = init_island(comm, meeting->near);
    if (!rc && census->shm_disable && !init_keeps_try(comm))
        return init_span(comm, meeting, 1);
    /* A split of an island needs no tree. */
    if (!rc) {
        tutti_tree_destroy(comm->tree);
        comm->tree = NULL;
    }
    return rc;
}

static int init_settle(struct tutti_comm *comm, struct tutti_bootstrap *world,
                       const struct census *census)
{
    struct tutti_bootstrap *near;
    int rc = tutti_comm_convene_near(comm, &comm->secret, world, &near);
    const struct tutti_meeting meeting = {.member = &comm->member,
                                          .secret = &comm->secret,
                                          .world = world,
                                          .near = near,
                                          .host_of = census->host_of,
                                          .on_gpu = census->on_gpu,
                                          .shm_disable = census->shm_disable,
                                          .machine_ranks = census->machine_ranks};
    /* Either one lets later rounds tell a rank that is late from one that is gone. */
    if (!rc)
        rc = comm->tree ? tutti_tree_survey(comm->tree, world)
                        : tutti_roster_create(world, comm->member.ranks, &comm->member.roster);
    if (!rc)
        rc = init_choose(comm, &meeting, census);
    if (near != world)
        tutti_bootstrap_destroy(near);
    return rc;
}

/* Meeting may change the secret, so this comes before it and after it. */
static void init_identify(struct tutti_comm *comm)
{
    const struct tutti_secret name = tutti_secret_derive(&comm->secret, "status", "", 0);
    uint64_t id;
    memcpy(&id, name.bytes, sizeof(id));
    tutti_ledger_identify(&comm->member, id);
    tutti_log_set_subject(id, comm->member.rank);
}

static int init_together(struct tutti_comm *comm)
{
    struct tutti_bootstrap *world = NULL;
    struct census census = {0};
    int rc = tutti_comm_meet(comm, &world);
    init_identify(comm);
    if (!rc && world)
        rc = census_take(&census, comm, world);
    if (comm->unfit.status)
        rc = tutti_error_restore(&comm->unfit);
    if (!rc)
        rc = world ? init_settle(comm, world, &census) : init_executor(comm, NULL);
    census_free(&census);
    tutti_bootstrap_destroy(world);
    return !rc && comm->options.eager ? tutti_annex_open_early(comm) : rc;
}

static void init_announce(const struct tutti_comm *comm, uint64_t since)
{
    const struct tutti_member *member = &comm->member;
    const struct tutti_settings *settings = &member->settings;
    const long as = settings->nccl_version;
    if (member->rank == 0)
        tutti_log(TUTTI_LOG_VERSION, "version " TUTTI_BUILD_VERSION ", as NCCL version %ld.%ld.%ld",
                  as / 10000, as / 100 % 100, as % 100);
    tutti_plugin_note_tuner(settings);
    if (settings->ib_traffic_class || settings->ib_service_level)
        tutti_log(TUTTI_LOG_NET, "%srank %d has traffic class %ld and service level %ld for RDMA",
                  member->label, member->rank, settings->ib_traffic_class,
                  settings->ib_service_level);
    tutti_log(TUTTI_LOG_INFO,
              "%scomm %p rank %d nranks %d cudaDev %d path %s - Init COMPLETE in %.1f ms",
              member->label, (const void *)comm, member->rank, member->ranks, comm->place.device,
              tutti_comm_path(comm), (double)(tutti_now() - since) / TUTTI_MILLISECOND);
}

int tutti_comm_connect(struct tutti_comm *comm, int status)
{
    static atomic_bool logged;
    const uint64_t since = tutti_now();
    tutti_log_set_device(comm->place.device);
    if (tutti_log_wants(TUTTI_LOG_ENV) && !atomic_exchange(&logged, true))
        tutti_settings_log();
    tutti_trace_start();
    const bool traced = tutti_trace_begin("ncclCommInit", 0);
    init_identify(comm);
    tutti_ledger_open(&comm->member, comm->options.name,
                      comm->place.context ? comm->place.device : -1);
    const int rc = status ? status : init_together(comm);
    tutti_log_set_subject(0, 0);
    tutti_trace_end(traced);
    free(comm->ids);
    comm->ids = NULL;
    if (rc) {
        tutti_member_fail(&comm->member, rc);
        /* A nonblocking handle stays, but must not look alive to a neighbour that waits for it. */
        tutti_tree_destroy(comm->tree);
        comm->tree = NULL;
    } else {
        tutti_ledger_set_path(&comm->member, tutti_comm_path(comm));
        tutti_ledger_set_phase(&comm->member, TUTTI_PHASE_READY);
        init_announce(comm, since);
    }
    comm->connected = !rc;
    atomic_fetch_and(&comm->bars, ~TUTTI_BAR_STARTING);
    enum tutti_comm_state starting = TUTTI_COMM_STARTING;
    atomic_compare_exchange_strong(&comm->state, &starting, TUTTI_COMM_STARTED);
    return tutti_member_check(&comm->member);
}
