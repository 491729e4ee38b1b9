/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Feeds damaged settings, files and ids to the library. Those can name any address, so it runs only
 * where loopback is the whole network.
 *
 * usage: fuzz SEED ROUNDS
 */
#include "config.h"

#include "../tap.h"

#include <ifaddrs.h>
#include <nccl.h>
#include <net/if.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define PICK(array) (array)[roll(sizeof(array) / sizeof((array)[0]))]

struct text {
    size_t size;
    char bytes[8192];
};

/* How often the library has accepted its input, refused it properly, and done neither. */
struct score {
    long accepted;
    long refused;
    long faults;
};

static uint64_t dice;
static const char **names;
static int name_count;

static size_t roll(size_t sides)
{
    uint64_t x = dice += 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return (x ^ (x >> 31)) % sides;
}

static void text_add(struct text *text, const char *piece)
{
    const size_t length = strlen(piece);
    if (text->size + length < sizeof(text->bytes)) {
        memcpy(text->bytes + text->size, piece, length + 1);
        text->size += length;
    }
}

static void text_add_value(struct text *text)
{
    /* clang-format off */
    static const char *const pieces[] = {
        "0", "1", "7", "-1", "255", "65535", "65536", "0x10", "2147483648", "9223372036854775807",
        "-9223372036854775809", "2.27.7", "5000-5009", "on", "OFF", "auto", "host", "ALL", "INIT",
        "staged", "SYS", "AF_INET6", "Socket", "lo", "mlx5_0:1", "127.0.0.1", ":6000", "[::1]", "[",
        "]", ":", ",", "^", "=", "-", ".", " ", "\t", "\r", "\n", "\"", "'", "#", "%", "%s%n", "\\",
        "\xef\xbb\xbf", "\xff", "\033[2J"};
    /* clang-format on */
    for (size_t count = 1 + roll(1 + roll(6)); count > 0; count--) {
        const char *piece = PICK(pieces);
        for (size_t times = roll(24) ? 1 : roll(1200); times > 0; times--)
            text_add(text, piece);
    }
}

/* The log's file is left alone, as any text is a path that would be written to. */
static const char *name_pick(void)
{
    static const char *const intricate[] = {"NCCL_COMM_ID", "NCCL_SOCKET_IFNAME",
                                            "TUTTI_PORT_RANGE"};
    const char *name = roll(4) ? names[roll((size_t)name_count)] : PICK(intricate);
    return strcmp(name, "NCCL_DEBUG_FILE") == 0 ? "NCCL_DEBUG" : name;
}

/* Some settings are parsed only where they are used. */
static ncclResult_t library_use(void)
{
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    ncclResult_t result = ncclGetUniqueId(&id);
    if (result == ncclSuccess)
        result = ncclCommInitRank(&comm, 1, id, 0);
    while (result == ncclInProgress && usleep(100) == 0)
        ncclCommGetAsyncError(comm, &result);
    ncclCommAbort(comm);
    return result;
}

static void score_note(struct score *score, ncclResult_t result, bool explained)
{
    score->accepted += result == ncclSuccess;
    score->refused += result != ncclSuccess;
    if (result == ncclSuccess || (explained && result != ncclInternalError))
        return;
    score->faults++;
    tap_diag("result %d: %s", result, ncclGetLastError(NULL));
}

static void fuzz_variable(struct score *score)
{
    struct text value = {0};
    const char *name = name_pick();
    text_add_value(&value);
    setenv(name, value.bytes, 1);
    const ncclResult_t result = library_use();
    score_note(score, result, strstr(ncclGetLastError(NULL), name));
    unsetenv(name);
    setenv("TUTTI_DEVICE", "host", 1);
}

static void fuzz_file(struct score *score)
{
    static const char *const starts[] = {"", "", "", "export ", "\t", "#", "\xef\xbb\xbf", "\""};
    static const char *const middles[] = {"=", "=", "=", " = ", "=\"", "", "=="};
    static const char *const ends[] = {"\n", "\r\n", "\r", " # why\n", "\"\n", ""};
    struct text text = {0};
    for (size_t lines = 1 + roll(3); lines > 0; lines--) {
        text_add(&text, PICK(starts));
        text_add(&text, name_pick());
        text_add(&text, PICK(middles));
        text_add_value(&text);
        text_add(&text, PICK(ends));
    }
    if (roll(4) == 0)
        text.bytes[roll(text.size + 1)] = (char)roll(256);
    FILE *file = fopen("fuzz.conf", "w");
    if (!file || fwrite(text.bytes, text.size, 1, file) != 1 || fclose(file))
        abort();
    setenv("NCCL_CONF_FILE", "fuzz.conf", 1);
    const ncclResult_t result = library_use();
    const char *error = ncclGetLastError(NULL);
    score_note(score, result,
               strstr(error, "fuzz.conf") || strstr(error, "NCCL_") || strstr(error, "TUTTI_"));
    setenv("NCCL_CONF_FILE", "/dev/null", 1);
}

/* The other rank never comes, so an id that is accepted leaves init waiting to be aborted. */
static void fuzz_id(struct score *score)
{
    static ncclUniqueId good;
    if (!*good.internal && ncclGetUniqueId(&good) != ncclSuccess)
        abort();
    ncclUniqueId id = good;
    for (size_t count = 1 + roll(1 + roll(40)); count > 0; count--)
        id.internal[roll(sizeof(id))] = (char)(roll(2) ? roll(256) : roll(3));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclComm_t comm = NULL;
    config.blocking = 0;
    ncclResult_t result = ncclCommInitRankConfig(&comm, 2, id, (int)roll(2), &config);
    if (result == ncclInProgress && usleep(1000) == 0)
        ncclCommGetAsyncError(comm, &result);
    score_note(score, result == ncclInProgress ? ncclSuccess : result, *ncclGetLastError(NULL));
    score->faults += ncclCommAbort(comm) != ncclSuccess;
}

static void fuzz(const char *what, void (*round)(struct score *), long rounds)
{
    struct score score = {0};
    for (long i = 0; i < rounds; i++)
        round(&score);
    tap_ok(!score.faults && score.accepted && score.refused, "%s: %ld accepted, %ld refused", what,
           score.accepted, score.refused);
}

static bool network_is_private(void)
{
    struct ifaddrs *list;
    bool alone = getifaddrs(&list) == 0;
    if (!alone)
        return false;
    for (const struct ifaddrs *at = list; at; at = at->ifa_next)
        alone &= !(at->ifa_flags & IFF_UP) || at->ifa_flags & IFF_LOOPBACK;
    freeifaddrs(list);
    return alone;
}

int main(int argc, char **argv)
{
    if (argc != 3 || !network_is_private()) {
        fputs("usage: fuzz SEED ROUNDS, in a network namespace with loopback alone\n", stderr);
        return 2;
    }
    dice = strtoull(argv[1], NULL, 10);
    const long rounds = strtol(argv[2], NULL, 10);
    setenv("TUTTI_DEVICE", "host", 1);
    if (ncclParamGetAllParameterKeys(&names, &name_count) != ncclSuccess)
        abort();
    fuzz("variables", fuzz_variable, rounds);
    fuzz("files", fuzz_file, rounds);
    fuzz("ids", fuzz_id, rounds / 10);
    return tap_done();
}
