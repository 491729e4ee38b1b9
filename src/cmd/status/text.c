/* SPDX-License-Identifier: BSD-3-Clause */
/* The status, for people. */
#include "config.h"

#include <inttypes.h>
#include <pwd.h>

#include "cmd/status/snapshot.h"

enum {
    FIGURE = 32
};

static const char *text_age(const struct status_snapshot *snapshot, uint64_t since,
                            char text[FIGURE])
{
    const double seconds = status_age(snapshot, since);
    const double unit = seconds < 600 ? 1 : seconds < 36000 ? 60 : 3600;
    snprintf(text, FIGURE, "%.1f %s", seconds / unit, unit == 1 ? "s" : unit == 60 ? "min" : "h");
    return text;
}

static const char *text_bytes(uint64_t bytes, char text[FIGURE])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(text, FIGURE, "%.*f %s", unit > 0, value, units[unit]);
    return text;
}

static void text_heading(const struct status_comm *comm)
{
    const struct tutti_record *record = &comm->ranks->record;
    const struct passwd *user = getpwuid(comm->ranks->user);
    printf("Communicator %016" PRIx64, record->comm);
    if (*record->name)
        printf(" \"%s\"", record->name);
    if (user)
        printf(" of %s", user->pw_name);
    else
        printf(" of user %u", (unsigned)comm->ranks->user);
    printf(": %zu of %d rank%s here\n", comm->count, record->ranks, record->ranks == 1 ? "" : "s");
    printf("%6s %8s  %-15s %-6s %-16s %-9s %9s %9s %10s  %s\n", "RANK", "PID", "PROGRAM", "DEVICE",
           "PATH", "STATE", "AGE", "CALLS", "BYTES", "OPERATION");
}

static void text_row(const struct status_snapshot *snapshot, const struct status_rank *rank)
{
    const struct tutti_record *record = &rank->record;
    char device[FIGURE] = "host";
    char age[FIGURE];
    char bytes[FIGURE];
    char call[TUTTI_RECORD_TEXT];
    if (record->device >= 0)
        snprintf(device, sizeof(device), "gpu%" PRId64, record->device);
    printf("%6d %8d  %-15s %-6s %-16s %-9s %9s %9" PRIu64 " %10s  %s\n", record->rank,
           (int)rank->pid, rank->program, device, *record->path ? record->path : "-",
           status_state_names[rank->state], text_age(snapshot, rank->since, age), rank->total.calls,
           text_bytes(rank->total.bytes, bytes),
           rank->operation.at ? tutti_record_describe(&rank->operation, call) : "-");
}

static void text_remarks(const struct status_rank *rank)
{
    const struct tutti_record *record = &rank->record;
    if (*record->cause)
        printf("  Rank %d has failed: %s\n", record->rank, record->cause);
    if (record->detours)
        printf("  Rank %d reaches %" PRIu64 " of its peers over TCP, as RDMA to them is broken.\n",
               record->rank, record->detours);
    if (rank->state != STATUS_WAITING)
        return;
    printf("  Rank %d waits for rank%s", record->rank, rank->wait_count > 1 ? "s" : "");
    for (size_t i = 0; i < rank->wait_count; i++)
        printf("%s %" PRIu64, i ? "," : "", record->waits[i].peer);
    puts(rank->waits_for_more ? " and more." : ".");
}

static void text_laggards(const struct status_comm *comm)
{
    for (size_t i = 0; i < comm->laggard_count; i++) {
        const struct status_rank *rank = status_comm_find(comm, comm->laggards[i]);
        printf("%s rank %d (%s)", i ? "," : "  Held up by", comm->laggards[i],
               rank ? status_state_names[rank->state] : "not here");
    }
    if (comm->laggard_count)
        puts(".");
}

static void text_history(const struct status_snapshot *snapshot, const struct status_rank *rank)
{
    const struct tutti_record_call *replay = &rank->record.replay;
    char age[FIGURE];
    char call[TUTTI_RECORD_TEXT];
    if (rank->history_count || replay->at)
        printf("  The last operations of rank %d:\n", rank->record.rank);
    if (replay->at)
        printf("  %11s ago  %s in a graph\n", text_age(snapshot, replay->at, age),
               tutti_record_describe(replay, call));
    for (size_t i = 0; i < rank->history_count; i++)
        printf("  %11s ago  %s\n", text_age(snapshot, rank->history[i].at, age),
               tutti_record_describe(&rank->history[i], call));
}

void status_print_text(const struct status_snapshot *snapshot, bool history)
{
    if (!snapshot->comm_count)
        puts("No communicator is running that you may see.");
    for (size_t index = 0; index < snapshot->comm_count; index++) {
        const struct status_comm *comm = &snapshot->comms[index];
        if (index > 0)
            putchar('\n');
        text_heading(comm);
        for (size_t i = 0; i < comm->count; i++)
            text_row(snapshot, &comm->ranks[i]);
        for (size_t i = 0; i < comm->count; i++)
            text_remarks(&comm->ranks[i]);
        text_laggards(comm);
        for (size_t i = 0; history && i < comm->count; i++)
            text_history(snapshot, &comm->ranks[i]);
    }
}
