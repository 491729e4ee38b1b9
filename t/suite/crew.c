/* SPDX-License-Identifier: BSD-3-Clause */
/* The ranks' side of a world: its threads, how they meet, and how they step through the cases. */
#include "config.h"

#include "batch.h"
#include "world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

thread_local struct crew crew;

static unsigned this_process;

/* The variables that the running case has changed, and what they held. */
static struct {
    char *name;
    char *value;
} displaced[16];
static int displaced_count;

void crew_barrier(void)
{
    pthread_barrier_wait(&world.board->barrier);
    world.board->heartbeat++;
}

bool crew_any(bool vote)
{
    /* Two boxes, since a fast thread votes again while a slow one still reads the last result. */
    static thread_local long ballot;
    atomic_long *box = &world.board->votes[++ballot % 2];
    if (vote)
        *box = ballot;
    crew_barrier();
    return *box == ballot;
}

void crew_share(void *data, size_t size)
{
    if (crew.index == 0)
        memcpy(world.board->mail, data, size);
    crew_barrier();
    memcpy(data, world.board->mail, size);
    crew_barrier();
}

void crew_signal(void)
{
    world.board->verdicts[world.board->finished].signals++;
}

bool crew_has(int signals)
{
    return world.board->verdicts[world.board->finished].signals >= signals;
}

void crew_await(int signals)
{
    while (!crew_has(signals))
        sleep_ms(1);
}

void crew_expect_death(void)
{
    world.board->doomed[this_process] = true;
}

static void settings_apply(const struct test_case *test)
{
    char text[sizeof(test->settings)];
    memcpy(text, test->settings, sizeof(text));
    char *rest = NULL;
    for (char *name = strtok_r(text, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(name, '=');
        *value++ = '\0';
        const char *before = getenv(name);
        displaced[displaced_count].name = strdup(name);
        displaced[displaced_count++].value = before ? strdup(before) : NULL;
        char *mark = strstr(value, "%p");
        if (mark)
            snprintf(mark, sizeof("%p"), "%u", this_process % MAX_RANKS);
        setenv(name, value, 1);
    }
}

static void settings_restore(void)
{
    while (displaced_count) {
        displaced_count--;
        if (displaced[displaced_count].value)
            setenv(displaced[displaced_count].name, displaced[displaced_count].value, 1);
        else
            unsetenv(displaced[displaced_count].name);
        free(displaced[displaced_count].name);
        free(displaced[displaced_count].value);
    }
}

static void crew_enlist(const struct test_case *test)
{
    crew.team = case_team(test);
    crew.seed =
        mix(suite.seed, (uint64_t)world.layout.processes * MAX_RANKS + world.layout.threads);
    for (const char *letter = test->name; *letter; letter++)
        crew.seed = mix(crew.seed, (uint64_t)*letter);
    crew.count = 0;
    while (crew.count < world.layout.ranks && crew.members[crew.count].rank < crew.team)
        crew.members[crew.count++].memory = MEMORY_PLAIN;
}

static void crew_run_case(int index)
{
    const struct test_case *test = world.cases[index];
    crew_enlist(test);
    if (crew.leads_process && !case_is_isolated(test))
        settings_apply(test);
    crew_barrier();
    if (!(test->traits & (NO_COMM | NO_BACKEND)))
        team_join(0, NULL);
    doing("the case itself");
    test->run(test->parameter);
    if (case_is_fatal(test))
        return;

    crew_barrier();
    team_leave();
    crew_barrier();
    if (crew.leads_process)
        settings_restore();
    if (crew.index == 0) {
        world.board->verdicts[index + 1].output_start = lseek(world.output, 0, SEEK_END);
        world.board->finished++;
    }
}

static void *crew_thread(void *argument)
{
    const int thread = *(const int *)argument;
    const unsigned traits = world.cases[0]->traits;
    struct member members[MAX_RANKS] = {0};
    crew = (struct crew){.index = (int)this_process * world.layout.threads + thread,
                         .leads_process = thread == 0,
                         .count = world.layout.ranks,
                         .members = members};
    doing("opening its device");
    FOR_MEMBERS (m) {
        m->rank = crew.index * world.layout.ranks + (int)(m - members);
        if (!(traits & NO_BACKEND))
            suite.backend->open(m);
    }
    crew_barrier();
    for (int index = 0; index < world.count; index++)
        crew_run_case(index);
    doing("closing its device");
    crew.count = case_is_fatal(world.cases[0]) ? 0 : world.layout.ranks;
    FOR_MEMBERS (m) {
        arena_release(m);
        suite.backend->close(m);
    }
    crew.members = NULL;
    return NULL;
}

void crew_process(int process)
{
    const struct test_case *first = world.cases[0];
    this_process = (unsigned)process;
    layout_enter(process);
    if (case_is_isolated(first))
        settings_apply(first);
    const char *absent = first->traits & NO_BACKEND ? NULL : suite.backend->start();
    if (absent) {
        snprintf(world.board->absent, sizeof(world.board->absent), "%s", absent);
        _exit(EXIT_FAILURE);
    }
    pthread_t threads[MAX_RANKS];
    int numbers[MAX_RANKS] = {0};
    const int count = world.layout.threads;
    for (int i = 1; i < count; i++) {
        numbers[i] = i;
        threads[i] = thread_start(crew_thread, &numbers[i]);
    }
    crew_thread(&numbers[0]);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    /* What a fatal case leaves behind is no leak. */
    if (case_is_fatal(first))
        _exit(EXIT_SUCCESS);
    exit(EXIT_SUCCESS);
}
