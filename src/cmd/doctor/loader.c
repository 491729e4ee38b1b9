/* SPDX-License-Identifier: BSD-3-Clause */
/* Which libnccl a program, or a Python's frameworks, would load. */
#include "config.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/doctor/doctor.h"

#define MARK "tutti doctor: "

/* Prints the files that a module maps. Nothing is imported from the current folder. */
static const char script[] = "import sys\n"
                             "sys.path = [folder for folder in sys.path if folder]\n"
                             "import importlib, importlib.util, re\n"
                             "name = sys.argv[1]\n"
                             "if not importlib.util.find_spec(name.split('.')[0]):\n"
                             "    sys.exit(3)\n"
                             "module = importlib.import_module(name)\n"
                             "if name == 'jax':\n"
                             "    module.devices()\n"
                             "found = re.findall(r' (/.*/libnccl(?:-[0-9a-f]{8})?\\.so[.0-9]*)$',\n"
                             "                   open('/proc/self/maps').read(), re.M)\n"
                             "for file in sorted(set(found)):\n"
                             "    print('\\n" MARK "' + file)\n";

enum {
    NOT_INSTALLED = 3
};

/* Returns the exit status, or -1 with errno if the program does not start. */
static int loader_run(const char *const *command)
{
    pid_t child;
    int status = 0;
    doctor_overhear();
    errno = posix_spawnp(&child, *command, NULL, NULL, (char *const *)command, environ);
    if (errno || waitpid(child, &status, 0) < 0)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static const char *loader_last_line(char *text)
{
    size_t length = strlen(text);
    while (length && text[length - 1] == '\n')
        text[--length] = '\0';
    const char *line = strrchr(text, '\n');
    line = line ? line + 1 : text;
    return line + strspn(line, " \t");
}

/* Loads a libnccl to ask what it is. Another's is a finding of the grade that is given. */
static void loader_identify(const char *who, const char *file, enum doctor_grade grade)
{
    const char *remedy = grade == DOCTOR_NOTE ? "" : "Start it under tutti run.";
    const char *(*tutti_version)(void);
    int (*nccl_version)(int *version);
    struct link_map *map;
    int version = 0;
    void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map)) {
        doctor_say(grade, remedy, "%s gets none that loads: %s", who, dlerror());
        return;
    }
    if (command_look_up(handle, "tuttiGetVersion", (void *)&tutti_version)) {
        doctor_ok("%s gets Tutti %s, from %s", who, tutti_version(), map->l_name);
    } else {
        if (command_look_up(handle, "ncclGetVersion", (void *)&nccl_version))
            nccl_version(&version);
        /* Before 2.9, the minor number had one digit. */
        const int major = version < 10000 ? 1000 : 10000;
        doctor_say(grade, remedy, "%s gets NCCL %d.%d.%d, not Tutti, from %s", who, version / major,
                   version % major / 100, version % 100, map->l_name);
    }
}

/* In a process of its own, since a library that is loaded answers to its name ever after. */
static void loader_identify_apart(const char *who, const char *file, enum doctor_grade grade)
{
    int status = 0;
    const pid_t child = fork();
    if (child == 0) {
        loader_identify(who, file, grade);
        _Exit(EXIT_SUCCESS);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || status)
        doctor_say(DOCTOR_PROBLEM, "Install it again.", "%s gets %s, which crashes", who, file);
}

/* As the shell would find it. The caller frees it. */
static char *loader_search(const char *program)
{
    const char *folder = strchr(program, '/') ? NULL : getenv("PATH");
    while (folder && *folder) {
        const int length = (int)strcspn(folder, ":");
        char *path = command_format("%.*s/%s", length, folder, program);
        if (length && access(path, X_OK) == 0)
            return path;
        free(path);
        folder += length + (folder[length] == ':');
    }
    return command_format("%s", program);
}

/* ldd's line is "NAME => FILE (ADDRESS)", "NAME => not found" or "FILE (ADDRESS)". */
static void loader_read_line(const char *program, char *line)
{
    char *arrow = strstr(line, " => ");
    char *file = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");
    char *address = strstr(file, " (0x");
    if (!address) {
        doctor_say(DOCTOR_PROBLEM, "Start it under tutti run.",
                   "%s needs a libnccl, and the loader finds none", program);
        return;
    }
    *address = '\0';
    loader_identify_apart(program, file, DOCTOR_WARNING);
}

static void loader_check_program(const char *program)
{
    char *path = loader_search(program);
    bool links = false;
    doctor_step("listing the libraries of %s", program);
    const int status = loader_run((const char *[]){"ldd", "--", path, NULL});
    const char *cause = strerror(errno);
    char *rest = doctor_overhear();
    free(path);
    if (status) {
        doctor_say(DOCTOR_PROBLEM,
                   "Name a dynamically linked program, or for a script use --python.",
                   "ldd cannot list %s: %s", program, status < 0 ? cause : loader_last_line(rest));
        return;
    }
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (*line == '\t' && strstr(line, "libnccl.so")) {
            loader_read_line(program, line);
            links = true;
        }
    }
    if (!links)
        doctor_note("%s links no libnccl: it opens one by name, has one built in, or uses none",
                    program);
}

/* Says whether the module is there. */
static bool loader_check_module(const char *python, const char *module)
{
    size_t files = 0;
    doctor_step("importing %s", module);
    const int status = loader_run((const char *[]){python, "-c", script, module, NULL});
    const char *cause = strerror(errno);
    char *rest = doctor_overhear();
    if (status == NOT_INSTALLED)
        return false;
    if (status) {
        doctor_say(DOCTOR_PROBLEM, "Name a Python in which that import works.",
                   "%s cannot import %s: %s", python, module,
                   status < 0 ? cause : loader_last_line(rest));
        return true;
    }
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, MARK, strlen(MARK)) == 0) {
            loader_identify_apart(module, line + strlen(MARK), DOCTOR_WARNING);
            files++;
        }
    }
    if (!files)
        doctor_note("%s loads no libnccl as it starts: it opens one by name later, has one built "
                    "in, or uses none",
                    module);
    return true;
}

static void loader_check_python(const char *python)
{
    static const char *const modules[] = {"torch", "jax", "cupy.cuda.nccl"};
    bool any = false;
    command_set_variable("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    if (loader_run((const char *[]){python, "-c", "", NULL})) {
        doctor_say(DOCTOR_PROBLEM, "Name a Python interpreter.", "%s does not run", python);
        return;
    }
    for (size_t i = 0; i < COMMAND_LENGTH(modules); i++)
        any |= loader_check_module(python, modules[i]);
    if (!any)
        doctor_note("%s has neither PyTorch, JAX nor CuPy", python);
}

void doctor_check_loader(const struct doctor_options *options)
{
    doctor_step("loading libnccl.so.2");
    loader_identify_apart("a program that asks for libnccl.so.2", "libnccl.so.2", DOCTOR_NOTE);
    if (options->program)
        loader_check_program(options->program);
    if (options->python)
        loader_check_python(options->python);
}
