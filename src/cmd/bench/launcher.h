/* SPDX-License-Identifier: BSD-3-Clause */
/* What mpirun, srun or torchrun tells a process that it started. */
#ifndef TUTTI_CMD_BENCH_LAUNCHER_H
#define TUTTI_CMD_BENCH_LAUNCHER_H

#include <nccl.h>

/* In the order in which they nest: the first may run under the second. */
enum bench_launcher_kind {
    BENCH_TORCHRUN,
    BENCH_OPEN_MPI,
    BENCH_PMI,
    BENCH_SLURM,
    BENCH_NO_LAUNCHER,
    BENCH_ANY_LAUNCHER,
};

extern const char *const bench_launcher_names[];

struct bench_launcher {
    enum bench_launcher_kind kind;
    const char *rendezvous; /* where the user says that rank 0 is, or NULL */
    int ranks;              /* 0 without a launcher */
    int rank;
    int local_rank; /* -1 if the launcher does not say */
};

/* Takes the kind that the user asked for. A launcher that started one task counts as none. */
void bench_launcher_find(struct bench_launcher *launcher);
/* Gives every rank the same id of the loaded library. A failure ends the process. */
void bench_launcher_share_id(const struct bench_launcher *launcher, ncclUniqueId *id);

/* The same through the launcher's own service. These return false if there is none. */
bool bench_pmi_share_id(int rank, ncclUniqueId *id);
bool bench_pmix_share_id(int rank, ncclUniqueId *id);

#endif
