/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts, watches and ends child processes. */
#include "config.h"

#include "cmd/crew.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/command.h"

void crew_open(struct crew *crew, int size, const int *signals)
{
    *crew = (struct crew){
        .members = command_resize(NULL, (size_t)size, sizeof(*crew->members)),
        .ended = command_resize(NULL, (size_t)size, sizeof(*crew->ended)),
        .size = size,
    };
    sigemptyset(&crew->watched);
    sigaddset(&crew->watched, SIGCHLD);
    for (; *signals; signals++) {
        /* A blocked signal is queued even if ignored, which would defeat nohup. */
        struct sigaction action;
        if (sigaction(*signals, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&crew->watched, *signals);
    }
    /* If we inherited it as ignored, the kernel would discard the members' statuses. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &crew->watched, &crew->original);
}

bool crew_fork(struct crew *crew, int member)
{
    const pid_t parent = getpid();
    fflush(NULL);
    const pid_t child = fork();
    if (child < 0)
        command_die("cannot start process %d of %d: %s", member + 1, crew->size, strerror(errno));
    if (child > 0) {
        crew->members[member] = child;
        crew->ended[member] = false;
        crew->running++;
        return false;
    }
    /* In a session of its own, a member hears the terminal's signals once, through us. */
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _Exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, &crew->original, NULL);
    return true;
}

/* Leaves a zombie, so that no other process can take the id that crew_signal() uses. */
static bool find_ended(struct crew *crew, struct crew_event *event)
{
    for (int member = 0; member < crew->size; member++) {
        siginfo_t info = {0};
        if (crew->ended[member] ||
            waitid(P_PID, (id_t)crew->members[member], &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
            !info.si_pid)
            continue;
        crew->ended[member] = true;
        crew->running--;
        event->kind = CREW_ENDED;
        event->member = member;
        event->signal = info.si_code == CLD_EXITED ? 0 : info.si_status;
        event->status = event->signal ? 128 + event->signal : info.si_status;
        return true;
    }
    return false;
}

struct crew_event crew_wait(struct crew *crew, int seconds)
{
    const struct timespec patience = {.tv_sec = seconds};
    struct crew_event event = {.kind = CREW_QUIET};
    while (!find_ended(crew, &event)) {
        const int received = sigtimedwait(&crew->watched, NULL, &patience);
        if (received < 0)
            break;
        if (received != SIGCHLD)
            return (struct crew_event){.kind = CREW_SIGNALLED, .signal = received};
    }
    return event;
}

void crew_signal(const struct crew *crew, int signal)
{
    for (int member = 0; member < crew->size; member++) {
        /* A member that has only just been forked has no group yet. */
        if (killpg(crew->members[member], signal) < 0)
            kill(crew->members[member], signal);
    }
}

void crew_close(struct crew *crew)
{
    if (crew->running)
        crew_signal(crew, SIGKILL);
    for (int member = 0; member < crew->size; member++)
        waitpid(crew->members[member], NULL, 0);
    sigprocmask(SIG_SETMASK, &crew->original, NULL);
    free(crew->members);
    free(crew->ended);
}

char *crew_describe_end(const struct crew_event *event)
{
    if (!event->signal)
        return command_format("exited with status %d", event->status);
    return command_format("was killed by signal %d (%s)", event->signal, strsignal(event->signal));
}
