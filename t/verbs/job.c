/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A small job whose ranks differ in their settings. Each argument is a rank: its host, then any
 * NAME=VALUE, with spaces between. Each rank prints its path, or fails with the library's message.
 * A NAME may also be one of three fields of the config.
 */
#include "config.h"

#include <nccl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tutti.h>
#include <unistd.h>

enum {
    COUNT = 1 << 18,
    PIECE = 1 << 16
};

static struct {
    ncclUniqueId id;
    atomic_bool ready;
} *shared;

static int input[COUNT];
static int output[COUNT];

static void must(ncclResult_t result)
{
    if (result != ncclSuccess)
        exit(EXIT_FAILURE);
}

static void expect(bool right, const char *call)
{
    if (right)
        return;
    fprintf(stderr, "%s gave a wrong result\n", call);
    exit(EXIT_FAILURE);
}

static void exercise(ncclComm_t comm, int rank, int ranks)
{
    for (int i = 0; i < COUNT; i++)
        input[i] = i * ranks + rank;
    must(ncclAllReduce(input, output, COUNT, ncclInt32, ncclMax, comm, NULL));
    for (int i = 0; i < COUNT; i++)
        expect(output[i] == i * ranks + ranks - 1, "ncclAllReduce");
    must(ncclAlltoAll(input, output, PIECE, ncclInt32, comm, NULL));
    for (int i = 0; i < PIECE * ranks; i++)
        expect(output[i] == (rank * PIECE + i % PIECE) * ranks + i / PIECE, "ncclAlltoAll");
}

/* The NICs have pinned the pages, but a copy by the processor would end the process. */
static bool exchange_unseen(ncclComm_t comm, int rank)
{
    const size_t bytes = 2 * sizeof(input);
    int *sent = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *handle;
    expect(sent != MAP_FAILED, "mmap");
    for (int i = 0; i < COUNT; i++)
        sent[i] = 2 * i + rank;
    must(ncclCommRegister(comm, sent, bytes, &handle));
    expect(mprotect(sent, bytes, PROT_NONE) == 0, "mprotect");
    must(ncclGroupStart());
    must(ncclSend(sent, COUNT, ncclInt32, 1 - rank, comm, NULL));
    must(ncclRecv(sent + COUNT, COUNT, ncclInt32, 1 - rank, comm, NULL));
    must(ncclGroupEnd());
    expect(mprotect(sent, bytes, PROT_READ) == 0, "mprotect");
    for (int i = 0; i < COUNT; i++)
        expect(sent[COUNT + i] == 2 * i + 1 - rank, "ncclRecv");
    must(ncclCommDeregister(comm, handle));
    return munmap(sent, bytes) == 0;
}

static int read_field(const char *name)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : NCCL_CONFIG_UNDEF_INT;
}

static void run_rank(int rank, int ranks, char *words)
{
    ncclComm_t comm;
    void *handle;
    const char *path;
    int device;
    setenv("NCCL_HOSTID", strsep(&words, " "), 1);
    while (words)
        putenv(strsep(&words, " "));
    if (rank == 0) {
        const ncclResult_t made = ncclGetUniqueId(&shared->id);
        shared->ready = true;
        must(made);
    }
    while (!shared->ready)
        usleep(1000);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.netName = getenv("netName");
    config.trafficClass = read_field("trafficClass");
    config.collnetEnable = read_field("collnetEnable");
    must(ncclCommInitRankConfig(&comm, ranks, shared->id, rank, &config));
    must(tuttiCommGetPath(comm, &path));
    exercise(comm, rank, ranks);
    must(ncclCommRegister(comm, output, sizeof(output), &handle));
    exercise(comm, rank, ranks);
    must(ncclCommCuDevice(comm, &device));
    const bool unseen =
        ranks == 2 && device < 0 && strcmp(path, "verbs") == 0 && exchange_unseen(comm, rank);
    printf("rank %d: %s%s.\n", rank, path, unseen ? ", registered" : "");
    must(ncclCommDeregister(comm, handle));
    must(ncclCommDestroy(comm));
}

int main(int argc, char **argv)
{
    int failures = 0;
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || argc - 1 > COUNT / PIECE)
        return EXIT_FAILURE;
    for (int rank = 0; rank < argc - 1; rank++) {
        if (fork() == 0) {
            alarm(200);
            run_rank(rank, argc - 1, argv[rank + 1]);
            return EXIT_SUCCESS;
        }
    }
    for (int status; wait(&status) > 0;)
        failures += WIFEXITED(status) ? WEXITSTATUS(status) != 0 : argc;
    return failures;
}
