/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/id.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"

/* Ids are copied as bytes, so every field is made of them. */
struct id {
    char magic[8];
    unsigned char secret[TUTTI_SECRET_BYTES];
    char machine[40]; /* empty for an id that every process derives from NCCL_COMM_ID */
};

static const char magic[8] = "tutti-1";

static void id_machine(char machine[40])
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file || !fgets(machine, 40, file))
        snprintf(machine, 40, "unknown");
    if (file)
        fclose(file);
}

/* HOST:PORT, or [IPV6]:PORT. */
static bool id_is_address(const char *text)
{
    const size_t host = *text == '[' ? strcspn(text, "]") + 1 : strcspn(text, ": ");
    if (host == 0 || host >= strlen(text) || text[host] != ':')
        return false;
    char *end;
    const long port = strtol(text + host + 1, &end, 10);
    return !*end && port > 0 && port <= UINT16_MAX;
}

int tutti_id_create(const struct tutti_settings *settings, char id[TUTTI_ID_BYTES])
{
    struct id made = {0};
    memcpy(made.magic, magic, sizeof(magic));
    if (sodium_init() < 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libsodium does not start");
    if (*settings->comm_id) {
        if (!id_is_address(settings->comm_id))
            return tutti_fail(TUTTI_ERR_ARGUMENT, "NCCL_COMM_ID is \"%s\", but must be HOST:PORT",
                              settings->comm_id);
        crypto_hash_sha256(made.secret, (const unsigned char *)settings->comm_id,
                           strlen(settings->comm_id));
    } else {
        randombytes_buf(made.secret, sizeof(made.secret));
        id_machine(made.machine);
    }
    memset(id, 0, TUTTI_ID_BYTES);
    memcpy(id, &made, sizeof(made));
    return TUTTI_OK;
}

int tutti_id_parse(const char id[TUTTI_ID_BYTES], struct tutti_secret *secret)
{
    struct id given;
    char machine[sizeof(given.machine)] = "";
    memcpy(&given, id, sizeof(given));
    if (memcmp(given.magic, magic, sizeof(magic)) != 0)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "commId is not from Tutti's ncclGetUniqueId: it is unset, "
                          "damaged, or from a process that loaded NVIDIA's NCCL");
    if (sodium_init() < 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libsodium does not start");
    id_machine(machine);
    if (*given.machine && memcmp(given.machine, machine, sizeof(machine)) != 0)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "commId was made on another machine, and this version of "
                          "Tutti connects the ranks of one machine only");
    memcpy(secret->bytes, given.secret, sizeof(secret->bytes));
    secret->guessable = !*given.machine;
    return TUTTI_OK;
}
