/* SPDX-License-Identifier: BSD-3-Clause */
/* What is hard only between hosts: connections that communicators share, and peers far behind. */
#include "config.h"

#include "batch.h"

#include <pthread.h>
#include <stdatomic.h>

enum colouring {
    BY_HOST,
    BY_RAIL,    /* each host's first ranks, each host's second ranks, and so on */
    FIRST_APART /* the first host's ranks but its last, and all the others */
};

static int rank_colour(enum colouring colouring, int rank)
{
    int before = 0;
    int after = 0;
    for (int other = 0; other < crew.team; other++) {
        before += other < rank && layout_host(other) == layout_host(rank);
        after += other > rank && layout_host(other) == layout_host(rank);
    }
    if (colouring == FIRST_APART)
        return layout_host(rank) == layout_host(0) && after;
    return colouring == BY_HOST ? layout_host(rank) : before;
}

/* Puts the children in the second seat. They number their ranks backwards. */
static void team_split(enum colouring colouring)
{
    doing("splitting");
    crew_group_start();
    FOR_MEMBERS (m) {
        const int colour = rank_colour(colouring, m->rank);
        struct seat *seat = &m->seats[1];
        for (int rank = crew.team - 1; rank >= 0; rank--) {
            if (rank == m->rank)
                seat->rank = seat->size;
            if (rank_colour(colouring, rank) == colour)
                seat->ranks[seat->size++] = (unsigned char)rank;
        }
        MUST(ncclCommSplit(m->seats[0].comm, colour, -m->rank, &seat->comm, NULL));
    }
    crew_group_end();
    crew_barrier();
    team_expect_path(1, NULL);
}

static void case_split(int colouring)
{
    team_split(colouring);
    batch_exercise(1);
    batch_exercise(0);
}

/* Each group starts with another of the two, so that neither always has the first turn. */
static void case_near_and_far(int)
{
    team_split(BY_HOST);
    struct batch *batch = batch_create();
    for (int first = 0; first < SEATS; first++)
        for (int i = 0; i < SEATS * KINDS; i++)
            batch_add(batch, (struct op){.kind = i / SEATS,
                                         .type = ncclBfloat16,
                                         .count = (i + first) % 3 ? 77 : 150000,
                                         .root = i,
                                         .peer = i + 1,
                                         .joined = i,
                                         .seat = (first + i) % SEATS});
    batch_finish(batch);
}

enum {
    PIECE = 6
};

static void piece_issue(const struct batch *batch, int index, size_t piece)
{
    const struct member *m = crew.members;
    const struct seat *seat = &m->seats[0];
    struct op op = batch->ops[index];
    unsigned char *base = m->arena.memory + piece * PIECE * types[op.type].size;
    const struct place *place = &batch->places[0][index];
    op.count = PIECE;
    if (op.kind != MESSAGE || op_sends(&op, seat))
        MUST(op_call(&op, base + place->send, base + place->recv, ncclSum, seat, m->streams[0]));
    else if (op_receives(&op, seat))
        MUST(ncclRecv(base + place->recv, PIECE, op.type, op.root, seat->comm, m->streams[0]));
}

/* Rank 0 never has to hear from its peers, who dawdle. Each call moves one piece of a buffer. */
static void case_run_ahead(int kind)
{
    const size_t pieces = suite.thinning == 1 ? 5000 : 2000;
    struct batch *batch = batch_create();
    for (int peer = kind == MESSAGE ? 1 : crew.team - 1; peer < crew.team; peer++)
        batch_add(
            batch,
            (struct op){.kind = kind, .type = ncclInt32, .count = pieces * PIECE, .peer = peer});
    batch_load(batch);
    for (size_t piece = 0; piece < pieces && crew.count; piece++) {
        doing("call %zu of %zu", piece, pieces);
        if (crew.index && piece % 1500 == 0)
            sleep_ms(crew.index == crew.team - 1 ? 150 : 10);
        for (int i = 0; i < batch->count; i++)
            piece_issue(batch, i, piece);
    }
    batch_check(batch);
    batch_destroy(batch);
}

/* One seat of a rank, with a stream, an arena and a batch of its own, for a thread to drive. */
struct lane {
    struct crew crew;
    struct member member;
    struct batch *batch;
    pthread_t thread;
    atomic_bool started;
};

/* A victim makes one group, of large calls and a receive for which there is never a send. */
static void lane_open(struct lane *lane, int seat, bool victim)
{
    const struct crew own = crew;
    lane->member = *own.members;
    lane->member.arena = (struct arena){0};
    for (int i = 0; i < STREAMS; i++)
        lane->member.streams[i] = own.members->streams[seat];
    crew.members = &lane->member;
    crew.seed = mix(own.seed, (uint64_t)seat);
    lane->crew = crew;
    lane->batch = batch_create();
    if (victim)
        batch_add(lane->batch,
                  (struct op){.type = ncclInt32, .count = MIB, .in_place = true, .seat = seat});
    for (int i = 0; i < 3 && !victim; i++)
        batch_add_sample(lane->batch, seat);
    batch_load(lane->batch);
    crew = own;
}

static void lane_close(struct lane *lane)
{
    arena_release(&lane->member);
    batch_destroy(lane->batch);
}

static void *lane_run(void *argument)
{
    struct lane *lane = argument;
    crew = lane->crew;
    crew.quiet = true;
    batch_issue(lane->batch, 0, lane->batch->count);
    batch_check(lane->batch);
    return NULL;
}

static void *lane_run_victim(void *argument)
{
    struct lane *lane = argument;
    crew = lane->crew;
    crew.quiet = true;
    const struct member *m = crew.members;
    const struct seat *seat = &m->seats[0];
    MUST(ncclGroupStart());
    for (int i = 0; i < 200; i++)
        MUST(batch_call(lane->batch, 0, m));
    MUST(ncclRecv(m->arena.memory, 1, ncclInt8, !seat->rank, seat->comm, m->streams[0]));
    /* Only rank 0 aborts of its own accord, and not before it has this sign. */
    lane->started = !suite.backend->gpu;
    ncclResult_t state = ncclGroupEnd();
    lane->started = true;
    if (seat->rank == 0) {
        EXPECT(suite.backend->gpu || state != ncclSuccess);
    } else {
        for (; suite.backend->gpu && state == ncclSuccess; sleep_ms(1))
            MUST(ncclCommGetAsyncError(seat->comm, &state));
        RETURNS(state, ncclRemoteError);
        MUST(ncclCommAbort(seat->comm));
    }
    suite.backend->wait(m);
    return NULL;
}

/* The bystander's calls are in flight before, during and after the abort. */
static void lanes_abort(struct lane *victim, struct lane *bystander)
{
    const struct crew own = crew;
    const struct batch *batch = bystander->batch;
    doing("waiting for every rank to use the doomed communicator");
    while (!victim->started)
        sleep_ms(1);
    crew_signal();
    crew_await(crew.team);
    crew = bystander->crew;
    batch_issue(batch, 0, batch->count / 3);
    suite.backend->wait(crew.members);
    if (crew.index == 0)
        MUST(ncclCommAbort(victim->member.seats[0].comm));
    batch_issue(batch, batch->count / 3, batch->count);
    batch_check(batch);
    crew = own;
    crew.members->seats[0] = (struct seat){0};
}

/* Two communicators of the same ranks, which share their connections, each on its own thread. */
static void case_two_threads(int abort)
{
    struct lane lanes[SEATS] = {0};
    team_join(1, NULL);
    for (int seat = 0; seat < SEATS; seat++)
        lane_open(&lanes[seat], seat, abort && seat == 0);
    if (crew.count) {
        lanes[0].thread = thread_start(abort ? lane_run_victim : lane_run, &lanes[0]);
        if (abort) {
            lanes_abort(&lanes[0], &lanes[1]);
        } else {
            lanes[1].thread = thread_start(lane_run, &lanes[1]);
            pthread_join(lanes[1].thread, NULL);
        }
        doing("waiting for the first communicator's thread");
        pthread_join(lanes[0].thread, NULL);
    }
    crew_barrier();
    for (int seat = 0; seat < SEATS; seat++)
        lane_close(&lanes[seat]);
    batch_exercise(1);
}

void hosts_register(void)
{
    static const char *const colourings[] = {"by-host", "by-rail", "first-apart"};
    for (int i = 0; i < LENGTH(colourings); i++)
        case_add((struct test_case){.run = case_split, .parameter = i, .traits = NEEDS_ISLANDS},
                 "hosts/split-%s", colourings[i]);
    case_add((struct test_case){.run = case_near_and_far, .traits = NEEDS_ISLANDS},
             "hosts/near-and-far");

    struct test_case test = {.run = case_run_ahead, .traits = NEEDS_ISLANDS | NEEDS_PROCESSES};
    test.parameter = BROADCAST;
    case_add(test, "hosts/root-runs-ahead");
    test.parameter = MESSAGE;
    case_add(test, "hosts/sender-runs-ahead");

    /* Each communicator needs a hardware queue, and room on the GPU, of its own. */
    test = (struct test_case){.run = case_two_threads,
                              .traits = NEEDS_ISLANDS | NEEDS_PROCESSES | ISOLATED,
                              .settings = "CUDA_DEVICE_MAX_CONNECTIONS=4 NCCL_MAX_CTAS=8"};
    case_add(test, "hosts/two-threads");
    test.parameter = true;
    case_add(test, "hosts/abort-one-of-two");
}
