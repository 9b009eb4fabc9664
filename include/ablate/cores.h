/* How many threads are worth starting. It needs _GNU_SOURCE. Since ABI 1.2. */
#ifndef ABLATE_CORES_H
#define ABLATE_CORES_H

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The file's number at that position, from 0. It is 0 for "max", and if there is none. */
static inline long ablate_cgroup_number(const char *folder, const char *name, int position) {
    char path[2 * PATH_MAX];
    char line[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    char *at = file ? fgets(line, sizeof line, file) : NULL;
    long number = 0;
    for (int i = 0; at && i <= position; i++) {
        number = strtol(at, &at, 10);
    }
    if (file) {
        (void)fclose(file);
    }
    return number;
}

/* The tightest CPU quota, in whole cores rounded up, of the cgroups that `listing` names and of
 * those above them; at most `cores`. Versions 1 and 2 both lie under `mount`. */
static inline int ablate_cgroup_cores(int cores, const char *listing, const char *mount) {
    FILE *file = fopen(listing, "re");
    char line[PATH_MAX / 2];
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        const int unified = strncmp(line, "0::", 3) == 0;
        const char *group = strstr(line, ":/");
        if (!group || !(unified || strstr(line, "cpu,") || strstr(line, "cpu:"))) {
            continue;
        }
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%s%s%s/", mount, unified ? "" : "/cpu", group + 1);
        for (char *end = NULL; (end = strrchr(folder + strlen(mount), '/'));) {
            *end = '\0';
            const long quota =
                ablate_cgroup_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
            const long period =
                ablate_cgroup_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
            if (quota > 0 && period > 0 && quota < cores * period) {
                cores = (int)((quota + period - 1) / period);
            }
        }
    }
    if (file) {
        (void)fclose(file);
    }
    return cores;
}

/* The cores that this process may run on, or fewer if a container gives it the time of fewer. */
static inline int ablate_usable_cores(void) {
    cpu_set_t allowed;
    const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return ablate_cgroup_cores(cores, "/proc/self/cgroup", "/sys/fs/cgroup");
}

#endif
