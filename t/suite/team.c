/* SPDX-License-Identifier: BSD-3-Clause */
/* The communicators that a case's ranks share. */
#include "config.h"

#include "batch.h"

#include <string.h>

void crew_group_start(void)
{
    if (crew.count > 1)
        MUST(ncclGroupStart());
}

void crew_group_end(void)
{
    if (crew.count > 1)
        MUST(ncclGroupEnd());
}

ncclUniqueId crew_unique_id(void)
{
    ncclUniqueId id = {0};
    if (crew.index == 0)
        MUST(ncclGetUniqueId(&id));
    crew_share(&id, sizeof(id));
    return id;
}

void team_join(int seat, ncclConfig_t *config)
{
    doing("making a communicator of %d ranks", crew.team);
    const ncclUniqueId id = crew_unique_id();
    crew_group_start();
    FOR_MEMBERS (m) {
        struct seat *s = &m->seats[seat];
        *s = seat_among(m->rank, crew.team, seat % 2);
        suite.backend->select(m);
        if (config)
            MUST(ncclCommInitRankConfig(&s->comm, s->size, id, s->rank, config));
        else
            MUST(ncclCommInitRank(&s->comm, s->size, id, s->rank));
    }
    crew_group_end();
    crew_barrier();
}

void team_leave(void)
{
    doing("destroying its communicators");
    for (int seat = 0; seat < SEATS; seat++) {
        FOR_MEMBERS (m) {
            if (m->seats[seat].comm)
                MUST(ncclCommDestroy(m->seats[seat].comm));
            m->seats[seat] = (struct seat){0};
        }
    }
}

void team_cycle(bool abort)
{
    team_join(0, NULL);
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 1000});
    batch_finish(batch);
    crew_barrier();
    if (abort) {
        /* PyTorch aborts inside a group. */
        MUST(ncclGroupStart());
        FOR_MEMBERS (m) {
            MUST(ncclCommAbort(m->seats[0].comm));
            m->seats[0].comm = NULL;
        }
        MUST(ncclGroupEnd());
    }
    team_leave();
    crew_barrier();
}

static void seat_verify(const struct member *m, const struct seat *seat)
{
    int size = -2;
    int rank = -2;
    int device = -2;
    MUST(ncclCommCount(seat->comm, &size));
    MUST(ncclCommUserRank(seat->comm, &rank));
    MUST(ncclCommCuDevice(seat->comm, &device));
    if (size != seat->size || rank != seat->rank || device != m->device)
        fail("rank %d of %d on device %d is reported as rank %d of %d on device %d", seat->rank,
             seat->size, m->device, rank, size, device);
}

void team_verify(int seat)
{
    FOR_MEMBERS (m) {
        if (m->seats[seat].size)
            seat_verify(m, &m->seats[seat]);
    }
    crew_barrier();
    batch_exercise(seat);
}

ncclResult_t member_mirror(struct member *m)
{
    doing("splitting");
    m->seats[1] = seat_among(m->rank, crew.team, true);
    return ncclCommSplit(m->seats[0].comm, 0, -m->rank, &m->seats[1].comm, NULL);
}

void team_mirror(void)
{
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(member_mirror(m));
    crew_group_end();
}

ncclResult_t member_call_idly(const struct member *m)
{
    return ncclAllReduce(NULL, NULL, 0, ncclInt32, ncclSum, m->seats[0].comm, m->streams[0]);
}

void team_suspend(int seat)
{
    doing("suspending");
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(ncclCommSuspend(m->seats[seat].comm, NCCL_SUSPEND_MEM));
    crew_group_end();
}

void team_resume(int seat)
{
    doing("resuming");
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(ncclCommResume(m->seats[seat].comm));
    crew_group_end();
    crew_barrier();
}

ncclResult_t comm_poll(ncclComm_t comm)
{
    ncclResult_t state = ncclSuccess;
    MUST(ncclCommGetAsyncError(comm, &state));
    return state;
}

ncclResult_t comm_await(ncclComm_t comm)
{
    ncclResult_t state;
    while ((state = comm_poll(comm)) == ncclInProgress)
        sleep_ms(1);
    return state;
}

uint64_t comm_stat(ncclComm_t comm, ncclCommMemStat_t stat)
{
    uint64_t value = UINT64_MAX;
    MUST(ncclCommMemStats(comm, stat, &value));
    return value;
}

static bool path_is_right(const char *path, const struct seat *seat, const char *near)
{
    const bool gpu = suite.backend->gpu;
    if (seat_spans_hosts(seat)) {
        const bool direct = strcmp(path, "verbs, GPUDirect") == 0;
        if (!suite.network)
            return strcmp(path, "tcp") == 0 || strcmp(path, "verbs") == 0 || (gpu && direct);
        /* A host rank has no part in what follows the comma. */
        const size_t length = strcspn(suite.network, gpu ? "" : ",");
        return strlen(path) == length && strncmp(path, suite.network, length) == 0;
    }
    if (seat->size == 1)
        return strcmp(path, "local") == 0;
    if (near && strcmp(near, "tcp") == 0)
        return strcmp(path, near) == 0;
    if (!gpu || seat_mixes_kinds(seat))
        return strcmp(path, "shared memory") == 0;
    if (near)
        return strcmp(path, near) == 0;
    return strcmp(path, "peer access") == 0 || strcmp(path, "host memory") == 0;
}

void team_expect_path(int seat, const char *near)
{
    FOR_MEMBERS (m) {
        const char *taken = "";
        MUST(tuttiCommGetPath(m->seats[seat].comm, &taken));
        if (!path_is_right(taken, &m->seats[seat], near))
            fail("rank %d must not use the path \"%s\" in seat %d", m->rank, taken, seat);
    }
}
