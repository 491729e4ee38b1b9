/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A user of NCCL, which run.t builds in several ways. It opens the libraries that its arguments
 * name, then prints the NCCL version of each and every mapped file with "nccl" in its name.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef LINKED
int ncclGetVersion(int *version);
#endif

static int print_version(int (*get_version)(int *))
{
    int version = 0;
    if (!get_version || get_version(&version))
        return 1;
    printf("version %d\n", version);
    return 0;
}

int main(int argc, char **argv)
{
    int failed = 0;
#ifdef LINKED
    failed |= print_version(ncclGetVersion);
#endif
    for (int i = 1; i < argc; i++) {
        void *handle = dlopen(argv[i], RTLD_NOW);
        if (!handle)
            fprintf(stderr, "%s\n", dlerror());
        failed |= !handle || print_version((int (*)(int *))dlsym(handle, "ncclGetVersion"));
    }
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        return 1;
    for (char line[8192]; fgets(line, sizeof(line), maps);)
        if (strchr(line, '/') && strstr(strrchr(line, '/'), "nccl"))
            printf("mapped %s", strchr(line, '/'));
    fclose(maps);
    return failed;
}
