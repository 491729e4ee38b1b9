/* SPDX-License-Identifier: BSD-3-Clause */
/* The status, for programs. */
#include "config.h"

#include <inttypes.h>

#include "cmd/json.h"
#include "cmd/status/snapshot.h"

static json_t *describe_call(const struct status_snapshot *snapshot, const struct status_rank *rank,
                             const struct tutti_record_call *call)
{
    char words[TUTTI_SIGNATURE_TEXT];
    const enum tutti_kind kind = call->signature.form & 0xff;
    const bool transfer = tutti_kind_is_transfer(kind);
    if (!call->at)
        return json_null();
    return json_pack(
        "{s:s, s:s, s:o, s:o, s:I, s:f}", "name", tutti_signature_name(call->signature), "call",
        tutti_signature_describe(call->signature, words), "number",
        call->number && !transfer ? json_integer((json_int_t)call->number) : json_null(), "peer",
        transfer ? json_integer((json_int_t)(call->signature.form >> 32)) : json_null(), "bytes",
        (json_int_t)tutti_record_size(kind, call->signature.bytes & ~tutti_stamp(0, UINT8_MAX),
                                      rank->record.ranks),
        "seconds", status_age(snapshot, call->at));
}

static json_t *describe_rank(const struct status_snapshot *snapshot, const struct status_rank *rank)
{
    const struct tutti_record *record = &rank->record;
    json_t *waits = json_array();
    json_t *history = json_array();
    for (size_t i = 0; i < rank->wait_count; i++)
        command_json_append(waits,
                            json_pack("{s:I, s:o}", "rank", (json_int_t)record->waits[i].peer, "in",
                                      describe_call(snapshot, rank, &record->waits[i].call)));
    for (size_t i = 0; i < rank->history_count; i++)
        command_json_append(history, describe_call(snapshot, rank, &rank->history[i]));
    return json_pack(
        "{s:i, s:i, s:o, s:o, s:o, s:I, s:s, s:f, s:I, s:I, s:o, s:o, s:o, s:o, s:o}", "rank",
        record->rank, "pid", (int)rank->pid, "program", command_json_text(rank->program), "gpu",
        record->device < 0 ? json_null() : json_integer(record->device), "path",
        command_json_text(record->path), "detours", (json_int_t)record->detours, "state",
        status_state_names[rank->state], "seconds", status_age(snapshot, rank->since), "calls",
        (json_int_t)rank->total.calls, "bytes", (json_int_t)rank->total.bytes, "operation",
        describe_call(snapshot, rank, &rank->operation), "waits_for", waits, "error",
        command_json_text(record->cause), "history", history, "last_replay",
        describe_call(snapshot, rank, &record->replay));
}

static json_t *describe_comm(const struct status_snapshot *snapshot, const struct status_comm *comm)
{
    const struct tutti_record *record = &comm->ranks->record;
    json_t *ranks = json_array();
    json_t *laggards = json_array();
    for (size_t i = 0; i < comm->count; i++)
        command_json_append(ranks, describe_rank(snapshot, &comm->ranks[i]));
    for (size_t i = 0; i < comm->laggard_count; i++)
        command_json_append(laggards, json_integer(comm->laggards[i]));
    return json_pack("{s:o, s:o, s:I, s:i, s:o, s:o}", "id",
                     json_sprintf("%016" PRIx64, record->comm), "name",
                     command_json_text(record->name), "uid", (json_int_t)comm->ranks->user, "size",
                     record->ranks, "held_up_by", laggards, "ranks", ranks);
}

void status_print_json(const struct status_snapshot *snapshot)
{
    json_t *comms = json_array();
    for (size_t i = 0; i < snapshot->comm_count; i++)
        command_json_append(comms, describe_comm(snapshot, &snapshot->comms[i]));
    command_json_print(json_pack("{s:o}", "communicators", comms));
}
