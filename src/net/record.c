/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/record.h"

#include <inttypes.h>
#include <stdio.h>

static_assert(sizeof(struct tutti_record) <= TUTTI_RECORD_STRIDE, "records must not overlap");

const char *tutti_record_describe(const struct tutti_record_call *call,
                                  char text[TUTTI_RECORD_TEXT])
{
    char buffer[TUTTI_SIGNATURE_TEXT];
    const char *words = tutti_signature_describe(call->signature, buffer);
    const enum tutti_kind kind = call->signature.form & 0xff;
    if (tutti_kind_is_transfer(kind))
        snprintf(text, TUTTI_RECORD_TEXT, "%s %s rank %" PRIu64, words,
                 kind == TUTTI_RECV || kind == TUTTI_WAIT ? "from" : "to",
                 call->signature.form >> 32);
    else if (call->number)
        snprintf(text, TUTTI_RECORD_TEXT, "#%" PRIu64 " %s", call->number, words);
    else
        snprintf(text, TUTTI_RECORD_TEXT, "%s", words);
    return text;
}
