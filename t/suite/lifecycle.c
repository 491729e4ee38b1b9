/* SPDX-License-Identifier: BSD-3-Clause */
/* Every way to make, split and end a communicator. */
#include "config.h"

#include "batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void case_path(int)
{
    team_expect_path(0, NULL);
}

static void case_queries(int)
{
    team_expect_path(0, NULL);
    team_join(1, NULL);
    team_verify(0);
    team_verify(1);
}

static void case_init_all(int)
{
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

static void case_scalable(int)
{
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
    FOR_MEMBERS (m)
        MUST(comm_await(m->seats[0].comm));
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

static void case_register(int)
{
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
        EXPECT(handles[m->rank] && handles[m->rank] != m);
        EXPECT(windows[m->rank] && windows[m->rank] != (void *)m);
        REFUSED(ncclCommDeregister(m->seats[0].comm, windows[m->rank]), ncclInvalidUsage, "handle");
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

/* Tidying up may lag. */
static void process_expect_holdings(int before)
{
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

/* The first cycle starts whatever lasts as long as the process. */
static void case_cycles(int abort)
{
    team_cycle(abort);
    const int before = process_holdings();
    crew_barrier();
    for (int i = 0; i < 4; i++)
        team_cycle(abort);
    process_expect_holdings(before);
}

struct memory_use {
    long heap;
    long mappings;
    long shared; /* those of the mappings that are the library's shared memory */
};

static struct memory_use process_memory(void)
{
    struct memory_use use = {.heap = process_heap()};
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        give_up("cannot read /proc/self/maps");
    for (; fgets(line, sizeof(line), maps); use.mappings++)
        use.shared += strstr(line, "memfd:tutti") != NULL;
    fclose(maps);
    return use;
}

/* Rounds destroy and abort in turn. The slack covers ended handles, and caches of the C library. */
static void case_rounds(int)
{
    const char *setting = getenv("TUTTI_TEST_ROUNDS");
    const long rounds = setting ? strtol(setting, NULL, 10) : 4 + 48 / suite.thinning;
    for (long i = 0; i < 2 + rounds / 100; i++)
        team_cycle(i % 2);
    const int holdings = process_holdings();
    const struct memory_use before = process_memory();
    crew_barrier();
    for (long i = 0; i < rounds; i++)
        team_cycle(i % 2);
    process_expect_holdings(holdings);
    const struct memory_use after = process_memory();
    if (after.heap > before.heap + 256 * (long)KIB || after.shared > before.shared ||
        after.mappings > before.mappings + 64)
        fail("in %ld rounds the heap went from %ld to %ld bytes, and the mappings from %ld to %ld",
             rounds, before.heap, after.heap, before.mappings, after.mappings);
}

static void team_exercise_briefly(void)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 100});
    batch_finish(batch);
}

static void team_greet(int seat)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.kind = ALL_TO_ALL, .count = 9, .blocks = PACKED, .seat = seat});
    batch_add(batch, (struct op){.type = ncclInt32, .count = 100, .seat = seat});
    batch_finish(batch);
    crew_barrier();
}

/* Once every pair has talked, a child needs no connection of its own, whatever its config says. */
static void case_child_connections(int share)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    const char *path = "";
    config.splitShare = share;
    team_join(0, &config);
    FOR_MEMBERS (m)
        MUST(tuttiCommGetPath(m->seats[0].comm, &path));
    if (!crew_any(strcmp(path, "tcp") == 0)) {
        skip("the data does not travel over TCP");
        return;
    }
    team_greet(0);
    const int before = process_connections();
    crew_barrier();
    FOR_MEMBERS (m) {
        m->seats[1] = seat_among(m->rank, crew.team, true);
        MUST(ncclCommSplit(m->seats[0].comm, 0, -m->rank, &m->seats[1].comm, NULL));
    }
    team_greet(1);
    EXPECT(!crew.count || (before > 0 && process_connections() <= before));
}

/* All are used while all live. Each rank then destroys them in an order of its own. */
static void case_hundred(int)
{
    enum {
        MOST = 100
    };
    const struct seat all = seat_among(0, crew.team, false);
    /* A span has tens of mebibytes of pinned memory. */
    const bool heavy = seat_spans_hosts(&all) || seat_mixes_kinds(&all);
    const int count = heavy && suite.thinning > 1 ? MOST / 10 : MOST;
    ncclComm_t comms[USUAL_RANKS][MOST] = {{NULL}};
    for (int i = 0; i < count; i++) {
        team_join(0, NULL);
        FOR_MEMBERS (m)
            comms[m->rank][i] = m->seats[0].comm;
    }
    for (int i = 0; i < count; i++) {
        FOR_MEMBERS (m)
            m->seats[0].comm = comms[m->rank][i];
        team_exercise_briefly();
    }
    crew_barrier();
    FOR_MEMBERS (m) {
        for (int i = 0; i < count; i++)
            MUST(ncclCommDestroy(comms[m->rank][i * (m->rank ? 7 : 99) % count]));
        m->seats[0].comm = NULL;
    }
}

static void case_signals(int)
{
    if (crew.leads_process)
        interruptions_start();
    team_cycle(false);
    team_join(0, NULL);
    batch_exercise(0);
    crew_barrier();
    interruptions_stop();
}

void lifecycle_register(void)
{
    case_add((struct test_case){.run = case_path}, "comm/path");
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
    case_add((struct test_case){case_cycles, true, 2, NO_COMM, "NCCL_RMA_EAGER_INIT=1", ""},
             "sided/rounds");
    for (int share = 0; share < 2; share++)
        case_add((struct test_case){case_child_connections, share,
                                    .traits = NO_COMM | NEEDS_ISLANDS | NEEDS_PROCESSES},
                 "hosts/child-connections-%d", share);
    case_add((struct test_case){.run = case_rounds, .ranks = 2, .traits = NO_COMM},
             "members/rounds");
    case_add(
        (struct test_case){
            .run = case_hundred, .ranks = 2, .traits = NO_COMM, .settings = "NCCL_MAX_CTAS=2"},
        "members/hundred");
    case_add((struct test_case){.run = case_signals, .traits = NO_COMM | NEEDS_HOST},
             "comm/signals");
}
