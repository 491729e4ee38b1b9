/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a launcher's variables: which rank this process is, and where rank 0 is. */
#include "config.h"

#include "cmd/bench/launcher.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/bench/library.h"
#include "cmd/command.h"

/* Below torchrun's usual ports, and those that Linux hands out. */
enum {
    FIRST_PORT = 20000,
    PORTS = 9000,
};

static const char *variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value ? value : "";
}

static char *torchrun_host(void)
{
    return command_format("%s", variable("MASTER_ADDR"));
}

/* Its variables tell where mpirun is, and rank 0 may be elsewhere. */
static char *open_mpi_host(void)
{
    const bool local =
        !strcmp(variable("OMPI_COMM_WORLD_LOCAL_SIZE"), variable("OMPI_COMM_WORLD_SIZE"));
    return command_format("%s", local ? "127.0.0.1" : "");
}

/* The first of a list such as "rack[2-3]n[07,11-14],spare". */
static char *slurm_host(void)
{
    char *host = command_format("%s", variable("SLURM_STEP_NODELIST"));
    char *end = host;
    for (const char *next = host; *next && *next != ',';) {
        const bool range = *next == '[';
        const size_t length = range ? strspn(++next, "0123456789") : 1;
        const char *kept = next;
        next += range ? strcspn(next, "]") : 1;
        next += range && *next;
        end = (char *)memmove(end, kept, length) + length;
    }
    *end = '\0';
    return host;
}

const char *const bench_launcher_names[] = {
    "torchrun", "openmpi", "pmi", "slurm", "none", "auto", NULL,
};

static const struct kind {
    const char *sign; /* a variable that only such a launcher sets */
    const char *ranks;
    const char *rank;
    const char *local_rank;
    const char *job[2]; /* these tell it from other jobs on rank 0's host */
    bool (*share_id)(int rank, ncclUniqueId *id);
    char *(*find_host)(void); /* empty if it cannot */
    const char *lack;
} kinds[] = {
    [BENCH_TORCHRUN] = {"LOCAL_RANK",
                        "WORLD_SIZE",
                        "RANK",
                        "LOCAL_RANK",
                        {"MASTER_PORT"},
                        .find_host = torchrun_host,
                        .lack = "MASTER_ADDR is not set"},
    [BENCH_OPEN_MPI] = {"OMPI_COMM_WORLD_RANK",
                        "OMPI_COMM_WORLD_SIZE",
                        "OMPI_COMM_WORLD_RANK",
                        "OMPI_COMM_WORLD_LOCAL_RANK",
                        {"PMIX_NAMESPACE"},
                        bench_pmix_share_id,
                        open_mpi_host,
                        "libpmix.so.2 is missing or cannot reach mpirun"},
    [BENCH_PMI] = {"PMI_RANK",
                   "PMI_SIZE",
                   "PMI_RANK",
                   "MPI_LOCALRANKID",
                   {"PMI_JOBID"},
                   bench_pmi_share_id,
                   NULL,
                   "PMI_FD is not set"},
    [BENCH_SLURM] = {"SLURM_STEP_ID",
                     "SLURM_STEP_NUM_TASKS",
                     "SLURM_PROCID",
                     "SLURM_LOCALID",
                     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
                     .find_host = slurm_host,
                     .lack = "SLURM_STEP_NODELIST is not set"},
};

static int read_number(const char *name, int least, int most)
{
    return (int)command_parse_number(name, variable(name), (uint64_t)least, (uint64_t)most);
}

static enum bench_launcher_kind find_kind(void)
{
    enum bench_launcher_kind kind = 0;
    while (kind < BENCH_NO_LAUNCHER &&
           !(*variable(kinds[kind].sign) && *variable(kinds[kind].ranks)))
        kind++;
    return kind;
}

void bench_launcher_find(struct bench_launcher *launcher)
{
    if (launcher->kind == BENCH_ANY_LAUNCHER)
        launcher->kind = find_kind();
    if (launcher->kind == BENCH_NO_LAUNCHER)
        return;
    const struct kind *kind = &kinds[launcher->kind];
    const int ranks = read_number(kind->ranks, 1, COMMAND_MOST_RANKS);
    if (ranks == 1)
        return;
    launcher->ranks = ranks;
    launcher->rank = read_number(kind->rank, 0, ranks - 1);
    launcher->local_rank =
        *variable(kind->local_rank) ? read_number(kind->local_rank, 0, ranks - 1) : -1;
}

/* Neighbouring jobs and steps get different ports, and none gets that of torchrun's store. */
static int choose_port(const struct kind *kind)
{
    char *job = command_format("%s.%s", variable(kind->job[0]), variable(kind->job[1]));
    const int port = FIRST_PORT + (int)(command_hash(job, strlen(job)) % PORTS);
    free(job);
    return port + (port == strtol(variable("MASTER_PORT"), NULL, 10));
}

/* The host is a name, an address or [IPV6], and may have its own port. */
static char *join_address(const char *host, int port)
{
    const char *colon = strrchr(host, ':');
    if (*host != '[' && colon != strchr(host, ':'))
        return command_format("[%s]:%d", host, port);
    if (colon && !strchr(colon, ']'))
        return command_format("%s", host);
    return command_format("%s:%d", host, port);
}

void bench_launcher_share_id(const struct bench_launcher *launcher, ncclUniqueId *id)
{
    const struct kind *kind = &kinds[launcher->kind];
    unsetenv("NCCL_COMM_ID");
    if (!launcher->rendezvous && kind->share_id && kind->share_id(launcher->rank, id))
        return;
    char *found = kind->find_host ? kind->find_host() : NULL;
    const char *host = launcher->rendezvous ? launcher->rendezvous : found;
    if (!host || !*host)
        command_die("cannot tell where rank 0 is, since %s; name its host with --rendezvous",
                    kind->lack);
    char *address = join_address(host, choose_port(kind));
    command_set_variable("NCCL_COMM_ID", address);
    bench_library_make_id(id);
    free(address);
    free(found);
}
