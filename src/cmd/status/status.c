/* SPDX-License-Identifier: BSD-3-Clause */
/* tutti status: what the ranks on this machine are doing. */
#include "config.h"

#include <limits.h>
#include <stdlib.h>

#include "cmd/command.h"
#include "cmd/status/snapshot.h"

static const char help[] = "Usage: tutti status [OPTION...] [PID...]\n"
                           "Shows the communicators on this machine, or in the listed processes: "
                           "what each rank is doing,\n"
                           "and who waits for whom. You see your own jobs, and root sees all.\n\n"
                           "      --history   also list each rank's last operations\n"
                           "      --json      print JSON in place of text\n"
                           "  -h, --help      print this help\n";

int status_main(int argc, char **argv)
{
    int history = 0;
    int json = 0;
    const struct option options[] = {
        {"history", no_argument, &history, 1},
        {"json", no_argument, &json, 1},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = command_next_option(argc, argv, ":h", options)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
    }
    if (json)
        command_require_json();
    const size_t count = (size_t)(argc - optind);
    pid_t *pids = command_resize(NULL, count + 1, sizeof(*pids));
    for (size_t i = 0; i < count; i++)
        pids[i] = (pid_t)command_parse_number("PID", argv[(size_t)optind + i], 1, INT_MAX);

    struct status_snapshot snapshot;
    status_snapshot_take(pids, count, &snapshot);
    if (!json)
        status_print_text(&snapshot, history);
#ifdef HAVE_JANSSON
    else
        status_print_json(&snapshot);
#endif
    if (snapshot.unreadable)
        command_warn("cannot read the records of %zu rank%s; use the command of the release that "
                     "the job runs on",
                     snapshot.unreadable, snapshot.unreadable == 1 ? "" : "s");
    status_snapshot_free(&snapshot);
    free(pids);
    return EXIT_SUCCESS;
}
