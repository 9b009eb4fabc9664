/* A stand-in for libnvidia-ml.so.1, scripted by the file that MOCK_NVML names. The file is read at
 * every call, so a test may replace it while a program runs. Without it the library fails to start.
 *
 *     driver 580.1
 *     gpu GPU-0              starts a GPU with this UUID; the lines below belong to it
 *     name Mock H100
 *     power_mw 70000 300000  one value for each read, and then the last for ever
 *     energy_mj 0 +300000/s  grows from the library's start
 *
 * The other keys are below. What the file leaves out is "not supported". */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, NO_DRIVER = 9 };
enum { MOST_GPUS = 16, MOST_KEYS = 24, LINE_BYTES = 1024 };

/* NVML's interface has no place for state but globals. A GPU's handle is its entry here. */
typedef struct mock_gpu {
    atomic_int reads[MOST_KEYS];
} mock_gpu;
static mock_gpu gpus[MOST_GPUS]; // NOLINT(*-avoid-non-const-global-variables)
static double started;           // NOLINT(*-avoid-non-const-global-variables)

static const char *const keys[] = {
    "power_limit_mw",   "power_mw",           "energy_mj",           "use_percent",
    "clock_mhz",        "max_clock_mhz",      "memory_clock_mhz",    "temperature_c",
    "pcie_generation",  "pcie_width",         "pcie_max_generation", "pcie_max_width",
    "corrected_errors", "uncorrected_errors", "pcie_replays",        "throttle_reasons",
    "processes",        "memory_used_bytes",
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static FILE *open_script(void) {
    const char *path = getenv("MOCK_NVML");
    return path != NULL ? fopen(path, "r") : NULL;
}

/* What follows the key among the lines of that GPU; -1 stands for the lines above the first. */
static int read_text(long gpu, const char *key, char *value, unsigned size) {
    FILE *script = open_script();
    if (script == NULL) {
        return NO_DRIVER;
    }
    const size_t length = strlen(key);
    int result = NOT_SUPPORTED;
    char line[LINE_BYTES];
    for (long current = -1; result != SUCCESS && fgets(line, sizeof line, script) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        current += strncmp(line, "gpu ", 4) == 0;
        if (current == gpu && strncmp(line, key, length) == 0 && line[length] == ' ') {
            (void)snprintf(value, size, "%s", line + length + 1);
            result = SUCCESS;
        }
    }
    (void)fclose(script);
    return result;
}

static int read_long(mock_gpu *gpu, const char *key, unsigned long long *value) {
    char line[LINE_BYTES];
    const int result = read_text(gpu - gpus, key, line, sizeof line);
    if (result != SUCCESS) {
        return result;
    }
    size_t slot = 0;
    while (slot + 1 < sizeof keys / sizeof keys[0] && strcmp(keys[slot], key) != 0) {
        slot++;
    }
    char *rate = strchr(line, '+');
    const double growth = rate != NULL ? strtod(rate, NULL) * (now() - started) : 0;
    line[strcspn(line, "+")] = '\0';
    char *rest = line;
    *value = 0;
    for (int turn = atomic_fetch_add(&gpu->reads[slot], 1);
         turn >= 0 && rest[strspn(rest, " ")] != '\0'; turn--) {
        *value = strtoull(rest, &rest, 0);
    }
    *value += (unsigned long long)growth;
    return SUCCESS;
}

static int read_short(mock_gpu *gpu, const char *key, unsigned *value) {
    unsigned long long wide = 0;
    const int result = read_long(gpu, key, &wide);
    *value = (unsigned)wide;
    return result;
}

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the names are NVIDIA's
#define EXPORT(name, ...)                                                                          \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                  \
    int name(__VA_ARGS__)

#define GAUGE(name, key)                                                                           \
    EXPORT(name, void *gpu, unsigned *value) {                                                     \
        return read_short(gpu, key, value);                                                        \
    }

EXPORT(nvmlInit_v2, void) {
    FILE *script = open_script();
    if (script == NULL) {
        return NO_DRIVER;
    }
    (void)fclose(script);
    memset(gpus, 0, sizeof gpus);
    started = now();
    return SUCCESS;
}

EXPORT(nvmlShutdown, void) {
    return SUCCESS;
}

EXPORT(nvmlSystemGetDriverVersion, char *version, unsigned size) {
    return read_text(-1, "driver", version, size);
}

EXPORT(nvmlDeviceGetCount_v2, unsigned *count) {
    char uuid[LINE_BYTES];
    *count = 0;
    while (*count < MOST_GPUS && read_text(*count, "gpu", uuid, sizeof uuid) == SUCCESS) {
        ++*count;
    }
    return SUCCESS;
}

EXPORT(nvmlDeviceGetHandleByIndex_v2, unsigned index, void **gpu) {
    *gpu = &gpus[index];
    return SUCCESS;
}

EXPORT(nvmlDeviceGetHandleByUUID, const char *wanted, void **gpu) {
    char uuid[LINE_BYTES];
    for (int i = 0; i < MOST_GPUS && read_text(i, "gpu", uuid, sizeof uuid) == SUCCESS; i++) {
        if (strcmp(uuid, wanted) == 0) {
            *gpu = &gpus[i];
            return SUCCESS;
        }
    }
    return NOT_FOUND;
}

EXPORT(nvmlDeviceGetUUID, void *gpu, char *uuid, unsigned size) {
    return read_text((mock_gpu *)gpu - gpus, "gpu", uuid, size);
}

EXPORT(nvmlDeviceGetName, void *gpu, char *name, unsigned size) {
    return read_text((mock_gpu *)gpu - gpus, "name", name, size);
}

GAUGE(nvmlDeviceGetEnforcedPowerLimit, "power_limit_mw")
GAUGE(nvmlDeviceGetPowerUsage, "power_mw")
GAUGE(nvmlDeviceGetCurrPcieLinkGeneration, "pcie_generation")
GAUGE(nvmlDeviceGetCurrPcieLinkWidth, "pcie_width")
GAUGE(nvmlDeviceGetMaxPcieLinkGeneration, "pcie_max_generation")
GAUGE(nvmlDeviceGetMaxPcieLinkWidth, "pcie_max_width")
GAUGE(nvmlDeviceGetPcieReplayCounter, "pcie_replays")

EXPORT(nvmlDeviceGetUtilizationRates, void *gpu, unsigned *pair) {
    pair[1] = 0;
    return read_short(gpu, "use_percent", pair);
}

EXPORT(nvmlDeviceGetTotalEnergyConsumption, void *gpu, unsigned long long *value) {
    return read_long(gpu, "energy_mj", value);
}

EXPORT(nvmlDeviceGetMemoryInfo, void *gpu, unsigned long long *bytes) {
    return read_long(gpu, "memory_used_bytes", &bytes[2]);
}

/* Only under its older name, as in drivers before 535. */
EXPORT(nvmlDeviceGetCurrentClocksThrottleReasons, void *gpu, unsigned long long *value) {
    return read_long(gpu, "throttle_reasons", value);
}

EXPORT(nvmlDeviceGetClockInfo, void *gpu, int clock, unsigned *value) {
    return clock == 1 ? read_short(gpu, "clock_mhz", value) : NOT_SUPPORTED;
}

EXPORT(nvmlDeviceGetTemperature, void *gpu, int sensor, unsigned *value) {
    return sensor == 0 ? read_short(gpu, "temperature_c", value) : NOT_SUPPORTED;
}

EXPORT(nvmlDeviceGetTotalEccErrors, void *gpu, int kind, int period, unsigned long long *value) {
    (void)period;
    return read_long(gpu, kind == 0 ? "corrected_errors" : "uncorrected_errors", value);
}

EXPORT(nvmlDeviceGetComputeRunningProcesses_v3, void *gpu, unsigned *count, void *list) {
    (void)list;
    return read_short(gpu, "processes", count);
}
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
