/* SPDX-License-Identifier: BSD-3-Clause */
/* Which host each rank is on, and of which kind it is. */
#include "config.h"

#include "world.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Set in a process that has swapped the layout's back end for the host's. */
static const struct backend *others_backend;

static int layout_process(int rank)
{
    return rank / (suite.layout.threads * suite.layout.ranks);
}

int layout_host(int rank)
{
    return suite.hosts.count ? suite.hosts.items[layout_process(rank) % suite.hosts.count] : 0;
}

bool layout_on_gpu(int rank)
{
    for (int i = 0; i < suite.host_ranks.count; i++)
        if (suite.host_ranks.items[i] == layout_process(rank))
            return false;
    return (others_backend ? others_backend : suite.backend)->gpu;
}

static void namespace_enter(int host)
{
    char path[256];
    snprintf(path, sizeof(path), "/run/netns/%s%d", suite.namespaces, host);
    const int file = open(path, O_RDONLY);
    if (file < 0 || setns(file, CLONE_NEWNET))
        give_up("cannot enter the network namespace %s: %s", path, strerror(errno));
    close(file);
}

void layout_enter(int process)
{
    const int rank = process * suite.layout.threads * suite.layout.ranks;
    char label[16];
    snprintf(label, sizeof(label), "%d", layout_host(rank));
    unsetenv("NCCL_HOSTID");
    if (suite.namespaces)
        namespace_enter(layout_host(rank));
    else if (suite.hosts.count)
        setenv("NCCL_HOSTID", label, 1);
    if (!layout_on_gpu(rank)) {
        others_backend = suite.backend;
        suite.backend = &backend_host;
    }
    setenv("TUTTI_DEVICE", suite.backend->gpu ? "gpu" : "host", 1);
    if (suite.setting)
        putenv(suite.setting);
}

struct seat seat_among(int rank, int size, bool backwards)
{
    struct seat seat = {.rank = backwards ? size - 1 - rank : rank, .size = size};
    for (int r = 0; r < size; r++)
        seat.ranks[r] = (unsigned char)(backwards ? size - 1 - r : r);
    return seat;
}

bool seat_spans_hosts(const struct seat *seat)
{
    for (int r = 1; r < seat->size; r++)
        if (layout_host(seat->ranks[r]) != layout_host(seat->ranks[0]))
            return true;
    return false;
}

bool seat_mixes_kinds(const struct seat *seat)
{
    for (int r = 1; r < seat->size; r++)
        if (layout_on_gpu(seat->ranks[r]) != layout_on_gpu(seat->ranks[0]))
            return true;
    return false;
}
