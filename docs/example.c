/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two host ranks in one process add their numbers.
 *
 *     cc example.c $(pkg-config --cflags --libs tutti) && TUTTI_DEVICE=host ./a.out
 */
#include <nccl.h>
#include <tutti.h>

#include <stdio.h>
#include <stdlib.h>

#define RANKS 2

static void must(ncclResult_t result)
{
    if (result != ncclSuccess) {
        fprintf(stderr, "%s: %s\n", ncclGetErrorString(result), ncclGetLastError(NULL));
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    int values[RANKS] = {1, 2};
    ncclComm_t comms[RANKS];
    ncclUniqueId id;

    must(ncclGetUniqueId(&id));
    must(ncclGroupStart());
    for (int rank = 0; rank < RANKS; rank++)
        must(ncclCommInitRank(&comms[rank], RANKS, id, rank));
    must(ncclGroupEnd());

    must(ncclGroupStart());
    for (int rank = 0; rank < RANKS; rank++)
        must(ncclAllReduce(&values[rank], &values[rank], 1, ncclInt, ncclSum, comms[rank], NULL));
    must(ncclGroupEnd());

    for (int rank = 0; rank < RANKS; rank++)
        must(ncclCommDestroy(comms[rank]));
    printf("Tutti %s: 1 + 2 = %d\n", tuttiGetVersion(), values[0]);
    return EXIT_SUCCESS;
}
