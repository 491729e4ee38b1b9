/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a check apart from the command, since a health check must end also on a sick machine. */
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cmd/crew.h"
#include "cmd/doctor/doctor.h"
#include "util/number.h"

enum {
    KILL_SECONDS = 3
};

/* Nameless files that the check appends to. */
static int findings;
static int output;

struct ward {
    doctor_finding_fn take;
    void *context;
    off_t taken;
    struct doctor_finding step;
};

void doctor_say(enum doctor_grade grade, const char *remedy, const char *format, ...)
{
    struct doctor_finding finding = {.grade = grade};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.text, sizeof(finding.text), format, arguments);
    va_end(arguments);
    snprintf(finding.remedy, sizeof(finding.remedy), "%s", remedy);
    if (write(findings, &finding, sizeof(finding)) != sizeof(finding))
        command_die("cannot pass on a finding: %s", strerror(errno));
}

static char *ward_read_output(off_t from)
{
    static char text[64 * 1024];
    const ssize_t length = pread(output, text, sizeof(text) - 1, from);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

char *doctor_overhear(void)
{
    char *text = ward_read_output(0);
    if (ftruncate(output, 0))
        command_die("ftruncate: %s", strerror(errno));
    return text;
}

const char *doctor_read(char line[DOCTOR_LINE], const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    *line = '\0';
    if (file && fgets(line, DOCTOR_LINE, file))
        line[strcspn(line, "\n")] = '\0';
    if (file)
        fclose(file);
    return line;
}

static int ward_create_file(void)
{
    const int fd = memfd_create("doctor", MFD_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
        command_die("memfd_create: %s", strerror(errno));
    return fd;
}

static void ward_pass_on(const struct ward *ward, struct doctor_finding *finding)
{
    command_clean_text(finding->text, sizeof(finding->text));
    command_clean_text(finding->remedy, sizeof(finding->remedy));
    ward->take(ward->context, finding);
}

/* Says whether there was anything new. */
static bool ward_collect(struct ward *ward)
{
    const off_t before = ward->taken;
    struct doctor_finding finding;
    while (pread(findings, &finding, sizeof(finding), ward->taken) == sizeof(finding)) {
        ward->taken += sizeof(finding);
        if (finding.grade == DOCTOR_STEP)
            ward->step = finding;
        else
            ward_pass_on(ward, &finding);
    }
    return ward->taken > before;
}

static void ward_report_end(const struct ward *ward, const struct crew_event *event, int timeout)
{
    struct doctor_finding finding = {
        .grade = DOCTOR_PROBLEM,
        .remedy = "Look for the driver's messages with dmesg. If the machine is only busy, raise "
                  "--timeout."};
    char *end = event->kind == CREW_ENDED ? crew_describe_end(event)
                                          : command_format("did not end within %d s", timeout);
    const char *said = ward_read_output(0);
    snprintf(finding.text, sizeof(finding.text), "%.300s %s%s%.*s", ward->step.text, end,
             *said ? ": " : "", (int)tutti_min(strcspn(said, "\n"), 512), said);
    ward_pass_on(ward, &finding);
    free(end);
}

void doctor_examine(doctor_check_fn check, const struct doctor_options *options,
                    doctor_finding_fn take, void *context)
{
    struct ward ward = {take, context, .step.text = "the check"};
    struct crew_event event = {.kind = CREW_QUIET};
    struct crew crew;
    findings = ward_create_file();
    output = ward_create_file();
    crew_open(&crew, 1, (const int[]){0});
    if (crew_fork(&crew, 0)) {
        if (!freopen("/dev/null", "r", stdin) || dup2(output, STDOUT_FILENO) < 0 ||
            dup2(output, STDERR_FILENO) < 0)
            command_die("cannot redirect a check: %s", strerror(errno));
        check(options);
        _Exit(EXIT_SUCCESS);
    }
    for (int quiet = 0; crew.running && quiet < options->timeout;) {
        event = crew_wait(&crew, 1);
        quiet = ward_collect(&ward) ? 0 : quiet + 1;
    }
    if (crew.running || event.status)
        ward_report_end(&ward, &event, options->timeout);
    crew_signal(&crew, SIGKILL);
    /* A process that is stuck in a driver outlasts even that, and is left behind. */
    if (crew.running && crew_wait(&crew, KILL_SECONDS).kind != CREW_ENDED)
        crew.size = crew.running = 0;
    crew_close(&crew);
    close(findings);
    close(output);
}
