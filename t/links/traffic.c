/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One rank of a job that checks every element while a script breaks its links: traffic RANK RANKS.
 * Files in the current folder steer it. Rank 0 adds a byte to "rounds" after each round, and the
 * job ends once "stop" exists. With "encore" it then makes "ready", waits for "go", and ends on one
 * small message to rank 1. The exit status is the library's result.
 */
#include "config.h"

#include <fcntl.h>
#include <nccl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

enum {
    LONGEST_LIFE = 600,
    WRONG = 99,
    POISON = 0xa5,
};

static ncclComm_t comm;
static int rank;
static int ranks;
static size_t most = 1 << 19; /* elements */
static long repeats = 1;      /* of each broadcast */
static uint32_t *input;
static uint32_t *outputs[2];
static uint32_t *output;
static uint32_t call;
static unsigned seed = 1;

static void must(ncclResult_t result)
{
    if (result != ncclSuccess)
        exit((int)result);
}

static void expect(bool right, const char *what, size_t index)
{
    if (right)
        return;
    printf("rank %d, call %u: %s is wrong at %zu\n", rank, call, what, index);
    exit(WRONG);
}

static bool exists(const char *name)
{
    return access(name, F_OK) == 0;
}

static void await(const char *name)
{
    while (!exists(name))
        usleep(5000);
}

static void append(const char *name, const void *bytes, size_t size)
{
    const int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    expect(write(fd, bytes, size) == (ssize_t)size && close(fd) == 0, name, 0);
}

static uint32_t element(int owner, size_t index)
{
    return ((uint32_t)index + call * 7919) * 2654435761U + (uint32_t)owner;
}

/* Each call overwrites the input of the last, which the library must no longer need. */
static void call_begin(size_t count)
{
    output = outputs[++call % 2];
    for (size_t i = 0; i < count; i++)
        input[i] = element(rank, i);
}

/* The other output has been idle for a whole call, in which nothing may have written to it. */
static void call_end(size_t count)
{
    static size_t earlier;
    const unsigned char *idle = (unsigned char *)outputs[(call + 1) % 2];
    expect(!earlier || (*idle == POISON && !memcmp(idle, idle + 1, earlier - 1)), "the idle buffer",
           0);
    earlier = count * sizeof(*output);
    memset(output, POISON, earlier);
}

/* The same on all ranks, and as likely in each power of two. */
static size_t draw_count(void)
{
    const size_t limit = most >> rand_r(&seed) % 12;
    return limit - (size_t)rand_r(&seed) % (limit / 2);
}

static void run_all_reduce(size_t count)
{
    call_begin(count);
    must(ncclAllReduce(input, output, count, ncclUint32, ncclSum, comm, NULL));
    const uint32_t owners = (uint32_t)(ranks * (ranks - 1) / 2);
    for (size_t i = 0; i < count; i++)
        expect(output[i] == element(0, i) * (uint32_t)ranks + owners, "ncclAllReduce", i);
    call_end(count);
}

static void run_broadcast(size_t count, int root)
{
    call_begin(count);
    for (long i = 0; i < repeats; i++)
        must(ncclBroadcast(input, output, count, ncclUint32, root, comm, NULL));
    for (size_t i = 0; i < count; i++)
        expect(output[i] == element(root, i), "ncclBroadcast", i);
    call_end(count);
}

static void run_ring(size_t count)
{
    const int previous = (rank + ranks - 1) % ranks;
    call_begin(count);
    must(ncclGroupStart());
    must(ncclSend(input, count, ncclUint32, (rank + 1) % ranks, comm, NULL));
    must(ncclRecv(output, count, ncclUint32, previous, comm, NULL));
    must(ncclGroupEnd());
    for (size_t i = 0; i < count; i++)
        expect(output[i] == element(previous, i), "ncclRecv", i);
    call_end(count);
}

/* Says whether to go on. */
static bool run_round(int round)
{
    int stops = rank == 0 && exists("stop");
    run_all_reduce(draw_count());
    for (int i = 0; i < 3; i++)
        run_broadcast(draw_count(), round % ranks);
    run_ring(draw_count());
    must(ncclAllReduce(&stops, &stops, 1, ncclInt32, ncclMax, comm, NULL));
    if (rank == 0)
        append("rounds", ".", 1);
    return !stops;
}

static void run_encore(void)
{
    append(rank ? "ready" : "ready.0", "", 0);
    await("go");
    call_begin(100);
    if (rank == 0)
        must(ncclSend(input, 100, ncclUint32, 1, comm, NULL));
    if (rank == 1)
        must(ncclRecv(output, 100, ncclUint32, 0, comm, NULL));
    for (size_t i = 0; rank == 1 && i < 100; i++)
        expect(output[i] == element(0, i), "the last ncclRecv", i);
    append(rank ? "done" : "done.0", "", 0);
}

static void join(void)
{
    ncclUniqueId id;
    if (rank == 0) {
        must(ncclGetUniqueId(&id));
        append("id.new", &id, sizeof(id));
        expect(rename("id.new", "id") == 0, "the id", 0);
    }
    await("id");
    const int fd = open("id", O_RDONLY);
    expect(read(fd, &id, sizeof(id)) == sizeof(id) && close(fd) == 0, "the id", 0);
    must(ncclCommInitRank(&comm, ranks, id, rank));
}

static long variable(const char *name, long otherwise)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : otherwise;
}

int main(int argc, char **argv)
{
    const char *path;
    const useconds_t rest = (useconds_t)variable("TRAFFIC_REST", 20000);
    if (argc != 3)
        return WRONG;
    alarm(LONGEST_LIFE);
    rank = (int)strtol(argv[1], NULL, 10);
    ranks = (int)strtol(argv[2], NULL, 10);
    seed = (unsigned)variable("TUTTI_TEST_SEED", 1);
    most = (size_t)variable("TRAFFIC_MOST", (long)most);
    repeats = variable("TRAFFIC_REPEATS", repeats);
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.TaintedAlloc): the test sets it */
    input = calloc(3 * most, sizeof(*input));
    expect(input, "calloc", 0);
    outputs[0] = input + most;
    outputs[1] = input + 2 * most;
    join();
    must(tuttiCommGetPath(comm, &path));
    printf("rank %d: %s.\n", rank, path);
    fflush(stdout);
    for (int round = 0; run_round(round); round++)
        usleep(rest);
    if (exists("encore"))
        run_encore();
    must(ncclCommDestroy(comm));
    free(input);
    return 0;
}
