/* SPDX-License-Identifier: BSD-3-Clause */
/* The status, in Prometheus's text format. */
#include "config.h"

#include <inttypes.h>

#include "cmd/command.h"
#include "cmd/status/snapshot.h"

/* The samples of one metric for one rank. */
struct series {
    FILE *out;
    const char *name;
    const struct status_snapshot *snapshot;
    const struct status_comm *comm;
    const struct status_rank *rank;
};

/* Leaves the list of labels open. */
static void series_open(const struct series *series)
{
    const struct status_rank *rank = series->rank;
    fprintf(series->out, "%s{comm=\"%016" PRIx64 "\",rank=\"%d\",pid=\"%d\"", series->name,
            rank->record.comm, rank->record.rank, (int)rank->pid);
}

static void series_label(const struct series *series, const char *name, const char *value)
{
    fprintf(series->out, ",%s=\"", name);
    for (; *value; value++)
        fprintf(series->out, "%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
    fputc('"', series->out);
}

static void series_count(const struct series *series, const char *label, const char *value,
                         uint64_t count)
{
    series_open(series);
    if (label)
        series_label(series, label, value);
    fprintf(series->out, "} %" PRIu64 "\n", count);
}

static void metric_info(const struct series *series)
{
    const struct tutti_record *record = &series->rank->record;
    series_open(series);
    series_label(series, "name", record->name);
    series_label(series, "program", series->rank->program);
    series_label(series, "path", record->path);
    if (record->device >= 0)
        fprintf(series->out, ",gpu=\"%" PRId64 "\"", record->device);
    fprintf(series->out, ",uid=\"%u\",size=\"%d\"} 1\n", (unsigned)series->rank->user,
            record->ranks);
}

static void metric_state(const struct series *series)
{
    for (enum status_state state = 0; state < STATUS_STATES; state++)
        series_count(series, "state", status_state_names[state], series->rank->state == state);
}

static void metric_age(const struct series *series)
{
    series_open(series);
    fprintf(series->out, "} %.3f\n", status_age(series->snapshot, series->rank->since));
}

static void metric_waits(const struct series *series)
{
    const struct status_rank *rank = series->rank;
    for (size_t i = 0; rank->state == STATUS_WAITING && i < rank->wait_count; i++) {
        const struct tutti_record_wait *wait = &rank->record.waits[i];
        series_open(series);
        series_label(series, "operation", tutti_signature_name(wait->call.signature));
        fprintf(series->out, ",peer=\"%" PRIu64 "\"} %.3f\n", wait->peer,
                status_age(series->snapshot, wait->call.at));
    }
}

static void metric_lag(const struct series *series)
{
    bool lags = false;
    for (size_t i = 0; i < series->comm->laggard_count; i++)
        lags |= series->comm->laggards[i] == series->rank->record.rank;
    series_count(series, NULL, NULL, lags);
}

static void metric_detours(const struct series *series)
{
    series_count(series, NULL, NULL, series->rank->record.detours);
}

static void series_totals(const struct series *series, bool bytes)
{
    for (int kind = 0; kind <= TUTTI_RECORD_KINDS; kind++) {
        const bool replays = kind == TUTTI_RECORD_KINDS;
        const struct tutti_record_total total =
            replays ? series->rank->record.replays : status_total(series->rank, kind);
        if (total.calls)
            series_count(series, "operation", replays ? "graph" : tutti_traits[kind].name,
                         bytes ? total.bytes : total.calls);
    }
}

static void metric_calls(const struct series *series)
{
    series_totals(series, false);
}

static void metric_bytes(const struct series *series)
{
    series_totals(series, true);
}

static const struct metric {
    const char *name;
    const char *type;
    const char *help;
    void (*print)(const struct series *series);
} metrics[] = {
    {"tutti_rank_info", "gauge", "A rank on this machine.", metric_info},
    {"tutti_rank_state", "gauge", "Whether the rank is in this state.", metric_state},
    {"tutti_rank_age_seconds", "gauge", "Time since its latest operation or wait began.",
     metric_age},
    {"tutti_rank_wait_seconds", "gauge", "How long it has waited for a peer.", metric_waits},
    {"tutti_rank_holds_up", "gauge", "Whether it is waited for, and does not wait.", metric_lag},
    {"tutti_rank_detours", "gauge", "Peers that it reaches over TCP for want of RDMA.",
     metric_detours},
    {"tutti_calls_total", "counter", "Calls that it has begun.", metric_calls},
    {"tutti_call_bytes_total", "counter", "The bytes of those calls.", metric_bytes},
};

static void metrics_introduce(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void status_print_metrics(const struct status_snapshot *snapshot, FILE *out)
{
    metrics_introduce(out, "tutti_communicators", "gauge", "Communicators with a rank here.");
    fprintf(out, "tutti_communicators %zu\n", snapshot->comm_count);
    metrics_introduce(out, "tutti_unreadable_ranks", "gauge", "Ranks of another release of Tutti.");
    fprintf(out, "tutti_unreadable_ranks %zu\n", snapshot->unreadable);
    for (const struct metric *metric = metrics; metric < metrics + COMMAND_LENGTH(metrics);
         metric++) {
        metrics_introduce(out, metric->name, metric->type, metric->help);
        for (size_t index = 0; index < snapshot->comm_count; index++) {
            const struct status_comm *comm = &snapshot->comms[index];
            for (size_t i = 0; i < comm->count; i++)
                metric->print(&(struct series){out, metric->name, snapshot, comm, &comm->ranks[i]});
        }
    }
}
