/* SPDX-License-Identifier: BSD-3-Clause */
/* tutti monitor: a service that publishes the status as Prometheus metrics. */
#include "config.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "cmd/command.h"
#include "cmd/status/server.h"
#include "cmd/status/snapshot.h"
#include "util/number.h"
#include "util/sync.h"
#include "util/systemd.h"

enum {
    FIRST_PASSED_SOCKET = 3
};

static const char help[] =
    "Usage: tutti monitor [OPTION...]\n"
    "Publishes what 'tutti status' shows as Prometheus metrics, until it is ended. Without\n"
    "--output, --listen or a socket from systemd, it prints them once.\n\n"
    "  -o, --output FILE        keep them in this file, for its owner and group to read\n"
    "      --listen HOST:PORT   also serve /metrics over HTTP, to all who can reach that address\n"
    "  -i, --interval SECONDS   the time from one snapshot to the next (5)\n"
    "  -h, --help               print this help\n";

struct monitor {
    const char *output;
    const char *address;
    uint64_t interval;
    const struct tutti_systemd *systemd; /* NULL unless it has started us */
    struct server *server;
    char *page;
};

static void monitor_notify(const struct monitor *monitor, const char *state)
{
    if (monitor->systemd)
        monitor->systemd->notify(0, state);
}

/* A reader sees the old page or the new one, and never part of either. */
static void monitor_write(const struct monitor *monitor)
{
    char *draft = command_format("%s.XXXXXX", monitor->output);
    const int fd = mkstemp(draft);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file || fchmod(fd, S_IRUSR | S_IWUSR | S_IRGRP) || fputs(monitor->page, file) < 0 ||
        fclose(file) || rename(draft, monitor->output)) {
        const int cause = errno;
        if (fd >= 0)
            unlink(draft);
        command_die("cannot write %s: %s", monitor->output, strerror(cause));
    }
    free(draft);
}

/* Returns a line about the snapshot for systemctl, which every user may read. */
static char *monitor_refresh(struct monitor *monitor)
{
    struct status_snapshot snapshot;
    size_t size;
    free(monitor->page);
    FILE *out = open_memstream(&monitor->page, &size);
    if (!out)
        command_die("out of memory");
    status_snapshot_take(NULL, 0, &snapshot);
    status_print_metrics(&snapshot, out);
    if (fclose(out))
        command_die("out of memory");
    if (monitor->output)
        monitor_write(monitor);
    char *line = command_format("READY=1\nWATCHDOG=1\nSTATUS=Ranks: %zu", snapshot.rank_count);
    status_snapshot_free(&snapshot);
    return line;
}

static int monitor_catch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    const int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        command_die("signalfd: %s", strerror(errno));
    return fd;
}

static void monitor_serve(struct monitor *monitor)
{
    const int stop = monitor_catch_signals();
    uint64_t watchdog;
    /* Only a finished snapshot feeds the watchdog. */
    if (monitor->systemd && monitor->systemd->watchdog_enabled(0, &watchdog) > 0)
        monitor->interval = tutti_min(monitor->interval, watchdog * TUTTI_MICROSECOND / 3);
    do {
        char *line = monitor_refresh(monitor);
        monitor_notify(monitor, line);
        free(line);
    } while (!server_run(monitor->server, monitor->page, tutti_now() + monitor->interval, stop));
    monitor_notify(monitor, "STOPPING=1");
    /* A collector would go on reporting the last page as the present. */
    if (monitor->output)
        unlink(monitor->output);
    close(stop);
}

/* Returns how many sockets there are. */
static int monitor_open(struct monitor *monitor)
{
    if ((getenv("NOTIFY_SOCKET") || getenv("LISTEN_FDS")) &&
        !(monitor->systemd = tutti_systemd_load()))
        command_die("systemd has started this, but libsystemd.so.0 does not load");
    const int passed = monitor->systemd ? monitor->systemd->listen_fds(0) : 0;
    if (passed < 0)
        command_die("cannot take the sockets of LISTEN_FDS: %s", strerror(-passed));
    for (int i = 0; i < passed; i++)
        server_adopt(monitor->server, FIRST_PASSED_SOCKET + i);
    if (monitor->address)
        command_warn("listening on port %d", server_listen(monitor->server, monitor->address));
    return passed + (monitor->address != NULL);
}

/* Renaming would replace a device, or a link to one such as /dev/stdout. */
static const char *monitor_check_output(const char *path)
{
    struct stat file;
    if (!*path || (lstat(path, &file) == 0 && !S_ISREG(file.st_mode)))
        command_refuse("--output takes the name of a plain file, not '%s'", path);
    return path;
}

int monitor_main(int argc, char **argv)
{
    enum {
        OPTION_LISTEN = 256
    };
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"listen", required_argument, NULL, OPTION_LISTEN},
        {"interval", required_argument, NULL, 'i'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct monitor monitor = {.interval = 5 * TUTTI_SECOND};
    for (int option; (option = command_next_option(argc, argv, ":o:i:h", options)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option == 'o')
            monitor.output = monitor_check_output(optarg);
        else if (option == OPTION_LISTEN)
            monitor.address = optarg;
        else
            monitor.interval =
                TUTTI_SECOND * command_parse_number("--interval", optarg, 1, COMMAND_MOST_SECONDS);
    }
    if (optind < argc)
        command_refuse("unexpected argument '%s'", argv[optind]);
    monitor.server = server_create();
    if (monitor_open(&monitor) || monitor.output) {
        monitor_serve(&monitor);
    } else {
        free(monitor_refresh(&monitor));
        fputs(monitor.page, stdout);
    }
    server_destroy(monitor.server);
    free(monitor.page);
    return EXIT_SUCCESS;
}
