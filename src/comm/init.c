/* SPDX-License-Identifier: BSD-3-Clause */
/* Joins a rank to its communicator. */
#include "config.h"

#include <stdlib.h>

#include "comm/comm.h"
#include "net/roster.h"
#include "util/sync.h"

/* What all ranks must have in common. */
struct terms {
    char host_id[sizeof(((struct tutti_settings *)0)->host_id)];
    long protocol;
    long flag_bits;
    long on_gpu;
};

static long init_first_set(long a, long b, long c)
{
    return a > 0 ? a : b > 0 ? b : c;
}

void tutti_comm_configure(struct tutti_comm *comm, int rank, int ranks, int device,
                          struct tutti_options options)
{
    struct tutti_settings *settings = &comm->member.settings;
    comm->member.rank = rank;
    comm->member.ranks = ranks;
    int rc = tutti_settings_read(settings);
    tutti_log_configure((enum tutti_log_level)settings->debug, settings->debug_file);
    if (settings->blocking != TUTTI_UNSET)
        options.blocking = settings->blocking;
    comm->options = options;
    settings->min_ctas =
        init_first_set(settings->min_ctas, settings->min_channels, options.min_ctas);
    settings->max_ctas =
        init_first_set(settings->max_ctas, settings->max_channels, options.max_ctas);
    if (!rc && device != TUTTI_NO_DEVICE)
        rc = tutti_gpu_locate(settings, device, &comm->place);
    tutti_error_save(rc, &comm->unfit);
}

static int init_compare(const struct terms *first, const struct terms *other, int rank)
{
    if (strcmp(first->host_id, other->host_id) != 0)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "NCCL_HOSTID puts ranks 0 and %d on different hosts, and "
                          "this version of Tutti connects the ranks of one host only",
                          rank);
    if (first->on_gpu != other->on_gpu)
        return tutti_fail(
            TUTTI_ERR_USAGE,
            "rank %d has a GPU and rank %d is a host rank, and this "
            "version of Tutti cannot mix them; see CUDA_VISIBLE_DEVICES and TUTTI_DEVICE",
            first->on_gpu ? 0 : rank, first->on_gpu ? rank : 0);
    if (first->protocol != other->protocol || first->flag_bits != other->flag_bits)
        return tutti_fail(TUTTI_ERR_USAGE, "%s differs between rank 0 and rank %d",
                          first->protocol != other->protocol ? "TUTTI_PROTOCOL" : "TUTTI_FLAG_BITS",
                          rank);
    return TUTTI_OK;
}

static int init_negotiate(struct tutti_comm *comm, struct tutti_bootstrap *bootstrap)
{
    const struct tutti_settings *settings = &comm->member.settings;
    struct terms mine = {"", settings->protocol, settings->flag_bits, comm->place.context != NULL};
    struct terms *all = NULL;
    memcpy(mine.host_id, settings->host_id, sizeof(mine.host_id));
    int rc = tutti_bootstrap_agree(bootstrap, tutti_error_restore(&comm->unfit));
    if (!rc)
        rc = tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&all);
    for (int rank = 1; !rc && rank < comm->member.ranks; rank++)
        rc = init_compare(&all[0], &all[rank], rank);
    free(all);
    return rc;
}

static int init_executor(struct tutti_comm *comm, struct tutti_bootstrap *bootstrap)
{
    if (comm->place.context)
        return tutti_gpu_create(&comm->member, comm->place, bootstrap, &comm->gpu);
    return tutti_host_create(&comm->member, bootstrap, &comm->host);
}

static int init_together(struct tutti_comm *comm)
{
    /* A rank that cannot take part waits only briefly for the chance to say so. */
    const uint64_t deadline = comm->unfit.status ? tutti_now() + 2 * TUTTI_SECOND : 0;
    struct tutti_bootstrap *bootstrap = NULL;
    int rc = tutti_bootstrap_create(&comm->member, &comm->secret, deadline, &bootstrap);
    if (!rc)
        rc = init_negotiate(comm, bootstrap);
    if (!rc)
        rc = tutti_roster_create(bootstrap, comm->member.ranks, &comm->member.roster);
    if (!rc)
        rc = tutti_bootstrap_agree(bootstrap, init_executor(comm, bootstrap));
    tutti_bootstrap_destroy(bootstrap);
    return comm->unfit.status ? tutti_error_restore(&comm->unfit) : rc;
}

static void init_announce(const struct tutti_comm *comm, uint64_t since)
{
    const struct tutti_member *member = &comm->member;
    const bool shares = member->ranks > 1 && !(comm->gpu && tutti_gpu_has_peer_access(comm->gpu));
    if (member->rank == 0)
        tutti_log(TUTTI_LOG_VERSION, "version " TUTTI_BUILD_VERSION);
    if (member->settings.shm_disable && shares && member->rank == 0)
        tutti_log(TUTTI_LOG_WARN, "NCCL_SHM_DISABLE is set, but shared memory is the only path "
                                  "between these ranks, so it is used (it needs no /dev/shm)");
    tutti_log(TUTTI_LOG_INFO,
              "comm %p rank %d nranks %d cudaDev %d path %s - Init COMPLETE in %.1f ms",
              (const void *)comm, member->rank, member->ranks, comm->place.device,
              tutti_comm_path(comm), (double)(tutti_now() - since) / TUTTI_MILLISECOND);
}

int tutti_comm_connect(struct tutti_comm *comm)
{
    const uint64_t since = tutti_now();
    int rc = comm->member.ranks > 1 ? init_together(comm) : tutti_error_restore(&comm->unfit);
    if (!rc && comm->member.ranks == 1)
        rc = init_executor(comm, NULL);
    if (rc)
        tutti_member_fail(&comm->member, rc);
    else
        init_announce(comm, since);
    enum tutti_comm_state starting = TUTTI_COMM_STARTING;
    atomic_compare_exchange_strong(&comm->state, &starting, TUTTI_COMM_STARTED);
    return tutti_member_check(&comm->member);
}
