/* SPDX-License-Identifier: BSD-3-Clause */
/* tutti bench: runs the jobs one after another, until one fails, and reports. */
#include "config.h"

#include <errno.h>
#include <stdlib.h>

#include "cmd/bench/report.h"
#include "cmd/command.h"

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
    for (size_t i = 0; i < options->rank_counts * BENCH_MODES && report->complete; i++) {
        const enum bench_mode mode = i / options->rank_counts;
        if (!(options->modes & BENCH_BIT(mode)))
            continue;
        struct bench_round *round = &report->rounds[report->round_count++];
        bench_round_open(round, options, machine, options->ranks[i % options->rank_counts], mode);
        for (unsigned side = 0; side < options->sides && report->complete; side++)
            report->complete = bench_round_run(round, side);
        if (table)
            bench_table_print_round(round);
    }
}

static bool run_and_report(struct bench_options *options)
{
    struct bench_machine machine;
    bench_machine_probe(&machine, options->memory);
    bench_options_complete(options, &machine);
    FILE *json = open_json(options->json);
    const bool table = json != stdout;
    if (table)
        bench_table_print_machine(&machine);
    struct bench_report report = {
        .rounds = command_resize(NULL, options->rank_counts * BENCH_MODES, sizeof(*report.rounds)),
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
    if (report.wrong)
        command_warn("the results held wrong values");
    for (size_t i = 0; i < report.round_count; i++)
        bench_round_close(&report.rounds[i]);
    free(report.rounds);
    return report.complete && !report.wrong;
}

int bench_main(int argc, char **argv)
{
    struct bench_options options;
    const bool good = !bench_options_parse(&options, argc, argv) || run_and_report(&options);
    free(options.ranks);
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
