/* SPDX-License-Identifier: BSD-3-Clause */
/* Passes rank 0's id through a launcher's store: by PMI-1's text protocol, or by libpmix. */
#include "config.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/bench/launcher.h"
#include "cmd/bench/library.h"
#include "cmd/command.h"

#define KEY "tutti-bench-id"

enum {
    TEXT_BYTES = 2 * sizeof(ncclUniqueId) + 1,
    LINE_BYTES = 1024,
};

/* Two letters a byte. */
static void make_text(char text[TEXT_BYTES])
{
    ncclUniqueId id;
    bench_library_make_id(&id);
    for (size_t i = 0; i < sizeof(id); i++) {
        *text++ = (char)('a' + ((unsigned char)id.internal[i] >> 4));
        *text++ = (char)('a' + (id.internal[i] & 15));
    }
    *text = '\0';
}

static void parse_text(const char *text, ncclUniqueId *id)
{
    if (strspn(text, "abcdefghijklmnop") != TEXT_BYTES - 1)
        command_die("the launcher damaged rank 0's id; name that rank's host with --rendezvous");
    for (size_t i = 0; i < sizeof(*id); i++)
        id->internal[i] = (char)((text[2 * i] - 'a') * 16 + text[2 * i + 1] - 'a');
}

/* Sends a line, which it frees, and returns the reply's value after the field, such as " rc=". */
static const char *pmi_ask(FILE *file, char reply[LINE_BYTES], char *request, const char *field)
{
    *reply = '\0';
    const bool heard = dprintf(fileno(file), "%s\n", request) > 0 && fgets(reply, LINE_BYTES, file);
    reply[strcspn(reply, "\n")] = '\0';
    const char *code = strstr(reply, " rc=");
    char *value = strstr(reply, field);
    if (!heard || !value || (code && strtol(code + strlen(" rc="), NULL, 10)))
        command_die("PMI answered '%.40s' with '%s'; name rank 0's host with --rendezvous", request,
                    reply);
    free(request);
    value += strlen(field);
    value[strcspn(value, " ")] = '\0';
    return value;
}

#define PMI_ASK(field, ...) pmi_ask(file, reply, command_format(__VA_ARGS__), field)

bool bench_pmi_share_id(int rank, ncclUniqueId *id)
{
    const char *number = getenv("PMI_FD");
    if (!number)
        return false;
    char reply[LINE_BYTES];
    FILE *file = fdopen((int)command_parse_number("PMI_FD", number, 0, INT_MAX), "r");
    if (!file)
        command_die("PMI_FD is not open; name rank 0's host with --rendezvous");
    PMI_ASK("cmd=", "cmd=init pmi_version=1 pmi_subversion=1");
    char *store = command_format("%s", PMI_ASK(" kvsname=", "cmd=get_my_kvsname"));
    if (rank == 0) {
        char text[TEXT_BYTES];
        make_text(text);
        PMI_ASK("cmd=", "cmd=put kvsname=%s key=" KEY " value=%s", store, text);
    }
    PMI_ASK("cmd=", "cmd=barrier_in");
    parse_text(PMI_ASK(" value=", "cmd=get kvsname=%s key=" KEY, store), id);
    PMI_ASK("cmd=", "cmd=finalize");
    free(store);
    fclose(file);
    return true;
}

/* The part of the PMIx standard's binary interface that we use. */
enum {
    PMIX_GLOBAL = 3,
    PMIX_STRING = 3,
};

struct pmix_process {
    char job[256];
    uint32_t rank;
};

struct pmix_value {
    uint16_t type;
    union {
        char *string;
        uint64_t others[8];
    };
};

struct pmix {
    int (*PMIx_Init)(struct pmix_process *, void *, size_t);
    int (*PMIx_Put)(uint8_t, const char *, struct pmix_value *);
    int (*PMIx_Commit)(void);
    int (*PMIx_Fence)(const void *, size_t, const void *, size_t);
    int (*PMIx_Get)(const struct pmix_process *, const char *, const void *, size_t,
                    struct pmix_value **);
    int (*PMIx_Finalize)(const void *, size_t);
};

#define PMIX_BIND(name) command_look_up(handle, #name, (void *)&pmix->name)
#define PMIX_CALL(name, ...) pmix_check(#name, pmix.name(__VA_ARGS__))

static bool pmix_load(struct pmix *pmix)
{
    /* Its plugins take symbols from it. */
    void *handle = getenv("PMIX_NAMESPACE") ? dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL) : NULL;
    return handle && PMIX_BIND(PMIx_Init) && PMIX_BIND(PMIx_Put) && PMIX_BIND(PMIx_Commit) &&
           PMIX_BIND(PMIx_Fence) && PMIX_BIND(PMIx_Get) && PMIX_BIND(PMIx_Finalize);
}

static void pmix_check(const char *call, int status)
{
    if (status)
        command_die("%s gave error %d; name rank 0's host with --rendezvous", call, status);
}

bool bench_pmix_share_id(int rank, ncclUniqueId *id)
{
    struct pmix pmix;
    struct pmix_process process;
    if (!pmix_load(&pmix) || pmix.PMIx_Init(&process, NULL, 0))
        return false;
    if (rank == 0) {
        char text[TEXT_BYTES];
        make_text(text);
        PMIX_CALL(PMIx_Put, PMIX_GLOBAL, KEY, &(struct pmix_value){PMIX_STRING, {text}});
        pmix_check("PMIx_Commit", pmix.PMIx_Commit());
    }
    PMIX_CALL(PMIx_Fence, NULL, 0, NULL, 0);
    struct pmix_value *value = NULL;
    process.rank = 0;
    PMIX_CALL(PMIx_Get, &process, KEY, NULL, 0, &value);
    parse_text(value->type == PMIX_STRING ? value->string : "", id);
    free(value->string);
    free(value);
    /* Rank 0 stays until all have fetched its value. */
    PMIX_CALL(PMIx_Fence, NULL, 0, NULL, 0);
    PMIX_CALL(PMIx_Finalize, NULL, 0);
    return true;
}
