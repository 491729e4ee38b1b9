/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds out which processors and GPUs there are. */
#include "config.h"

#include "cmd/bench/machine.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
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
static void probe_gpus(struct bench_machine *machine, bool required)
{
    (void)machine;
    if (required)
        command_die("this build has no CUDA support; use --device host");
}
#endif

void bench_machine_probe(struct bench_machine *machine, enum bench_memory memory)
{
    *machine = (struct bench_machine){0};
    probe_cpus(machine);
    const char *chosen = getenv("TUTTI_DEVICE");
    for (unsigned i = 0; chosen && memory == BENCH_ANY_MEMORY && bench_memory_names[i]; i++)
        if (!strcasecmp(chosen, bench_memory_names[i]))
            memory = i;
    if (memory != BENCH_HOST_MEMORY)
        probe_gpus(machine, memory == BENCH_GPU_MEMORY);
}

int bench_machine_sharers(const struct bench_machine *machine, int ranks, int rank)
{
    const int gpus = machine->gpus;
    return gpus ? ranks / gpus + (rank % gpus < ranks % gpus) : 0;
}
