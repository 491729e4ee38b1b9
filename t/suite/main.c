/* SPDX-License-Identifier: BSD-3-Clause */
/* The conformance suite's command line: picks cases, runs them in each layout, and prints TAP. */
#include "config.h"

#include "../tap.h"
#include "world.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Each hang costs a deadline, and usually has the same cause as the last. */
enum {
    MAX_BREAKDOWNS = 3
};

static const char usage[] =
    "usage: suite [[OPTION]... PxTxR [PATTERN | !PATTERN]...]...\n"
    "Runs the cases that the patterns pick on P processes, each with T threads, each driving R\n"
    "ranks. An option holds for the layouts after it.\n"
    "  -b host|model|gpu  host ranks (the default), the test driver, or real GPUs\n"
    "  -H LIST            each process's host, set as NCCL_HOSTID; a short list repeats\n"
    "  -N PREFIX          hosts are the network namespaces /run/netns/PREFIX<host> instead\n"
    "  -M LIST            these processes are host ranks, whatever the back end\n"
    "  -P PATH            what tuttiCommGetPath must give across hosts (any network)\n"
    "  -e NAME=VALUE      one more variable for the ranks\n"
    "  -r N               ranks in a case that asks for no number (4)\n"
    "  -t N               sweeps keep one call in N (1)\n"
    "  -k N               keep one case in N, and another one in the next layout (1)\n"
    "  -d SECONDS         end a case that makes no progress for this long (60)\n"
    "  -T MILLISECONDS    that the case \"soak\" goes on for (1000)\n"
    "  -s SEED            of the data and of the random cases (1)\n"
    "  -n                 list the cases, and run nothing\n"
    "A LIST is like 0,1,1 or 0-5. The value - undoes -H, -N, -M, -P or -e.\n";

static unsigned sampling;

struct suite suite = {.backend = &backend_host,
                      .team = USUAL_RANKS,
                      .thinning = 1,
                      .deadline = 60,
                      .soak_ms = 1000,
                      .seed = 1};

static struct test_case cases[MAX_CASES];
static int case_count;
static int breakdowns;
static bool listing;
static struct timespec last_report;

void case_add(struct test_case test, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(test.name, sizeof(test.name), format, arguments);
    va_end(arguments);
    if (case_count == MAX_CASES)
        give_up("there are more than MAX_CASES cases");
    cases[case_count++] = test;
}

static void cases_register(void)
{
    collectives_register();
    arithmetic_register();
    groups_register();
    random_register();
    vast_register();
#if HAVE_CUDA
    streams_register();
    graphs_register();
    model_register();
    registered_register();
    grids_register();
    soak_register();
#endif
    arguments_register();
    configs_register();
    names_register();
    lifecycle_register();
    membership_register();
    suspension_register();
    settings_register();
    params_register();
    estimates_register();
    failure_register();
    campaign_register();
    uneven_register();
    consumers_register();
    states_register();
    processes_register();
    hosts_register();
    sided_register();
    sided_errors_register();
    memory_register();
}

static bool is_pattern(const char *argument)
{
    return argument && !strchr("-0123456789", *argument);
}

static bool case_is_picked(const struct test_case *test, char **patterns)
{
    bool wanted = false;
    bool choosy = false;
    for (; is_pattern(*patterns); patterns++) {
        const bool negative = **patterns == '!';
        const bool matches = fnmatch(*patterns + negative, test->name, 0) == 0;
        if (negative && matches)
            return false;
        choosy |= !negative;
        wanted |= matches;
    }
    return wanted || (!choosy && !(test->traits & ON_REQUEST));
}

/* Whether the case means anything on this back end and layout. */
static bool case_applies(const struct test_case *test)
{
    const struct layout layout = suite.layout;
    const struct seat all = seat_among(0, layout_size(layout), false);
    const struct seat team = seat_among(0, case_team(test), false);
    unsigned unmet = layout_on_gpu(0) ? NEEDS_HOST : NEEDS_GPU;
    if (seat_mixes_kinds(&all))
        unmet |= NEEDS_HOST | NEEDS_GPU | NEEDS_ONE_HOST;
    if (seat_spans_hosts(&all))
        unmet |= NEEDS_ONE_HOST;
    if (!seat_spans_hosts(&team) && !seat_mixes_kinds(&team))
        unmet |= NEEDS_ISLANDS;
    unmet |= suite.backend->modelled ? NEEDS_HARDWARE : NEEDS_MODEL;
    if (layout.ranks > 1)
        unmet |= NEEDS_THREADS;
    if (layout.threads * layout.ranks > 1)
        unmet |= NEEDS_PROCESSES;
    if (layout.processes * layout.threads > 1)
        unmet |= NEEDS_SOLO;
    return !(test->traits & unmet) && test->ranks <= layout_size(layout);
}

static long lap_ms(void)
{
    const struct timespec before = last_report;
    clock_gettime(CLOCK_MONOTONIC, &last_report);
    return (last_report.tv_sec - before.tv_sec) * 1000 +
           (last_report.tv_nsec - before.tv_nsec) / 1000000;
}

static void title_append(char *title, size_t size, const char *label, const char *value)
{
    const size_t used = strlen(title);
    if (value)
        snprintf(title + used, size - used, " %s%s", label, value);
}

static void case_report(const struct test_case *test, const struct verdict *verdict,
                        const char *trouble, const char *output)
{
    char title[400];
    char team[16];
    snprintf(team, sizeof(team), "%d", suite.team);
    snprintf(title, sizeof(title), "%s %dx%dx%d", suite.backend->name, suite.layout.processes,
             suite.layout.threads, suite.layout.ranks);
    title_append(title, sizeof(title), "hosts=", suite.hosts.text);
    title_append(title, sizeof(title), "host-ranks=", suite.host_ranks.text);
    title_append(title, sizeof(title), "ranks=", suite.team == USUAL_RANKS ? NULL : team);
    title_append(title, sizeof(title), "", suite.setting);
    title_append(title, sizeof(title), "", test->name);
    const bool passed = !trouble && !verdict->failures;
    if (passed && verdict->skipped[0])
        tap_skip("%s: %s", title, verdict->skipped);
    else
        tap_ok(passed, "%s (%ld ms)", title, lap_ms());
    breakdowns += trouble != NULL;

    /* A harness shows stderr, and hides stdout unless asked. */
    FILE *stream = passed ? stdout : stderr;
    if (!passed)
        fprintf(stream, "# %s failed with seed %llu: %s\n", title, (unsigned long long)suite.seed,
                trouble ? trouble : "wrong results");
    while (*output) {
        const int length = (int)strcspn(output, "\n");
        fprintf(stream, "#   %.*s\n", length, output);
        output += length + (output[length] == '\n');
    }
    fflush(stream);
}

static void cases_run(const struct test_case *const *list, int count)
{
    for (int done = 0; done < count;) {
        if (breakdowns >= MAX_BREAKDOWNS) {
            tap_ok(false, "%d cases from %s on were not run, after %d crashes or hangs",
                   count - done, list[done]->name, breakdowns);
            return;
        }
        char *absent = NULL;
        done += world_run(list + done, case_is_isolated(list[done]) ? 1 : count - done, case_report,
                          &absent);
        if (absent && !tap_count && !suite.backend->modelled)
            tap_skip_all("%s", absent);
        if (absent)
            give_up("%s", absent);
    }
}

static void layout_run(char **patterns)
{
    const struct test_case *list[MAX_CASES];
    static unsigned layouts;
    uint64_t turn = suite.seed + layouts++;
    int count = 0;
    for (int isolated = 0; isolated < 2; isolated++)
        for (int i = 0; i < case_count; i++)
            if (case_is_isolated(&cases[i]) == isolated && case_is_picked(&cases[i], patterns) &&
                case_applies(&cases[i]) && (sampling < 2 || turn++ % sampling == 0))
                list[count++] = &cases[i];
    if (!count)
        tap_ok(false, "no case fits the patterns, the back end and the layout");
    for (int i = 0; listing && i < count; i++)
        puts(list[i]->name);
    if (listing)
        return;
    int together = 0;
    while (together < count && !case_is_isolated(list[together]))
        together++;
    /* Ranks of one process must not share a hardware queue. Under MPS, queues are scarce. */
    const bool alone = suite.layout.threads * suite.layout.ranks == 1;
    setenv("CUDA_DEVICE_MAX_CONNECTIONS",
           alone                        ? "1"
           : suite.layout.processes > 1 ? "16"
                                        : "32",
           1);
    breakdowns = 0;
    cases_run(list, together);
    cases_run(list + together, count - together);
}

/* NVIDIA's library has the same name, and may be in the loader's cache. */
static void library_prove(void)
{
    Dl_info nccl;
    Dl_info tutti;
    char file[PATH_MAX];
    char build[PATH_MAX] = "";
    if (!dladdr(dlsym(RTLD_DEFAULT, "ncclAllReduce"), &nccl) ||
        !dladdr(dlsym(RTLD_DEFAULT, "tuttiGetVersion"), &tutti) ||
        nccl.dli_fbase != tutti.dli_fbase || !realpath(nccl.dli_fname, file))
        give_up("ncclAllReduce does not come from Tutti");
    const char *folder = getenv("TUTTI_BUILDDIR");
    if (folder && (!realpath(folder, build) || strncmp(file, build, strlen(build)) != 0))
        give_up("the library in use is %s, which is not under %s", file, folder);
    tap_diag("Tutti %s from %s", tuttiGetVersion(), file);
}

[[noreturn]] static void usage_error(const char *what, const char *text)
{
    fprintf(stderr, "suite: bad %s \"%s\"\n%s", what, text, usage);
    exit(2);
}

/* Reads a number from 1 to limit that ends at the given character, and steps past that. */
static unsigned long number_parse(const char **text, char end, unsigned long limit)
{
    char *rest = NULL;
    const unsigned long value = strtoul(*text, &rest, 10);
    if (*rest != end || value < 1 || value > limit)
        usage_error("number", *text);
    *text = rest + 1;
    return value;
}

static struct layout layout_parse(const char *text)
{
    const char *rest = text;
    struct layout layout;
    if (!strchr(text, 'x'))
        usage_error("layout", text);
    layout.processes = (int)number_parse(&rest, 'x', MAX_RANKS);
    layout.threads = (int)number_parse(&rest, 'x', MAX_RANKS);
    layout.ranks = (int)number_parse(&rest, '\0', MAX_RANKS);
    if (layout_size(layout) > MAX_RANKS)
        usage_error("layout, with too many ranks,", text);
    return layout;
}

static char *unless_dash(char *text)
{
    return strcmp(text, "-") == 0 ? NULL : text;
}

static struct list list_parse(const char *text)
{
    struct list list = {.text = text};
    for (const char *at = text; at;) {
        char *rest = NULL;
        const long first = isdigit((unsigned char)*at) ? strtol(at, &rest, 10) : -1;
        long last = first;
        if (rest && rest[0] == '-' && isdigit((unsigned char)rest[1]))
            last = strtol(rest + 1, &rest, 10);
        if (!rest || (*rest && *rest != ',') || last < first || last >= MAX_RANKS ||
            list.count + last - first >= MAX_RANKS)
            usage_error("list", text);
        for (long item = first; item <= last; item++)
            list.items[list.count++] = (int)item;
        at = *rest ? rest + 1 : NULL;
    }
    return list;
}

static const struct backend *backend_parse(const char *name)
{
    const struct backend *const backends[] = {&backend_host, &backend_model, &backend_gpu};
    for (int i = 0; i < LENGTH(backends); i++)
        if (strcmp(name, backends[i]->name) == 0)
            return backends[i];
    usage_error("back end", name);
}

static void options_parse(int argc, char **argv)
{
    for (int option; (option = getopt(argc, argv, "+b:H:N:M:P:e:r:t:k:d:T:s:n")) != -1;) {
        const char *value = optarg;
        if (option == 'b')
            suite.backend = backend_parse(value);
        else if (option == 'H')
            suite.hosts = list_parse(unless_dash(optarg));
        else if (option == 'N')
            suite.namespaces = unless_dash(optarg);
        else if (option == 'M')
            suite.host_ranks = list_parse(unless_dash(optarg));
        else if (option == 'P')
            suite.network = unless_dash(optarg);
        else if (option == 'e' && (strchr(optarg, '=') || !unless_dash(optarg)))
            suite.setting = unless_dash(optarg);
        else if (option == 'r')
            suite.team = (int)number_parse(&value, '\0', MAX_RANKS);
        else if (option == 't')
            suite.thinning = (unsigned)number_parse(&value, '\0', INT_MAX);
        else if (option == 'k')
            sampling = (unsigned)number_parse(&value, '\0', INT_MAX);
        else if (option == 'd')
            suite.deadline = (unsigned)number_parse(&value, '\0', INT_MAX);
        else if (option == 'T')
            suite.soak_ms = (unsigned)number_parse(&value, '\0', INT_MAX);
        else if (option == 's')
            suite.seed = number_parse(&value, '\0', ULONG_MAX);
        else if (option == 'n')
            listing = true;
        else
            usage_error("option", argv[optind - 1]);
    }
}

int main(int argc, char **argv)
{
    cases_register();
    library_prove();
    lap_ms();
    do {
        options_parse(argc, argv);
        suite.layout = layout_parse(optind < argc ? argv[optind++] : "");
        layout_run(argv + optind);
        while (is_pattern(argv[optind]))
            optind++;
    } while (optind < argc);
    return listing ? EXIT_SUCCESS : tap_done();
}
