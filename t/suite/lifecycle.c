/* SPDX-License-Identifier: BSD-3-Clause */
/* Every way to make, split and end a communicator. */
#include "config.h"

#include "batch.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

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

static void team_verify(int seat)
{
    FOR_MEMBERS (m) {
        if (m->seats[seat].size)
            seat_verify(m, &m->seats[seat]);
    }
    crew_barrier();
    batch_exercise(seat);
}

static void case_queries(int unused)
{
    (void)unused;
    team_expect_path(0, NULL);
    team_join(1, NULL);
    team_verify(0);
    team_verify(1);
}

static void case_init_all(int unused)
{
    (void)unused;
    ncclComm_t comms[MAX_RANKS];
    int devices[MAX_RANKS];
    bool ascending = true;
    FOR_MEMBERS (m) {
        devices[m->rank] = m->device;
        ascending &= m->device == m->rank || !suite.backend->gpu;
    }
    MUST(ncclCommInitAll(comms, crew.team, ascending ? NULL : devices));
    FOR_MEMBERS (m) {
        m->seats[0] = seat_among(m->rank, crew.team, false);
        m->seats[0].comm = comms[m->rank];
    }
    team_verify(0);
}

static void case_scalable(int unused)
{
    (void)unused;
    ncclUniqueId ids[2];
    for (int i = 0; i < LENGTH(ids); i++)
        ids[i] = crew_unique_id();
    crew_group_start();
    FOR_MEMBERS (m) {
        m->seats[0] = seat_among(m->rank, crew.team, false);
        suite.backend->select(m);
        MUST(ncclCommInitRankScalable(&m->seats[0].comm, crew.team, m->rank, 2, ids, NULL));
    }
    crew_group_end();
    team_verify(0);
}

static ncclResult_t comm_poll(ncclComm_t comm)
{
    ncclResult_t state = ncclSuccess;
    MUST(ncclCommGetAsyncError(comm, &state));
    return state;
}

/* Rank 0's init returns before any other rank has begun. */
static void case_nonblocking(int by_setting)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = by_setting;
    const ncclUniqueId id = crew_unique_id();
    FOR_MEMBERS (m) {
        struct seat *seat = &m->seats[0];
        *seat = seat_among(m->rank, crew.team, false);
        if (m->rank)
            crew_await(1);
        suite.backend->select(m);
        const ncclResult_t result =
            ncclCommInitRankConfig(&seat->comm, crew.team, id, m->rank, &config);
        EXPECT(result == ncclInProgress || (m->rank && result == ncclSuccess));
        if (m->rank == 0) {
            EXPECT(comm_poll(seat->comm) == ncclInProgress);
            crew_signal();
        }
    }
    doing("polling for the end of init");
    FOR_MEMBERS (m) {
        while (comm_poll(m->seats[0].comm) == ncclInProgress)
            sleep_ms(1);
        MUST(comm_poll(m->seats[0].comm));
    }
    team_verify(0);
}

/* Colours, keys, and the ranks and sizes that they must give. */
static const struct split {
    const char *name;
    int color[USUAL_RANKS], key[USUAL_RANKS], rank[USUAL_RANKS], size[USUAL_RANKS];
} splits[] = {
    {"halves", {5, 0, 5, 0}, {0, 0, 0, 0}, {0, 0, 1, 1}, {2, 2, 2, 2}},
    {"keys", {1, 1, 1, 1}, {7, INT_MAX, 7, INT_MIN}, {1, 3, 2, 0}, {4, 4, 4, 4}},
    {"outsider", {NCCL_SPLIT_NOCOLOR, 2, INT_MAX, 2}, {0, 9, 0, -9}, {0, 1, 0, 0}, {0, 2, 1, 2}},
};

static void case_split(int index)
{
    const struct split *split = &splits[index];
    crew_group_start();
    FOR_MEMBERS (m) {
        const int r = m->rank;
        m->seats[1] = (struct seat){m->seats[0].comm, split->rank[r], split->size[r], {0}};
        for (int other = 0; other < USUAL_RANKS; other++)
            if (split->color[other] == split->color[r])
                m->seats[1].ranks[split->rank[other]] = (unsigned char)other;
        MUST(ncclCommSplit(m->seats[0].comm, split->color[r], split->key[r], &m->seats[1].comm,
                           NULL));
    }
    crew_group_end();
    FOR_MEMBERS (m)
        EXPECT(!m->seats[1].comm == !m->seats[1].size);
    team_verify(1);
    team_verify(0);

    /* The child outlives its parent. */
    crew_barrier();
    FOR_MEMBERS (m) {
        MUST(ncclCommDestroy(m->seats[0].comm));
        m->seats[0] = (struct seat){0};
    }
    team_verify(1);
}

enum {
    BY_FINALIZE,
    BY_DESTROY
};

/* The calls are still queued when the communicator is told to end. */
static void case_drain(int how)
{
    struct batch *batch = batch_create();
    batch_add_sample(batch, 0);
    batch_load(batch);
    if (crew.index == 1)
        sleep_ms(30);
    batch_issue(batch, 0, batch->count);
    /* Ending may free memory, which waits for every kernel in a shared context. */
    crew_barrier();
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(how == BY_DESTROY ? ncclCommDestroy(m->seats[0].comm)
                               : ncclCommFinalize(m->seats[0].comm));
    crew_group_end();
    batch_check(batch);
    FOR_MEMBERS (m) {
        if (how == BY_DESTROY) {
            m->seats[0].comm = NULL;
            continue;
        }
        EXPECT(comm_poll(m->seats[0].comm) == ncclSuccess);
        EXPECT(batch_call(batch, 0, m) != ncclSuccess);
        RETURNS(ncclCommFinalize(m->seats[0].comm), ncclInvalidArgument);
    }
    batch_destroy(batch);
}

static void case_register(int unused)
{
    (void)unused;
    batch_exercise(0);
    void *handles[MAX_RANKS];
    ncclWindow_t windows[MAX_RANKS];
    crew_group_start();
    FOR_MEMBERS (m) {
        handles[m->rank] = windows[m->rank] = (void *)m;
        MUST(ncclCommRegister(m->seats[0].comm, m->arena.memory, MIB, &handles[m->rank]));
        MUST(ncclCommWindowRegister(m->seats[0].comm, m->arena.memory, MIB, &windows[m->rank],
                                    NCCL_WIN_COLL_SYMMETRIC));
    }
    crew_group_end();
    batch_exercise(0);
    FOR_MEMBERS (m) {
        EXPECT(handles[m->rank] != m && !windows[m->rank]);
        EXPECT(!handles[m->rank] || seat_spans_hosts(&m->seats[0]));
        MUST(ncclCommDeregister(m->seats[0].comm, handles[m->rank]));
        MUST(ncclCommWindowDeregister(m->seats[0].comm, windows[m->rank]));
    }
}

enum coverage {
    WHOLE,
    PART,      /* an odd range, with buffers inside it, outside it and across its ends */
    OVERLAP,   /* both */
    ODD_RANKS, /* whole, and not at all on the even ranks */
    NONE,
    COVERAGES
};

static void registered_run(struct batch *batch, enum coverage coverage)
{
    void *handles[MAX_RANKS][2] = {{NULL}};
    batch->round++;
    batch_load(batch);
    FOR_MEMBERS (m) {
        const size_t size = batch->places[m - crew.members][batch->count - 1].end;
        ncclComm_t comm = m->seats[0].comm;
        if (coverage == PART || coverage == OVERLAP)
            MUST(ncclCommRegister(comm, m->arena.memory + size / 4 + 1, size / 2,
                                  &handles[m->rank][0]));
        if (coverage == WHOLE || coverage == OVERLAP || (coverage == ODD_RANKS && m->rank % 2))
            MUST(ncclCommRegister(comm, m->arena.memory, size, &handles[m->rank][1]));
    }
    crew_barrier();
    batch_issue(batch, 0, batch->count);
    batch_check(batch);
    crew_barrier();
    FOR_MEMBERS (m)
        for (int i = 0; i < 2; i++)
            MUST(ncclCommDeregister(m->seats[0].comm, handles[m->rank][i]));
    crew_barrier();
}

/* The same calls on the same buffers, while what is registered changes. */
static void case_registered(int memory)
{
    FOR_MEMBERS (m)
        m->memory = memory;
    struct batch *batch = batch_create();
    for (int i = 0; i < 2 * KINDS; i++) {
        const uint64_t dice = mix(crew.seed, (uint64_t)i);
        const bool wide = shapes[i % KINDS].wide_send || shapes[i % KINDS].wide_recv;
        const size_t large = (size_t)(wide ? 300000 / crew.team : 300000);
        const bool small = i >= KINDS && (dice % suite.thinning || dice >> 8 & 1);
        batch_add(batch, (struct op){.kind = i % KINDS,
                                     .type = i < KINDS ? ncclFloat32 : ncclFloat16,
                                     .count = small ? 100 : count_aligned(large) + (i >= KINDS),
                                     .root = i,
                                     .peer = i + 1,
                                     .in_place = dice >> 9 & 1,
                                     .rank_shift = i >= KINDS});
    }
    for (int coverage = 0; coverage < COVERAGES; coverage++)
        registered_run(batch, coverage);
    batch_destroy(batch);
}

static int folder_count(const char *path)
{
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, NULL);
    if (count < 0)
        give_up("cannot list %s", path);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count;
}

static int process_holdings(void)
{
    return folder_count("/proc/self/fd") + folder_count("/proc/self/task");
}

static int process_connections(void)
{
    int count = 0;
    for (int file = STDERR_FILENO + 1; file < 1024; file++) {
        struct sockaddr_storage peer = {0};
        socklen_t size = sizeof(peer);
        count += getpeername(file, (struct sockaddr *)&peer, &size) == 0 &&
                 (peer.ss_family == AF_INET || peer.ss_family == AF_INET6);
    }
    return count;
}

/* The first cycle starts whatever lasts as long as the process. Tidying up may lag. */
static void case_cycles(int abort)
{
    team_cycle(abort);
    const int before = process_holdings();
    crew_barrier();
    for (int i = 0; i < 4; i++)
        team_cycle(abort);
    for (int patience = 500; crew.leads_process; patience--) {
        if (process_holdings() <= before && !process_connections())
            break;
        if (!patience) {
            fail("descriptors and threads went from %d to %d, and %d connections are left", before,
                 process_holdings(), process_connections());
            break;
        }
        sleep_ms(10);
    }
}

static void signal_ignore(int number)
{
    (void)number;
}

/* A profiler's timer interrupts every blocking system call. */
static void case_signals(int unused)
{
    (void)unused;
    if (crew.leads_process) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = signal_ignore}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    }
    team_cycle(false);
    team_join(0, NULL);
    batch_exercise(0);
    crew_barrier();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

void lifecycle_register(void)
{
    case_add((struct test_case){.run = case_queries}, "comm/queries");
    case_add((struct test_case){.run = case_queries, .ranks = 1}, "comm/one-rank");
    case_add((struct test_case){.run = case_init_all, .traits = NO_COMM | NEEDS_SOLO},
             "comm/init-all");
    case_add((struct test_case){.run = case_scalable, .ranks = 3, .traits = NO_COMM},
             "comm/scalable");
    case_add((struct test_case){.run = case_nonblocking, .ranks = 3, .traits = NO_COMM},
             "comm/nonblocking");
    case_add((struct test_case){.run = case_nonblocking,
                                .parameter = true,
                                .ranks = 2,
                                .traits = NO_COMM,
                                .settings = "NCCL_COMM_BLOCKING=0"},
             "comm/nonblocking-by-setting");
    for (int i = 0; i < LENGTH(splits); i++)
        case_add((struct test_case){.run = case_split, .parameter = i, .ranks = USUAL_RANKS},
                 "comm/split-%s", splits[i].name);
    case_add((struct test_case){.run = case_drain}, "comm/finalize-drains");
    case_add((struct test_case){.run = case_drain, .parameter = BY_DESTROY}, "comm/destroy-drains");
    case_add((struct test_case){.run = case_register}, "comm/register");
    case_add((struct test_case){.run = case_registered, .traits = NEEDS_ISLANDS},
             "comm/registered-calls");
    case_add((struct test_case){.run = case_registered,
                                .parameter = MEMORY_LIBRARY,
                                .traits = NEEDS_ISLANDS},
             "comm/registered-ncclMemAlloc");
    case_add((struct test_case){.run = case_cycles, .traits = NO_COMM}, "comm/destroy-cycles");
    case_add((struct test_case){.run = case_cycles, .parameter = true, .traits = NO_COMM},
             "comm/abort-cycles");
    case_add((struct test_case){.run = case_signals, .traits = NO_COMM | NEEDS_HOST},
             "comm/signals");
}
