/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns the command line of tutti bench into points. */
#include "config.h"

#include "cmd/bench/options.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cmd/command.h"

#define LARGEST_OFFSET ((uint64_t)1 << 30)
#define LARGEST_SIZE ((uint64_t)1 << 46)
#define BEST_SOCKETS "NCCL_SOCKET_NTHREADS=2 NCCL_NSOCKS_PERTHREAD=2"
#define BLANKS " \t\n"

static const char help[] =
    "Usage: tutti bench [COLLECTIVE[,...]] [OPTION...]\n"
    "Checks and times collectives, on this machine or as one rank under mpirun, srun or torchrun.\n"
    "A list may also be 'all'.\n\n"
    "Collectives: all_reduce (default), reduce, broadcast, all_gather, reduce_scatter,\n"
    "             alltoall, gather, scatter, sendrecv\n\n"
    "  -n, --ranks N[,...]     numbers of ranks (one a GPU and at least 2; 2 to 4 on the host)\n"
    "  -d, --type TYPE[,...]   int8, uint8, int32, uint32, int64, uint64, half, float (default),\n"
    "                          double, bfloat16, f8e4m3, f8e5m2\n"
    "  -o, --op OP[,...]       sum (default), prod, max, min, avg, premulsum\n"
    "  -r, --root RANK         the root, where there is one (0)\n"
    "  -b, --min-bytes SIZE    the first size; K, M and G are powers of 1024 (8)\n"
    "  -e, --max-bytes SIZE    the limit of the sizes (128M)\n"
    "  -f, --factor X          from one size to the next (4)\n"
    "      --sizes SIZE[,...]  just these sizes\n"
    "      --group N           make N calls in each group, and give the time for one of them\n"
    "      --ragged            alltoall is sends and receives of uneven sizes\n"
    "      --offset N          start the buffers N elements past an aligned address (0)\n"
    "      --device gpu|host   where the buffers are (GPUs if there are any)\n"
    "      --threads           ranks are threads of one process (default if they share a GPU)\n"
    "      --processes         ranks are processes (default otherwise)\n"
    "      --hosts N|each      deal the processes to N values of NCCL_HOSTID, or give each its "
    "own\n"
    "      --ordinary          time ordinary launches (default)\n"
    "      --graph             time replays of a CUDA graph\n"
    "      --idle              time single calls, on a GPU from a graph, each after an idle "
    "second\n"
    "      --out-of-place      separate input and output (default)\n"
    "      --in-place          one buffer for both; give both options of a pair to get both\n"
    "  -i, --iterations N      calls in a timed batch (adapted to each point)\n"
    "      --batches N         timed batches, of which the median counts (5; 3 with --idle)\n"
    "      --suite NAME        preset points: gpu, p2p, network, host or corners; options narrow "
    "it\n"
    "      --corner NAME[,...] only these corners: ranks, odd, misaligned, types, rooted, "
    "enqueue,\n"
    "                          group, ragged, host-memory, sizes, huge, registered\n"
    "      --against LIB       time this libnccl too, and print the ratios and the score\n"
    "      --against-env TEXT  time that libnccl again with these variables, as in 'A=1 B=2'\n"
    "      --register HOW      buffers: none, plain, local (from ncclMemAlloc) or window (none)\n"
    "      --copy              time a plain copy of the same size on every rank too\n"
    "      --enqueue           show the host's time for a call, and for an empty launch and event\n"
    "      --library LIB       time this libnccl in place of Tutti's\n"
    "      --json FILE         write the results as JSON too; '-' replaces the table\n"
    "      --timeout SECONDS   give up on ranks that make no progress; 0 for never (60)\n"
    "      --launcher NAME     whose rank to take: torchrun, openmpi, pmi, slurm or none (auto)\n"
    "      --rendezvous HOST   where the launcher's rank 0 is; HOST:PORT names the port too\n"
    "  -h, --help              print this help\n";

enum {
    OPTION_OFFSET = 256,
    OPTION_SIZES,
    OPTION_GROUP,
    OPTION_RAGGED,
    OPTION_CORNER,
    OPTION_ENQUEUE,
    OPTION_DEVICE,
    OPTION_THREADS,
    OPTION_PROCESSES,
    OPTION_HOSTS,
    OPTION_ORDINARY,
    OPTION_GRAPH,
    OPTION_IDLE,
    OPTION_OUT_OF_PLACE,
    OPTION_IN_PLACE,
    OPTION_BATCHES,
    OPTION_SUITE,
    OPTION_AGAINST,
    OPTION_AGAINST_ENV,
    OPTION_COPY,
    OPTION_REGISTER,
    OPTION_LIBRARY,
    OPTION_JSON,
    OPTION_TIMEOUT,
    OPTION_LAUNCHER,
    OPTION_RENDEZVOUS,
};

static const struct option long_options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"type", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"min-bytes", required_argument, NULL, 'b'},
    {"max-bytes", required_argument, NULL, 'e'},
    {"factor", required_argument, NULL, 'f'},
    {"offset", required_argument, NULL, OPTION_OFFSET},
    {"sizes", required_argument, NULL, OPTION_SIZES},
    {"group", required_argument, NULL, OPTION_GROUP},
    {"ragged", no_argument, NULL, OPTION_RAGGED},
    {"corner", required_argument, NULL, OPTION_CORNER},
    {"enqueue", no_argument, NULL, OPTION_ENQUEUE},
    {"device", required_argument, NULL, OPTION_DEVICE},
    {"threads", no_argument, NULL, OPTION_THREADS},
    {"processes", no_argument, NULL, OPTION_PROCESSES},
    {"hosts", required_argument, NULL, OPTION_HOSTS},
    {"ordinary", no_argument, NULL, OPTION_ORDINARY},
    {"graph", no_argument, NULL, OPTION_GRAPH},
    {"idle", no_argument, NULL, OPTION_IDLE},
    {"out-of-place", no_argument, NULL, OPTION_OUT_OF_PLACE},
    {"in-place", no_argument, NULL, OPTION_IN_PLACE},
    {"iterations", required_argument, NULL, 'i'},
    {"batches", required_argument, NULL, OPTION_BATCHES},
    {"suite", required_argument, NULL, OPTION_SUITE},
    {"against", required_argument, NULL, OPTION_AGAINST},
    {"against-env", required_argument, NULL, OPTION_AGAINST_ENV},
    {"register", required_argument, NULL, OPTION_REGISTER},
    {"copy", no_argument, NULL, OPTION_COPY},
    {"library", required_argument, NULL, OPTION_LIBRARY},
    {"json", required_argument, NULL, OPTION_JSON},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"launcher", required_argument, NULL, OPTION_LAUNCHER},
    {"rendezvous", required_argument, NULL, OPTION_RENDEZVOUS},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char *const aliases[][2] = {
    {"allreduce", "all_reduce"},
    {"allgather", "all_gather"},
    {"reducescatter", "reduce_scatter"},
    {"all_to_all", "alltoall"},
    {"fp16", "half"},
    {"float16", "half"},
    {"fp32", "float"},
    {"float32", "float"},
    {"fp64", "double"},
    {"float64", "double"},
    {"bf16", "bfloat16"},
};

static unsigned parse_name(const char *what, const char *text, const char *const *names)
{
    const char *name = text;
    for (size_t i = 0; i < COMMAND_LENGTH(aliases); i++)
        if (!strcasecmp(text, aliases[i][0]))
            name = aliases[i][1];
    char choices[256] = "";
    for (unsigned i = 0; names[i]; i++) {
        if (!strcasecmp(name, names[i]))
            return i;
        const size_t used = strlen(choices);
        snprintf(choices + used, sizeof(choices) - used, "%s%s", i ? ", " : "", names[i]);
    }
    command_refuse("unknown %s '%s'; choose from %s", what, text, choices);
}

static unsigned parse_set(const char *what, const char *text, const char *const *names)
{
    unsigned set = 0;
    if (!strcasecmp(text, "all")) {
        for (unsigned i = 0; names[i]; i++)
            set |= BENCH_BIT(i);
        return set;
    }
    char *copy = command_format("%s", text);
    for (char *rest = copy; rest;)
        set |= BENCH_BIT(parse_name(what, strsep(&rest, ","), names));
    free(copy);
    return set;
}

static void parse_ranks(struct bench_options *options, const char *text)
{
    char *copy = command_format("%s", text);
    for (char *rest = copy; rest;)
        bench_suite_add_ranks(options, (int)command_parse_number("--ranks", strsep(&rest, ","), 1,
                                                                 COMMAND_MOST_RANKS));
    free(copy);
}

static size_t parse_size(const char *option, const char *text)
{
    static const char *const suffixes[][3] = {
        {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    char *end = NULL;
    const double number = isdigit((unsigned char)*text) ? strtod(text, &end) : 0;
    for (size_t power = 0; end && power < COMMAND_LENGTH(suffixes); power++) {
        const double bytes = ldexp(number, 10 * (int)power);
        for (size_t i = 0; i < COMMAND_LENGTH(suffixes[power]); i++)
            if (!strcasecmp(end, suffixes[power][i]) && bytes >= 1 && bytes <= (double)LARGEST_SIZE)
                return (size_t)bytes;
    }
    command_refuse("%s takes a size from 1 to 65536G, such as 1000, 64K or 1.5G, not '%s'", option,
                   text);
}

static void parse_sizes(struct bench_options *options, const char *text)
{
    char *copy = command_format("%s", text);
    for (char *rest = copy; rest;) {
        options->sizes = command_resize(options->sizes, options->size_count + 1, sizeof(size_t));
        options->sizes[options->size_count++] = parse_size("--sizes", strsep(&rest, ","));
    }
    free(copy);
}

static double parse_factor(const char *text)
{
    char *end = NULL;
    const double factor = strtod(text, &end);
    if (*end || !isfinite(factor) || factor < 1.01)
        command_refuse("--factor takes a number of at least 1.01, not '%s'", text);
    return factor;
}

static const char *parse_path(const char *option, const char *text)
{
    if (!*text)
        command_refuse("%s needs a file's name", option);
    return text;
}

static int parse_hosts(const char *text)
{
    if (!strcasecmp(text, "each"))
        return BENCH_HOST_EACH;
    return (int)command_parse_number("--hosts", text, 1, COMMAND_MOST_RANKS);
}

void bench_options_each_variable(const char *text, void (*call)(const char *, const char *))
{
    char *copy = command_format("%s", text);
    char *rest = NULL;
    for (char *word = strtok_r(copy, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest)) {
        char *equals = strchr(word, '=');
        if (!equals || equals == word)
            command_refuse("--against-env takes words such as NAME=VALUE, not '%s'", word);
        *equals = '\0';
        if (call)
            call(word, equals + 1);
    }
    free(copy);
}

/* An empty text adds none, but still overrides a suite's. */
static void add_variant(struct bench_options *options, const char *text)
{
    options->variants_given = true;
    if (!text[strspn(text, BLANKS)])
        return;
    if (options->sides == BENCH_MOST_SIDES)
        command_refuse("--against-env may be given at most %d times",
                       BENCH_MOST_SIDES - BENCH_FIRST_VARIANT);
    bench_options_each_variable(text, NULL);
    options->variables[options->sides++] = text;
}

/* The options that say which points there are. */
static void parse_point_option(struct bench_options *options, int option, const char *text)
{
    if (option == 'n')
        parse_ranks(options, text);
    else if (option == 'd')
        options->types |= parse_set("type", text, bench_type_names);
    else if (option == 'o')
        options->operators |= parse_set("operator", text, bench_operator_names);
    else if (option == 'r')
        options->root = (int)command_parse_number("--root", text, 0, COMMAND_MOST_RANKS - 1);
    else if (option == 'b')
        options->smallest = parse_size("--min-bytes", text);
    else if (option == 'e')
        options->largest = parse_size("--max-bytes", text);
    else if (option == 'f')
        options->factor = parse_factor(text);
    else if (option == OPTION_SIZES)
        parse_sizes(options, text);
    else if (option == OPTION_GROUP)
        options->group = (unsigned)command_parse_number("--group", text, 1, BENCH_MOST_GROUPED);
    else if (option == OPTION_RAGGED)
        options->ragged = true;
    else if (option == OPTION_CORNER)
        options->corners |= parse_set("corner", text, &bench_corner_names[BENCH_CORNER_RANKS])
                            << BENCH_CORNER_RANKS;
    else if (option == OPTION_OFFSET)
        options->offset = command_parse_number("--offset", text, 0, LARGEST_OFFSET);
    else if (option == OPTION_THREADS || option == OPTION_PROCESSES)
        options->modes |= BENCH_BIT(option - OPTION_THREADS);
    else if (option == OPTION_HOSTS)
        options->hosts = parse_hosts(text);
    else if (option >= OPTION_ORDINARY && option <= OPTION_IDLE)
        options->launches |= BENCH_BIT(option - OPTION_ORDINARY);
    else if (option == OPTION_OUT_OF_PLACE || option == OPTION_IN_PLACE)
        options->places |= BENCH_BIT(option - OPTION_OUT_OF_PLACE);
}

static void parse_option(struct bench_options *options, int option, const char *text)
{
    if (option == 'i')
        options->iterations = (unsigned)command_parse_number("--iterations", text, 1, 100000000);
    else if (option == OPTION_BATCHES)
        options->batches = (unsigned)command_parse_number("--batches", text, 1, 1000000);
    else if (option == OPTION_TIMEOUT)
        options->timeout =
            (unsigned)command_parse_number("--timeout", text, 0, COMMAND_MOST_SECONDS);
    else if (option == OPTION_DEVICE)
        options->memory = parse_name("device", text, bench_memory_names);
    else if (option == OPTION_SUITE)
        options->suite = bench_suite_names[parse_name("suite", text, bench_suite_names)];
    else if (option == OPTION_AGAINST)
        options->libraries[BENCH_THEIRS] = parse_path("--against", text);
    else if (option == OPTION_AGAINST_ENV)
        add_variant(options, text);
    else if (option == OPTION_REGISTER)
        options->registration = parse_name("registration", text, bench_registration_names);
    else if (option == OPTION_COPY)
        options->copy = true;
    else if (option == OPTION_ENQUEUE)
        options->enqueue = true;
    else if (option == OPTION_LIBRARY)
        options->libraries[BENCH_OURS] = parse_path("--library", text);
    else if (option == OPTION_JSON)
        options->json = parse_path("--json", text);
    else if (option == OPTION_LAUNCHER)
        options->launcher.kind = parse_name("launcher", text, bench_launcher_names);
    else if (option == OPTION_RENDEZVOUS)
        options->launcher.rendezvous = *text ? text : NULL;
    else
        parse_point_option(options, option, text);
}

/* The launcher has decided these, and a suite does not. */
static void apply_launcher(struct bench_options *options)
{
    bench_launcher_find(&options->launcher);
    const int ranks = options->launcher.ranks;
    if (!ranks)
        return;
    bench_suite_add_ranks(options, ranks);
    if (options->rank_counts > 1 || options->modes & BENCH_BIT(BENCH_THREADS))
        command_refuse("the launcher made this one of %d processes, which %s cannot change; "
                       "--launcher none ignores it",
                       ranks, options->rank_counts > 1 ? "--ranks" : "--threads");
    options->modes = BENCH_BIT(BENCH_PROCESSES);
}

static void check_suite(const struct bench_options *options)
{
    const bool corners = options->suite && !strcmp(options->suite, "corners");
    const bool stepped = options->factor >= 1;
    if (options->sizes && (options->smallest || options->largest || stepped))
        command_refuse("--sizes takes the place of --min-bytes, --max-bytes and --factor");
    if (options->corners && !corners)
        command_refuse("--corner needs --suite corners");
    if (corners && (options->sizes || stepped || options->offset || options->group ||
                    options->ragged || options->places || options->hosts))
        command_refuse("the corners suite chooses its own sizes, offsets, groups, placement and "
                       "hosts; --corner, --min-bytes and --max-bytes narrow it");
}

static void check_sides(struct bench_options *options)
{
    if (options->libraries[BENCH_THEIRS])
        return;
    if (options->sides > BENCH_FIRST_VARIANT)
        command_refuse("--against-env needs --against");
    options->sides = 1;
}

static void check_places(const struct bench_options *options)
{
    for (struct bench_point point = {0}; point.collective < BENCH_COLLECTIVES; point.collective++)
        if (options->collectives & BENCH_BIT(point.collective) &&
            options->places == BENCH_BIT(BENCH_IN_PLACE) &&
            bench_point_has(&point, BENCH_NEVER_IN_PLACE))
            command_refuse("%s has no in-place form; add --out-of-place",
                           bench_collective_names[point.collective]);
}

bool bench_options_parse(struct bench_options *options, int argc, char **argv)
{
    *options = (struct bench_options){
        .timeout = 60,
        .memory = BENCH_ANY_MEMORY,
        .sides = BENCH_FIRST_VARIANT,
        .launcher.kind = BENCH_ANY_LAUNCHER,
    };
    /* The leading '-' hands over the collectives in turn, whatever POSIXLY_CORRECT says. */
    for (int option;
         (option = command_next_option(argc, argv, "-:n:d:o:r:b:e:f:i:h", long_options)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return false;
        }
        if (option == 1)
            options->collectives |= parse_set("collective", optarg, bench_collective_names);
        else
            parse_option(options, option, optarg);
    }
    for (int i = optind; i < argc; i++)
        options->collectives |= parse_set("collective", argv[i], bench_collective_names);
    apply_launcher(options);
    check_suite(options);
    bench_suite_apply(options);
    if (options->network && options->libraries[BENCH_THEIRS] && !options->variants_given)
        add_variant(options, BEST_SOCKETS);
    if (options->smallest > options->largest)
        command_refuse("--min-bytes (%zu) is above --max-bytes (%zu)", options->smallest,
                       options->largest);
    if (options->ragged && !(options->collectives & BENCH_BIT(BENCH_ALLTOALL)))
        command_refuse("--ragged needs alltoall");
    check_places(options);
    check_sides(options);
    if (options->json)
        command_require_json();
    return true;
}

void bench_options_free(struct bench_options *options)
{
    free(options->ranks);
    free(options->sizes);
    free(options->layouts);
}
