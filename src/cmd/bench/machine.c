/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds out which processors and GPUs there are. */
#include "config.h"

#include "cmd/bench/machine.h"

#include <errno.h>
#include <float.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cmd/bench/device.h"
#include "cmd/command.h"
#include "cmd/crew.h"

const char *const bench_memory_names[] = {"gpu", "host", NULL};

void *bench_share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        command_die("cannot map %zu bytes of shared memory: %s", bytes, strerror(errno));
    return memory;
}

static void probe_cpus(struct bench_machine *machine)
{
    cpu_set_t allowed;
    machine->cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : (int)sysconf(_SC_NPROCESSORS_ONLN);
    /* Arm kernels give no model's name. */
    struct utsname system;
    uname(&system);
    snprintf(machine->cpu, sizeof(machine->cpu), "%s", system.machine);
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof(line), file))
        if (sscanf(line, "model name : %127[^\n]", machine->cpu) == 1)
            break;
    fclose(file);
}

#ifdef HAVE_CUDA
static void probe_gpus(struct bench_machine *machine, bool required)
{
    struct bench_machine *shared = bench_share(sizeof(*shared));
    *shared = *machine;
    struct crew crew;
    crew_open(&crew, 1, (const int[]){0});
    if (crew_fork(&crew, 0)) {
        bench_gpu_probe(shared, required);
        _Exit(EXIT_SUCCESS);
    }
    struct crew_event event = {0};
    while (crew.running)
        event = crew_wait(&crew, 1);
    crew_close(&crew);
    if (event.signal)
        command_warn("the search for GPUs %s", crew_describe_end(&event));
    if (event.status)
        command_die("no usable GPU; --device host needs none");
    *machine = *shared;
    munmap(shared, sizeof(*shared));
}
#else
static void probe_gpus(struct bench_machine *, bool required)
{
    if (required)
        command_die("this build has no CUDA support; use --device host");
}
#endif

static const double *vote(const struct bench_machine *machine, double value)
{
    const double *votes = bench_courier_meet(machine->courier, value, NULL);
    if (!votes)
        command_die("the ranks could not meet: %s; see --rendezvous and --launcher",
                    bench_courier_fault(machine->courier));
    return votes;
}

/* How many ranks have the same hash as this one, and how many of those come before it. */
static int count_alike(const struct bench_machine *machine, const struct bench_launcher *launcher,
                       uint64_t hash, int *before)
{
    const uint64_t exact = hash % ((uint64_t)1 << DBL_MANT_DIG);
    const double *votes = vote(machine, (double)exact);
    int count = 0;
    for (int rank = 0; rank < launcher->ranks; rank++) {
        if (rank == launcher->rank)
            *before = count;
        count += (uint64_t)votes[rank] == exact;
    }
    return count;
}

static int place_by_name(const struct bench_machine *machine, const struct bench_launcher *launcher,
                         const char *name)
{
    int before = 0;
    count_alike(machine, launcher, command_hash(name, strlen(name)), &before);
    return before;
}

static void survey_hosts(struct bench_machine *machine, const struct bench_launcher *launcher)
{
    struct utsname system;
    uname(&system);
    const int place = place_by_name(machine, launcher, system.nodename);
    machine->local_rank = launcher->local_rank < 0 ? place : launcher->local_rank;
    const char *id = getenv("NCCL_HOSTID");
    const bool first = !place_by_name(machine, launcher, id && *id ? id : system.nodename);
    const double *votes = vote(machine, first);
    machine->hosts = 0;
    for (int rank = 0; rank < launcher->ranks; rank++)
        machine->hosts += (int)votes[rank];
}

/* A launcher may show each task only its own GPU, so their number says nothing of sharing. */
static void survey_gpus(struct bench_machine *machine, const struct bench_launcher *launcher)
{
    int before = 0;
    const int sharers = count_alike(machine, launcher, machine->gpu_hash, &before);
    const double *votes = vote(machine, machine->gpus ? sharers : 0);
    for (int rank = 0; rank < launcher->ranks; rank++) {
        if ((votes[rank] > 0) != (machine->gpus > 0))
            command_die("of ranks %d and %d, only one has a GPU; --device host needs none",
                        launcher->rank, rank);
        machine->most_sharers = MAX(machine->most_sharers, (int)votes[rank]);
    }
}

void bench_machine_probe(struct bench_machine *machine, enum bench_memory memory,
                         const struct bench_launcher *launcher, struct bench_courier *courier)
{
    *machine = (struct bench_machine){.courier = courier, .hosts = 1};
    if (courier)
        survey_hosts(machine, launcher);
    probe_cpus(machine);
    const char *chosen = getenv("TUTTI_DEVICE");
    for (unsigned i = 0; chosen && memory == BENCH_ANY_MEMORY && bench_memory_names[i]; i++)
        if (!strcasecmp(chosen, bench_memory_names[i]))
            memory = i;
    if (memory != BENCH_HOST_MEMORY)
        probe_gpus(machine, memory == BENCH_GPU_MEMORY);
    if (courier)
        survey_gpus(machine, launcher);
}

int bench_machine_sharers(const struct bench_machine *machine, int ranks, int rank)
{
    const int gpus = machine->gpus;
    if (machine->courier)
        return machine->most_sharers;
    return gpus ? ranks / gpus + (rank % gpus < ranks % gpus) : 0;
}
