/* SPDX-License-Identifier: BSD-3-Clause */
/* Settings in the environment and in nccl.conf, as people type them. */
#include "config.h"

#include "batch.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* NCCL_DEBUG=INFO is the setting whose effect one rank can see. */
static ncclResult_t init_try(bool *logged)
{
    char *before = case_output();
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    suite.backend->select(crew.members);
    ncclResult_t result = ncclGetUniqueId(&id);
    if (result == ncclSuccess)
        result = ncclCommInitRank(&comm, 1, id, 0);
    if (result == ncclSuccess)
        MUST(ncclCommDestroy(comm));
    char *after = case_output();
    *logged = strstr(after + strlen(before), "NCCL INFO");
    free(before);
    free(after);
    return result;
}

static void expect_init(const char *what, bool want_logged)
{
    bool logged = false;
    result_expect(init_try(&logged), ncclSuccess, "", what);
    if (logged != want_logged)
        fail("with \"%s\", NCCL_DEBUG=INFO is %s", what, logged ? "in force" : "not in force");
}

static void expect_refusal(const char *what, const char *words)
{
    bool logged = false;
    result_expect(init_try(&logged), ncclInvalidArgument, words, what);
}

static const struct {
    const char *name;
    const char *good[4];
    const char *bad[4];
} spellings[] = {
    {"NCCL_P2P_DISABLE", {"1", " 0 ", "0x1", ""}, {"maybe", "1x"}},
    {"NCCL_P2P_LEVEL", {"NVL", "pxb", "\"SYS\"", "2"}, {"NVLINK", "9"}},
    {"NCCL_SHM_DISABLE", {"0", "1\r"}, {"o"}},
    {"NCCL_COMM_BLOCKING", {"1"}, {"blocking"}},
    {"NCCL_MAX_CTAS", {"4", "0x10", "'8'"}, {"four", "4.5", "99999999999999999999"}},
    {"NCCL_MIN_NCHANNELS", {"2", "64"}, {"2 channels"}},
    {"NCCL_COMM_ID", {NULL}, {"127.0.0.1", "127.0.0.1:99999", "[::1:80"}},
    {"TUTTI_PROTOCOL", {"AUTO", "Staged"}, {"ring"}},
    {"TUTTI_FLAG_BITS", {"3", "31"}, {"2", "32"}},
    {"TUTTI_HOLD_TIMEOUT", {"0", "600"}, {"-1", "2m"}},
    {"TUTTI_SIMD", {"auto", "Portable"}, {"mmx"}},
    {"TUTTI_DEVICE", {"Host"}, {"tpu"}},
    /* Cluster images set these, and they must do no harm. */
    {"NCCL_ALGO", {"Ring,Tree"}, {NULL}},
    {"NCCL_NO_SUCH_SETTING", {"%s%n"}, {NULL}},
};

static void case_environment(int)
{
    if (!crew.count)
        return;
    for (int i = 0; i < LENGTH(spellings); i++) {
        const char *name = spellings[i].name;
        for (int j = 0; j < 4 && spellings[i].good[j]; j++) {
            setenv(name, spellings[i].good[j], 1);
            expect_init(name, false);
        }
        for (int j = 0; j < 4 && spellings[i].bad[j]; j++) {
            setenv(name, spellings[i].bad[j], 1);
            expect_refusal(spellings[i].bad[j], name);
        }
        unsetenv(name);
    }
}

static void file_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file))
        give_up("cannot write %s: %s", path, strerror(errno));
}

static void check_syntax(void)
{
    static const char *const loud[] = {
        "NCCL_DEBUG=INFO\n",
        "NCCL_DEBUG=INFO",
        "NCCL_ALGO=Ring\r\nNCCL_DEBUG=INFO\r\n",
        "\xef\xbb\xbfNCCL_DEBUG=INFO\n",
        "\n# logging\n  NCCL_DEBUG = info\t\n\n",
        "NCCL_DEBUG=\"INFO\"\n",
        "nccl_debug='Info'\n",
        "NCCL_IB_HCA==mlx5_0:1\nNCCL_DEBUG=INFO\n",
    };
    static const char *const quiet[] = {"", "#NCCL_DEBUG=INFO\n", "NCCL_DEBUG=\n",
                                        "NCCL_DEBUG_SUBSYS=INFO\n"};
    for (int i = 0; i < LENGTH(loud) + LENGTH(quiet); i++) {
        const char *text = i < LENGTH(loud) ? loud[i] : quiet[i - LENGTH(loud)];
        file_write("named.conf", text);
        expect_init(text, i < LENGTH(loud));
    }
    file_write("named.conf", "\nNCCL_P2P_LEVEL=far\n");
    expect_refusal("a bad value in a file", "NCCL_P2P_LEVEL far named.conf");
}

static void check_precedence(void)
{
    file_write(".nccl.conf", "NCCL_DEBUG=INFO\n");
    file_write("named.conf", "");
    expect_init("NCCL_CONF_FILE in place of ~/.nccl.conf", false);
    setenv("NCCL_CONF_FILE", "absent.conf", 1);
    expect_init("an absent NCCL_CONF_FILE", false);
    unsetenv("NCCL_CONF_FILE");
    expect_init("~/.nccl.conf", true);
    setenv("NCCL_DEBUG", "WARN", 1);
    expect_init("the environment over ~/.nccl.conf", false);
}

static void check_log_file(void)
{
    char path[64];
    char line[512] = "";
    snprintf(path, sizeof(path), "log.%d", (int)getpid());
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_FILE", "log.%p", 1);
    expect_init("NCCL_DEBUG_FILE", false);
    FILE *file = fopen(path, "r");
    EXPECT(file && fgets(line, sizeof(line), file) && strstr(line, "NCCL INFO"));
    if (file)
        fclose(file);
    unlink(path);
}

static void case_files(int)
{
    char folder[] = "/tmp/tutti-settings.XXXXXX";
    if (!crew.count)
        return;
    if (!mkdtemp(folder) || chdir(folder))
        give_up("cannot make %s: %s", folder, strerror(errno));
    unsetenv("NCCL_DEBUG");
    setenv("HOME", folder, 1);
    setenv("NCCL_CONF_FILE", "named.conf", 1);
    check_syntax();
    check_precedence();
    check_log_file();
    unlink("named.conf");
    unlink(".nccl.conf");
    rmdir(folder);
}

static void case_exercise(int)
{
    batch_exercise(0);
}

static void case_without_shm(int)
{
    team_expect_path(0, "tcp");
    batch_exercise(0);
}

static void case_host_memory(int unused)
{
    team_expect_path(0, "host memory");
    case_exercise(unused);
}

/* Loopback, unless the other hosts are in namespaces of their own. */
static struct in_addr address_of_host(void)
{
    struct in_addr address = {htonl(INADDR_LOOPBACK)};
    struct ifaddrs *list = NULL;
    if (suite.namespaces && getifaddrs(&list))
        give_up("cannot list the interfaces: %s", strerror(errno));
    for (const struct ifaddrs *at = list; at; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET && !(at->ifa_flags & IFF_LOOPBACK))
            address = ((const struct sockaddr_in *)at->ifa_addr)->sin_addr;
    if (list)
        freeifaddrs(list);
    return address;
}

static void address_with_free_port(char *text, size_t room)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = address_of_host()};
    socklen_t size = sizeof(address);
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    if (probe < 0 || bind(probe, (struct sockaddr *)&address, size) ||
        getsockname(probe, (struct sockaddr *)&address, &size))
        give_up("cannot find a free port: %s", strerror(errno));
    close(probe);
    snprintf(text, room, "%s:%d", inet_ntoa(address.sin_addr), ntohs(address.sin_port));
}

/* With NCCL_COMM_ID, each process makes the id by itself. */
static void case_comm_id(int)
{
    char address[32] = "";
    if (crew.index == 0)
        address_with_free_port(address, sizeof(address));
    crew_share(address, sizeof(address));
    setenv("NCCL_COMM_ID", address, 1);
    FOR_MEMBERS (m) {
        ncclUniqueId id;
        sleep_ms(m->rank ? 0 : 50);
        m->seats[0] = seat_among(m->rank, crew.team, false);
        MUST(ncclGetUniqueId(&id));
        MUST(ncclCommInitRank(&m->seats[0].comm, crew.team, id, m->rank));
    }
    batch_exercise(0);
}

void settings_register(void)
{
    const unsigned apart = NO_COMM | ISOLATED | NEEDS_PROCESSES | NEEDS_HOST;
    case_add(
        (struct test_case){
            .run = case_environment, .ranks = 1, .traits = apart, .settings = "NCCL_DEBUG=WARN"},
        "settings/environment");
    case_add((struct test_case){.run = case_files, .ranks = 1, .traits = apart}, "settings/files");
    case_add((struct test_case){.run = case_comm_id, .traits = apart}, "settings/comm-id");
    case_add((struct test_case){.run = case_without_shm,
                                .traits = NEEDS_HOST,
                                .settings = "NCCL_SHM_DISABLE=1"},
             "settings/shm-disable");
    case_add((struct test_case){.run = case_host_memory,
                                .ranks = 3,
                                .traits = NEEDS_GPU,
                                .settings = "NCCL_P2P_DISABLE=1"},
             "settings/p2p-disable");
    static const char *const limits[] = {"NCCL_MAX_CTAS=1", "NCCL_MAX_NCHANNELS=3",
                                         "NCCL_MIN_CTAS=7", "NCCL_MIN_NCHANNELS=1000"};
    for (int i = 0; i < LENGTH(limits); i++) {
        struct test_case test = {.run = case_exercise, .traits = NEEDS_GPU};
        snprintf(test.settings, sizeof(test.settings), "%s", limits[i]);
        case_add(test, "settings/%s", limits[i]);
    }
}
