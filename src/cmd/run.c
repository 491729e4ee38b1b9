/* SPDX-License-Identifier: BSD-3-Clause */
/* tutti run: starts a program, or several ranks of it, with Tutti in place of NCCL. */
#include "config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cmd/command.h"
#include "cmd/crew.h"
#include "cmd/redirect.h"

/* glibc skips a longer entry of LD_AUDIT without a word. */
#define LONGEST_AUDIT_PATH 254

/*
 * With an audit module, glibc sizes static TLS before it has seen the program's libraries, so those
 * must fit in the reserve that is meant for dlopen. jemalloc alone overflows the usual 1.6 KiB.
 */
#define TLS_RESERVE "glibc.rtld.optional_static_tls=8192"

static const char help[] =
    "Usage: tutti run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
    "Runs a program, and its children, on Tutti in place of NCCL.\n\n"
    "  -n, --ranks N         start N copies, with RANK, LOCAL_RANK, WORLD_SIZE, LOCAL_WORLD_SIZE,\n"
    "                        MASTER_ADDR and MASTER_PORT set; if one fails, end the others\n"
    "      --grace SECONDS   how long those get from SIGTERM to SIGKILL (30)\n"
    "  -h, --help            print this help\n";

/* Puts an entry first in a list with colons, unless it is there already. */
static void prepend(const char *variable, const char *entry)
{
    const char *old = getenv(variable);
    char *fenced_list = command_format(":%s:", old ? old : "");
    char *fenced_entry = command_format(":%s:", entry);
    char *list = old && *old ? command_format("%s:%s", entry, old) : command_format("%s", entry);
    if (!strstr(fenced_list, fenced_entry))
        command_set_variable(variable, list);
    free(list);
    free(fenced_entry);
    free(fenced_list);
}

static void redirect_to_tutti(void)
{
    char *library = command_find_library();
    char *module = command_find_redirector();
    if (strpbrk(module, ":$") || strchr(library, '$'))
        command_die("the loader cannot take a path with ':' or '$' in it; move Tutti from %s",
                    strpbrk(module, ":$") ? module : library);
    if (strlen(module) > LONGEST_AUDIT_PATH)
        command_die("the loader cannot take a path of more than %d bytes; move Tutti from %s",
                    LONGEST_AUDIT_PATH, module);
    prepend("LD_AUDIT", module);
    /* The last value of a tunable counts, so the user's own wins. */
    prepend("GLIBC_TUNABLES", TLS_RESERVE);
    command_set_variable(REDIRECT_VARIABLE, library);
    /* These may name a file of any name. */
    command_set_variable("VLLM_NCCL_SO_PATH", library);
    command_set_variable("SGLANG_NCCL_SO_PATH", library);
    free(module);
    free(library);
}

[[noreturn]] static void become(char **command)
{
    execvp(command[0], command);
    const int error = errno;
    command_warn("cannot run '%s': %s", command[0], strerror(error));
    _Exit(error == ENOENT ? 127 : 126);
}

static int find_free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    if (probe < 0 || bind(probe, (struct sockaddr *)&address, length) < 0 ||
        getsockname(probe, (struct sockaddr *)&address, &length) < 0)
        command_die("cannot find a free port on 127.0.0.1: %s", strerror(errno));
    close(probe);
    return ntohs(address.sin_port);
}

static void forward(const struct crew *crew, int signal)
{
    /* Outside the terminal's session, the ranks would ignore SIGTSTP. */
    crew_signal(crew, signal == SIGTSTP ? SIGSTOP : signal);
    if (signal == SIGTSTP)
        raise(SIGSTOP);
}

static void end_the_rest(struct crew *crew, int grace)
{
    crew_signal(crew, SIGTERM);
    for (int waited = 0; crew->running && waited < grace;) {
        const struct crew_event event = crew_wait(crew, 1);
        waited += event.kind == CREW_QUIET;
        if (event.kind == CREW_SIGNALLED)
            forward(crew, event.signal);
    }
    for (int rank = 0; rank < crew->size; rank++)
        if (!crew->ended[rank])
            command_warn("rank %d still runs %d s after SIGTERM; killing it", rank, grace);
    crew_signal(crew, SIGKILL);
}

/* Returns the status of the first rank to fail. */
static int supervise(struct crew *crew, int grace)
{
    while (crew->running) {
        const struct crew_event event = crew_wait(crew, 3600);
        if (event.kind == CREW_SIGNALLED)
            forward(crew, event.signal);
        if (event.kind == CREW_ENDED && event.status) {
            char *end = crew_describe_end(&event);
            command_warn("rank %d (process %d) %s%s", event.member, crew->members[event.member],
                         end, crew->running ? "; ending the others" : "");
            free(end);
            end_the_rest(crew, grace);
            return event.status;
        }
    }
    return EXIT_SUCCESS;
}

static int run_ranks(char **command, int ranks, int grace)
{
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                    SIGUSR2, SIGTSTP, SIGCONT, 0};
    command_set_number("WORLD_SIZE", ranks);
    command_set_number("LOCAL_WORLD_SIZE", ranks);
    command_set_variable("MASTER_ADDR", "127.0.0.1");
    command_set_number("MASTER_PORT", find_free_port());
    struct crew crew;
    crew_open(&crew, ranks, forwarded);
    for (int rank = 0; rank < ranks; rank++) {
        if (crew_fork(&crew, rank)) {
            command_set_number("RANK", rank);
            command_set_number("LOCAL_RANK", rank);
            become(command);
        }
    }
    const int status = supervise(&crew, grace);
    crew_close(&crew);
    return status;
}

int run_main(int argc, char **argv)
{
    enum {
        OPTION_GRACE = 256
    };
    static const struct option options[] = {
        {"ranks", required_argument, NULL, 'n'},
        {"grace", required_argument, NULL, OPTION_GRACE},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int ranks = 0;
    int grace = 30;
    for (int option; (option = command_next_option(argc, argv, "+:n:h", options)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option == 'n')
            ranks = (int)command_parse_number("--ranks", optarg, 1, COMMAND_MOST_RANKS);
        else
            grace = (int)command_parse_number("--grace", optarg, 0, COMMAND_MOST_SECONDS);
    }
    if (optind == argc)
        command_refuse("no program to run");
    redirect_to_tutti();
    if (!ranks)
        become(argv + optind);
    return run_ranks(argv + optind, ranks, grace);
}
