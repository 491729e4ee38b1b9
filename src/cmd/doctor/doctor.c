/* SPDX-License-Identifier: BSD-3-Clause */
/* tutti doctor: tries what a job needs of this machine, and says how to mend what fails. */
#include "config.h"

#include "cmd/doctor/doctor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_JANSSON
#include "cmd/json.h"
#endif

static const char help[] =
    "Usage: tutti doctor [OPTION...] [CHECK...]\n"
    "Tries what a job needs of this machine, and says how to mend what fails. The exit status is "
    "1\n"
    "if there is a problem. The checks are library, gpus, rdma, network, limits and loader.\n\n"
    "      --program PROGRAM   say which libnccl this program would load\n"
    "      --python PYTHON     the same, for this interpreter's PyTorch, JAX and CuPy\n"
    "      --gpus N            any other number of GPUs is a problem\n"
    "      --strict            a warning fails too\n"
    "      --timeout SECONDS   how long each step may take (60)\n"
    "  -q, --quiet             print only warnings and problems\n"
    "      --json              print JSON in place of text\n"
    "  -h, --help              print this help\n";

static const char *const grades[] = {"ok", "note", "warning", "problem"};

static const struct check {
    const char *name;
    doctor_check_fn run;
} checks[] = {
    {"library", doctor_check_library}, {"gpus", doctor_check_gpus},
    {"rdma", doctor_check_rdma},       {"network", doctor_check_network},
    {"limits", doctor_check_limits},   {"loader", doctor_check_loader},
};

struct report {
    bool strict;
    bool quiet;
    bool json;
    const struct check *check; /* that is running */
    int counts[DOCTOR_PROBLEM + 1];
    struct json_t *findings;
};

static void report_take(void *context, const struct doctor_finding *finding)
{
    struct report *report = context;
    report->counts[finding->grade]++;
    if (report->quiet && finding->grade < DOCTOR_WARNING)
        return;
#ifdef HAVE_JANSSON
    if (report->json) {
        command_json_append(report->findings,
                            json_pack("{s:s, s:s, s:s, s:o}", "check", report->check->name, "grade",
                                      grades[finding->grade], "text", finding->text, "remedy",
                                      command_json_text(finding->remedy)));
        return;
    }
#endif
    printf("%-8s %-8s %s\n", grades[finding->grade], report->check->name, finding->text);
    if (*finding->remedy)
        printf("%-8s %-8s %s\n", "", "remedy", finding->remedy);
    fflush(stdout);
}

static int report_run(struct report *report, unsigned chosen, const struct doctor_options *options)
{
#ifdef HAVE_JANSSON
    report->findings = report->json ? json_array() : NULL;
#endif
    for (size_t i = 0; i < COMMAND_LENGTH(checks); i++) {
        report->check = &checks[i];
        if (chosen >> i & 1)
            doctor_examine(checks[i].run, options, report_take, report);
    }
    const int problems = report->counts[DOCTOR_PROBLEM];
    const int warnings = report->counts[DOCTOR_WARNING];
    const bool healthy = !problems && !(report->strict && warnings);
#ifdef HAVE_JANSSON
    if (report->json)
        command_json_print(json_pack("{s:b, s:i, s:i, s:o}", "healthy", healthy, "problems",
                                     problems, "warnings", warnings, "findings", report->findings));
#endif
    if (!report->json && !report->quiet)
        printf("\n%d problem%s, %d warning%s\n", problems, problems == 1 ? "" : "s", warnings,
               warnings == 1 ? "" : "s");
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

static unsigned doctor_choose(const char *name)
{
    for (size_t i = 0; i < COMMAND_LENGTH(checks); i++) {
        if (strcmp(name, checks[i].name) == 0)
            return 1U << i;
    }
    command_refuse("unknown check '%s'", name);
}

int doctor_main(int argc, char **argv)
{
    enum {
        OPTION_PROGRAM = 256,
        OPTION_PYTHON,
        OPTION_GPUS,
        OPTION_STRICT,
        OPTION_TIMEOUT,
        OPTION_JSON,
    };
    static const struct option table[] = {
        {"program", required_argument, NULL, OPTION_PROGRAM},
        {"python", required_argument, NULL, OPTION_PYTHON},
        {"gpus", required_argument, NULL, OPTION_GPUS},
        {"strict", no_argument, NULL, OPTION_STRICT},
        {"timeout", required_argument, NULL, OPTION_TIMEOUT},
        {"quiet", no_argument, NULL, 'q'},
        {"json", no_argument, NULL, OPTION_JSON},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct doctor_options options = {.gpus = -1, .timeout = 60};
    struct report report = {0};
    for (int option; (option = command_next_option(argc, argv, ":qh", table)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        report.strict |= option == OPTION_STRICT;
        report.quiet |= option == 'q';
        report.json |= option == OPTION_JSON;
        if (option == OPTION_PROGRAM)
            options.program = optarg;
        else if (option == OPTION_PYTHON)
            options.python = optarg;
        else if (option == OPTION_GPUS)
            options.gpus = (int)command_parse_number("--gpus", optarg, 0, COMMAND_MOST_RANKS);
        else if (option == OPTION_TIMEOUT)
            options.timeout =
                (int)command_parse_number("--timeout", optarg, 1, COMMAND_MOST_SECONDS);
    }
    if (report.json)
        command_require_json();
    /* An option is never ignored for want of its check. */
    unsigned chosen = optind < argc ? 0 : ~0U;
    chosen |= options.program || options.python ? doctor_choose("loader") : 0;
    chosen |= options.gpus >= 0 ? doctor_choose("gpus") : 0;
    while (optind < argc)
        chosen |= doctor_choose(argv[optind++]);
    return report_run(&report, chosen, &options);
}
