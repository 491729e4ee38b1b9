/* SPDX-License-Identifier: BSD-3-Clause */
/* tutti bench: runs the jobs one after another, until one fails, and reports. */
#include "config.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cmd/bench/report.h"
#include "cmd/command.h"
#include "cmd/redirect.h"

/* Before the run, so that a bad name wastes no time. */
static FILE *open_json(const char *name)
{
    if (!name)
        return NULL;
    FILE *file = strcmp(name, "-") ? fopen(name, "we") : stdout;
    if (!file)
        command_die("cannot write %s: %s", name, strerror(errno));
    return file;
}

static void run_rounds(struct bench_report *report, const struct bench_options *options,
                       const struct bench_machine *machine, bool table)
{
    for (size_t i = 0; i < options->layout_count && report->complete; i++) {
        struct bench_round *round = &report->rounds[report->round_count++];
        bench_round_open(round, options, machine, &options->layouts[i]);
        /* NCCL keeps to the GPU's memory between ranks that share it, whatever the settings say. */
        const bool unlike =
            round->host_memory && bench_machine_sharers(machine, round->ranks, 0) > 1;
        for (unsigned side = 0; side < (unlike ? 1 : options->sides) && report->complete; side++)
            report->complete = bench_round_run(round, side);
        if (table)
            bench_table_print_round(report, round);
    }
}

static bool run_and_report(struct bench_options *options)
{
    struct bench_machine machine;
    const struct bench_launcher *launcher = &options->launcher;
    struct bench_courier *courier =
        launcher->ranks ? bench_courier_open(launcher, options->timeout) : NULL;
    bench_machine_probe(&machine, options->memory, launcher, courier);
    bench_suite_complete(options, &machine);
    const bool reports = launcher->rank == 0;
    FILE *json = reports ? open_json(options->json) : NULL;
    const bool table = reports && json != stdout;
    if (table)
        bench_table_print_machine(&machine);
    struct bench_report report = {
        .rounds = command_resize(NULL, options->layout_count, sizeof(*report.rounds)),
        .complete = true,
    };
    run_rounds(&report, options, &machine, table);
    bench_report_total(&report);
    if (table)
        bench_table_print_totals(&report);
#ifdef HAVE_JANSSON
    if (json)
        bench_json_write(&report, json);
#endif
    if (json && table && fclose(json))
        command_die("cannot write %s: %s", options->json, strerror(errno));
    if (report.wrong && reports)
        command_warn("the results held wrong values");
    for (size_t i = 0; i < report.round_count; i++)
        bench_round_close(&report.rounds[i]);
    free(report.rounds);
    fflush(stdout);
    return bench_courier_close(courier, report.complete && !report.wrong);
}

/* Under tutti run, the loader would give us Tutti for any libnccl. It decided that at start-up. */
static void escape_redirection(int argc, char **argv)
{
    if (!getenv(REDIRECT_VARIABLE))
        return;
    unsetenv(REDIRECT_VARIABLE);
    char **words = (char **)command_resize(NULL, (size_t)argc + 2, sizeof(*words));
    words[0] = program_invocation_name;
    memcpy((void *)&words[1], (const void *)argv, ((size_t)argc + 1) * sizeof(*words));
    char *executable = realpath("/proc/self/exe", NULL);
    if (executable)
        execv(executable, words);
    command_die("cannot start again without the loader module: %s", strerror(errno));
}

int bench_main(int argc, char **argv)
{
    escape_redirection(argc, argv);
    struct bench_options options;
    const bool good = !bench_options_parse(&options, argc, argv) || run_and_report(&options);
    bench_options_free(&options);
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
