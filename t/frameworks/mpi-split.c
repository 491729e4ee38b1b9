/* SPDX-License-Identifier: BSD-3-Clause */
/* Splits at random with both MPI and the library, which must form the same groups in one order. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

enum {
    MOST_RANKS = 64,
    DEPTH = 2
};

struct pair {
    MPI_Comm mpi;
    ncclComm_t nccl;
};

/* What the splits have covered. */
enum {
    SPLITS,
    OUTSIDERS,
    TIES,
    REORDERINGS,
    TALLIES
};

static int self;
static int tallies[TALLIES];
static unsigned short dice[3];

static void require(bool truth, const char *what)
{
    if (truth)
        return;
    fprintf(stderr, "process %d, split %d: not true: %s; the last error is \"%s\"\n", self,
            tallies[SPLITS], what, ncclGetLastError(NULL));
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

#define REQUIRE(truth) require(truth, #truth)
#define PICK(array) (array)[nrand48(dice) % (sizeof(array) / sizeof(*(array)))]

/* The buffers are pageable, so on a GPU too the call returns when they are filled. */
static void pair_compare(struct pair pair, int key)
{
    const int mine[2] = {self, key};
    int wanted[MOST_RANKS][2] = {{0}};
    int got[MOST_RANKS][2] = {{0}};
    int rank[2];
    int size[2];
    MPI_Comm_rank(pair.mpi, &rank[0]);
    MPI_Comm_size(pair.mpi, &size[0]);
    REQUIRE(!ncclCommUserRank(pair.nccl, &rank[1]) && rank[0] == rank[1]);
    REQUIRE(!ncclCommCount(pair.nccl, &size[1]) && size[0] == size[1]);
    MPI_Allgather(mine, 2, MPI_INT, wanted, 2, MPI_INT, pair.mpi);
    REQUIRE(!ncclAllGather(mine, got, 2, ncclInt, pair.nccl, NULL));
    REQUIRE(memcmp(got, wanted, sizeof(got)) == 0);
    tallies[TIES] += rank[0] > 0 && wanted[rank[0] - 1][1] == key;
    tallies[REORDERINGS] += rank[0] > 0 && wanted[rank[0] - 1][0] > self;
}

/* The child's communicators are null for a rank with no colour. */
static struct pair pair_split(struct pair parent)
{
    static const int colors[] = {NCCL_SPLIT_NOCOLOR, 0, 0, 0, 7, 7, INT_MAX};
    static const int keys[] = {INT_MIN, -1, 0, 0, 0, 1, 5, INT_MAX};
    const int color = PICK(colors);
    const int key = PICK(keys);
    const bool outside = color == NCCL_SPLIT_NOCOLOR;
    struct pair child;
    tallies[SPLITS]++;
    tallies[OUTSIDERS] += outside;
    MPI_Comm_split(parent.mpi, outside ? MPI_UNDEFINED : color, key, &child.mpi);
    REQUIRE(!ncclCommSplit(parent.nccl, color, key, &child.nccl, NULL));
    REQUIRE((child.mpi == MPI_COMM_NULL) == (child.nccl == NCCL_COMM_NULL));
    if (child.nccl)
        pair_compare(child, key);
    return child;
}

static void pair_free(struct pair *pair)
{
    MPI_Comm_free(&pair->mpi);
    REQUIRE(!ncclCommDestroy(pair->nccl));
}

/* Splits the world, then each child, and so on. */
static void round_run(struct pair world)
{
    struct pair line[DEPTH + 1] = {world};
    int depth = 0;
    for (; depth < DEPTH; depth++) {
        line[depth + 1] = pair_split(line[depth]);
        if (!line[depth + 1].nccl)
            break;
    }
    for (int i = 1; i <= depth; i++)
        pair_free(&line[i]);
}

/* usage: mpi-split SEED ROUNDS HOSTS */
int main(int argc, char **argv)
{
    struct pair world = {MPI_COMM_WORLD, NULL};
    ncclUniqueId id;
    const char *path = NULL;
    char host[24];
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world.mpi, &self);
    MPI_Comm_size(world.mpi, &size);
    REQUIRE(argc == 4 && size <= MOST_RANKS);
    dice[1] = (unsigned short)strtol(argv[1], NULL, 10);
    dice[2] = (unsigned short)self;
    snprintf(host, sizeof(host), "%ld", self % strtol(argv[3], NULL, 10));
    setenv("NCCL_HOSTID", host, 1);
    REQUIRE(self || !ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, world.mpi);
    REQUIRE(!ncclCommInitRank(&world.nccl, size, id, self));
    for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--)
        round_run(world);
    MPI_Allreduce(MPI_IN_PLACE, tallies, TALLIES, MPI_INT, MPI_SUM, world.mpi);
    REQUIRE(tallies[OUTSIDERS] && tallies[TIES] && tallies[REORDERINGS]);
    REQUIRE(!tuttiCommGetPath(world.nccl, &path));
    if (self == 0)
        printf("%s: %d calls, %d with no colour, %d ties\n", path, tallies[SPLITS],
               tallies[OUTSIDERS], tallies[TIES]);
    REQUIRE(!ncclCommDestroy(world.nccl));
    return MPI_Finalize();
}
