/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/call.h"

#include <inttypes.h>
#include <stdio.h>

const struct tutti_traits tutti_traits[] = {
    [TUTTI_ALL_REDUCE] = {"ncclAllReduce", .reduces = true},
    [TUTTI_REDUCE] = {"ncclReduce", .reduces = true, .root_receives = true},
    [TUTTI_REDUCE_SCATTER] = {"ncclReduceScatter", .reduces = true, .scatters = true},
    [TUTTI_BROADCAST] = {"ncclBroadcast", .root_sends = true},
    [TUTTI_ALL_GATHER] = {"ncclAllGather", .gathers = true},
    [TUTTI_ALL_TO_ALL] = {"ncclAlltoAll", .scatters = true, .gathers = true},
    [TUTTI_GATHER] = {"ncclGather", .root_receives = true, .gathers = true},
    [TUTTI_SCATTER] = {"ncclScatter", .root_sends = true, .scatters = true},
    [TUTTI_SEND] = {.name = "ncclSend"},
    [TUTTI_RECV] = {.name = "ncclRecv"},
    [TUTTI_SELF] = {.name = "ncclSend"},
    [TUTTI_PUT] = {.name = "ncclPutSignal"},
    [TUTTI_SIGNAL] = {.name = "ncclSignal"},
    [TUTTI_WAIT] = {.name = "ncclWaitSignal"},
};

const char *const tutti_guise_names[] = {
    [TUTTI_BARRIER] = "tuttiBarrier",
    [TUTTI_ALL_GATHER_V] = "tuttiAllGatherV",
    [TUTTI_ALL_TO_ALL_V] = "tuttiAlltoAllV",
};

const char *tutti_type_name(enum tutti_type type)
{
    static const char *const names[] = {"int8",    "uint8",    "int32",      "uint32",
                                        "int64",   "uint64",   "float16",    "float32",
                                        "float64", "bfloat16", "float8e4m3", "float8e5m2"};
    return names[type];
}

const char *tutti_signature_name(struct tutti_signature signature)
{
    const uint64_t guise = signature.bytes >> TUTTI_GUISE_SHIFT;
    const unsigned kind = signature.form & 0xff;
    return guise ? tutti_guise_names[guise] : kind < TUTTI_KINDS ? tutti_traits[kind].name : "";
}

const char *tutti_signature_describe(struct tutti_signature signature,
                                     char text[TUTTI_SIGNATURE_TEXT])
{
    static const char *const operators[] = {"sum", "prod", "max", "min", "avg", "premulsum"};
    const unsigned kind = signature.form & 0xff;
    const unsigned type = signature.form >> 8 & 0xff;
    const unsigned op = signature.form >> 16 & 0xff;
    if (kind >= TUTTI_KINDS || type >= TUTTI_TYPES || op > TUTTI_PREMULSUM)
        return "a call that cannot be read";

    const enum tutti_guise guise = signature.bytes >> TUTTI_GUISE_SHIFT;
    if (guise == TUTTI_BARRIER)
        return tutti_guise_names[guise];
    if (guise) {
        snprintf(text, TUTTI_SIGNATURE_TEXT, "%s(%s %" PRIu64 " bytes)", tutti_guise_names[guise],
                 kind == TUTTI_RECV ? "receiving" : "sending",
                 signature.bytes ^ tutti_stamp(0, guise));
        return text;
    }

    const struct tutti_traits *traits = &tutti_traits[kind];
    char root[24] = "";
    if (traits->root_sends || traits->root_receives)
        snprintf(root, sizeof(root), ", root %" PRIu64, signature.form >> 32);
    if (kind == TUTTI_SIGNAL)
        return traits->name;
    if (kind == TUTTI_WAIT)
        snprintf(text, TUTTI_SIGNATURE_TEXT, "%s(opCnt %" PRIu64 ")", traits->name,
                 signature.bytes);
    else if (traits->reduces)
        snprintf(text, TUTTI_SIGNATURE_TEXT, "%s(count %" PRIu64 ", %s, %s%s)", traits->name,
                 signature.bytes / tutti_type_size(type), tutti_type_name(type), operators[op],
                 root);
    else
        snprintf(text, TUTTI_SIGNATURE_TEXT, "%s(%" PRIu64 " bytes%s)", traits->name,
                 signature.bytes, root);
    return text;
}
