/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A program of the days of NCCL 2.15 or 2.18, as RELEASE says, with its own idea of the interface.
 * One of each make a communicator: `old-2.15 | old-2.18` passes the id, and prints what both got.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct id {
    char bytes[128];
};

struct config {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
#if RELEASE >= 21800
    int cluster_size;
    int min_ctas;
    int max_ctas;
    const char *net_name;
    int split_share;
#endif
};

enum {
    RANK = RELEASE >= 21800,
    IN_PROGRESS = 7,
    INT32 = 2,
    SUM = 0,
};

int ncclGetUniqueId(struct id *id);
int ncclCommInitRankConfig(void **comm, int ranks, struct id id, int rank, struct config *config);
int ncclCommGetAsyncError(void *comm, int *state);
int ncclAllReduce(const void *in, void *out, size_t count, int type, int op, void *comm,
                  void *stream);
int ncclCommDestroy(void *comm);

static void require(int truth, const char *what)
{
    if (truth)
        return;
    fprintf(stderr, "release %d: not true: %s\n", RELEASE, what);
    exit(EXIT_FAILURE);
}

#define REQUIRE(truth) require(truth, #truth)

/* Its padding holds what no field accepts, and a read past its end faults. */
static struct config *config_create(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    struct config *config = (struct config *)(pages + page) - 1;
    memset(config, 0xee, sizeof(*config));
    config->size = sizeof(*config);
    config->magic = 0xcafebeef;
    config->version = RELEASE;
    config->blocking = RANK;
#if RELEASE >= 21800
    config->cluster_size = INT_MIN;
    config->min_ctas = 2;
    config->max_ctas = 4;
    config->net_name = "Socket";
    config->split_share = 1;
#endif
    return config;
}

int main(void)
{
    struct id id;
    void *comm = NULL;
    int value = RELEASE;
    int theirs = 0;
    if (RANK)
        REQUIRE(fread(&id, sizeof(id), 1, stdin));
    else
        REQUIRE(!ncclGetUniqueId(&id) && fwrite(&id, sizeof(id), 1, stdout) && !fflush(stdout));
    int state = ncclCommInitRankConfig(&comm, 2, id, RANK, config_create());
    REQUIRE(state == (RANK ? 0 : IN_PROGRESS));
    for (; state == IN_PROGRESS; usleep(1000))
        REQUIRE(!ncclCommGetAsyncError(comm, &state));
    REQUIRE(!state && !ncclAllReduce(&value, &value, 1, INT32, SUM, comm, NULL));
    REQUIRE(!ncclCommDestroy(comm));
    if (!RANK)
        return !fwrite(&value, sizeof(value), 1, stdout);
    REQUIRE(fread(&theirs, sizeof(theirs), 1, stdin));
    printf("%d %d\n", theirs, value);
    return EXIT_SUCCESS;
}
