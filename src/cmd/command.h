/* SPDX-License-Identifier: BSD-3-Clause */
/* The subcommands of tutti, and what they have in common. */
#ifndef TUTTI_CMD_COMMAND_H
#define TUTTI_CMD_COMMAND_H

#include <getopt.h>
#include <stddef.h>
#include <stdint.h>

#define COMMAND_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define COMMAND_PRINTF(string, first) __attribute__((format(printf, string, first)))

enum {
    COMMAND_USAGE = 2, /* the exit status for a bad command line */
    COMMAND_MOST_RANKS = 65536,
    COMMAND_MOST_SECONDS = 1000000,
};

int bench_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int monitor_main(int argc, char **argv);
int run_main(int argc, char **argv);
int status_main(int argc, char **argv);

/* What messages start with: "tutti", then "tutti bench" once the subcommand is known. */
extern const char *command_name;

void command_warn(const char *format, ...) COMMAND_PRINTF(1, 2);
[[noreturn]] void command_die(const char *format, ...) COMMAND_PRINTF(1, 2);
[[noreturn]] void command_refuse(const char *format, ...) COMMAND_PRINTF(1, 2);

/* These end the process when memory runs out. */
void *command_resize(void *array, size_t count, size_t size);
char *command_format(const char *format, ...) COMMAND_PRINTF(1, 2);

/* getopt_long(), but refuses a bad option. letters starts with ":" or "+:". */
int command_next_option(int argc, char **argv, const char *letters, const struct option *options);
uint64_t command_parse_number(const char *option, const char *text, uint64_t least, uint64_t most);

/* Refuses --json in a build that cannot write it. */
void command_require_json(void);

/* Ends another's text within its size, and puts ? for control characters and what is not UTF-8. */
void command_clean_text(char *text, size_t size);

/* Not for secrets. */
uint64_t command_hash(const void *bytes, size_t count);
/* Stores what dlsym() gives in a pointer to a function, and returns it too. */
void *command_look_up(void *handle, const char *name, void *pointer);

void command_set_variable(const char *name, const char *value);
void command_set_number(const char *name, int value);

/* The files that belong with this executable, as absolute paths for the caller to free. */
char *command_find_library(void);
char *command_find_redirector(void);

#endif
