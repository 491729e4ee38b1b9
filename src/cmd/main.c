/* SPDX-License-Identifier: BSD-3-Clause */
/* The tutti command: picks the subcommand. */
#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/command.h"

static const struct subcommand {
    const char *word;
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"bench", "tutti bench", bench_main, "check and time collectives, alone or against NCCL"},
    {"doctor", "tutti doctor", doctor_main, "try what a job needs of this machine"},
    {"monitor", "tutti monitor", monitor_main, "publish the status as Prometheus metrics"},
    {"run", "tutti run", run_main, "run a program on Tutti in place of NCCL"},
    {"status", "tutti status", status_main, "show what each rank is doing, and who waits for whom"},
};

static int print_help(void)
{
    puts("Usage: tutti COMMAND [ARGUMENT...]\n"
         "       tutti --help | --version\n\n"
         "Commands:");
    for (size_t i = 0; i < COMMAND_LENGTH(subcommands); i++)
        printf("  %-9s%s\n", subcommands[i].word, subcommands[i].summary);
    puts("\n'tutti COMMAND --help' lists a command's options.");
    return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 1)
        command_refuse("no command given");
    if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h"))
        return print_help();
    if (!strcmp(argv[0], "--version")) {
        puts("tutti " TUTTI_BUILD_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COMMAND_LENGTH(subcommands); i++) {
        if (!strcmp(argv[0], subcommands[i].word)) {
            command_name = subcommands[i].name;
            return subcommands[i].main(argc, argv);
        }
    }
    command_refuse("unknown command '%s'", argv[0]);
}

int main(int argc, char **argv)
{
    const int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) || ferror(stdout))
        command_die("cannot write to standard output: %s", strerror(errno));
    return status;
}
