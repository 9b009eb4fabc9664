/* Times are never pooled across devices of different names, so each kind of CPU needs its own. On
 * 64-bit Arm, Linux gives no name: only the numbers of the maker and of the core. */
#include "processor_name.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    unsigned long maker, part;
    const char *name;
} arm_cores[] = {
    {0x41, 0xd08, "Arm Cortex-A72"},   {0x41, 0xd0b, "Arm Cortex-A76"},
    {0x41, 0xd0c, "Arm Neoverse N1"},  {0x41, 0xd40, "Arm Neoverse V1"},
    {0x41, 0xd42, "Arm Cortex-A78AE"}, {0x41, 0xd49, "Arm Neoverse N2"},
    {0x41, 0xd4f, "Arm Neoverse V2"},  {0x46, 0x001, "Fujitsu A64FX"},
    {0xc0, 0xac3, "AmpereOne"},
};

static void name_arm_core(char name[PROCESSOR_NAME_BYTES], unsigned long maker,
                          unsigned long part) {
    (void)snprintf(name, PROCESSOR_NAME_BYTES, "Arm CPU (implementer 0x%02lx, part 0x%03lx)", maker,
                   part);
    for (size_t i = 0; i < sizeof arm_cores / sizeof arm_cores[0]; i++) {
        if (arm_cores[i].maker == maker && arm_cores[i].part == part) {
            (void)snprintf(name, PROCESSOR_NAME_BYTES, "%s", arm_cores[i].name);
        }
    }
}

void processor_name_read(char name[PROCESSOR_NAME_BYTES], const char *path) {
    (void)snprintf(name, PROCESSOR_NAME_BYTES, "CPU");
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    char line[256];
    char maker[16] = "";
    char part[16] = "";
    while (!part[0] && fgets(line, sizeof line, file) &&
           sscanf(line, "model name : %127[^\n]", name) != 1) {
        (void)sscanf(line, "CPU implementer : %15s", maker);
        (void)sscanf(line, "CPU part : %15s", part);
    }
    (void)fclose(file);
    if (part[0]) {
        name_arm_core(name, strtoul(maker, NULL, 16), strtoul(part, NULL, 16));
    }
}
