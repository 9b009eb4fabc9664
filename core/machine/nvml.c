#include "machine/nvml.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* The constants and signatures of NVML's stable ABI. Its functions return 0 for success. */
enum { CLOCK_SM = 1, SENSOR_DIE = 0 };
enum { ERRORS_CORRECTED = 0, ERRORS_UNCORRECTED = 1, SINCE_DRIVER_LOAD = 0 };
enum {
    REASON_POWER_CAP = 0x04,
    REASON_HARDWARE = 0x08,
    REASON_SOFTWARE_HEAT = 0x20,
    REASON_HARDWARE_HEAT = 0x40,
    REASON_POWER_BRAKE = 0x80,
};

typedef void (*any_function)(void);
typedef int (*plain_call)(void);
typedef int (*count_call)(unsigned *count);
typedef int (*driver_call)(char *string, unsigned size);
typedef int (*by_index_call)(unsigned index, void **gpu);
typedef int (*by_uuid_call)(const char *uuid, void **gpu);
typedef int (*text_call)(void *gpu, char *string, unsigned size);
typedef int (*short_call)(void *gpu, unsigned *value);
typedef int (*chosen_short_call)(void *gpu, int choice, unsigned *value);
typedef int (*long_call)(void *gpu, unsigned long long *value);
typedef int (*errors_call)(void *gpu, int kind, int period, unsigned long long *value);
typedef int (*processes_call)(void *gpu, unsigned *count, void *list);

typedef enum signature { SHORT, CHOSEN_SHORT, LONG, ERRORS, PROCESSES, MEMORY } signature;

static const struct {
    const char *name, *older_name;
    signature signature;
    int choice;
    bool in_thousandths;
} gauges[NVML_GAUGE_COUNT] = {
    [NVML_POWER_LIMIT_W] = {"nvmlDeviceGetEnforcedPowerLimit", .in_thousandths = true},
    [NVML_POWER_W] = {"nvmlDeviceGetPowerUsage", .in_thousandths = true},
    [NVML_ENERGY_J] = {"nvmlDeviceGetTotalEnergyConsumption", .signature = LONG,
                       .in_thousandths = true},
    [NVML_USE_PERCENT] = {"nvmlDeviceGetUtilizationRates"},
    [NVML_CLOCK_MHZ] = {"nvmlDeviceGetClockInfo", .signature = CHOSEN_SHORT, .choice = CLOCK_SM},
    [NVML_TEMPERATURE_C] = {"nvmlDeviceGetTemperature", .signature = CHOSEN_SHORT,
                            .choice = SENSOR_DIE},
    [NVML_THROTTLE_REASONS] = {"nvmlDeviceGetCurrentClocksEventReasons",
                               "nvmlDeviceGetCurrentClocksThrottleReasons", .signature = LONG},
    [NVML_PCIE_GENERATION] = {"nvmlDeviceGetCurrPcieLinkGeneration"},
    [NVML_PCIE_WIDTH] = {"nvmlDeviceGetCurrPcieLinkWidth"},
    [NVML_PCIE_MAX_GENERATION] = {"nvmlDeviceGetMaxPcieLinkGeneration"},
    [NVML_PCIE_MAX_WIDTH] = {"nvmlDeviceGetMaxPcieLinkWidth"},
    [NVML_PCIE_REPLAYS] = {"nvmlDeviceGetPcieReplayCounter"},
    [NVML_CORRECTED_ERRORS] = {"nvmlDeviceGetTotalEccErrors", .signature = ERRORS,
                               .choice = ERRORS_CORRECTED},
    [NVML_UNCORRECTED_ERRORS] = {"nvmlDeviceGetTotalEccErrors", .signature = ERRORS,
                                 .choice = ERRORS_UNCORRECTED},
    [NVML_PROCESSES] = {"nvmlDeviceGetComputeRunningProcesses_v3",
                        "nvmlDeviceGetComputeRunningProcesses", .signature = PROCESSES},
    [NVML_MEMORY_USED_MIB] = {"nvmlDeviceGetMemoryInfo", .signature = MEMORY},
};

struct nvml {
    void *library;
    any_function readers[NVML_GAUGE_COUNT];
};

static any_function look_up(const nvml *self, const char *name) {
    void *address = self != NULL && name != NULL ? dlsym(self->library, name) : NULL;
    any_function function = NULL;
    memcpy((void *)&function, (const void *)&address, sizeof function);
    return function;
}

nvml *nvml_open(void) {
    /* The driver's threads may outlive nvmlShutdown, so its code stays mapped. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (library == NULL) {
        return NULL;
    }
    nvml *self = memory_new(1, sizeof *self);
    self->library = library;
    plain_call start = (plain_call)look_up(self, "nvmlInit_v2");
    if (start == NULL || start() != 0) {
        dlclose(library);
        free(self);
        return NULL;
    }
    for (int i = 0; i < NVML_GAUGE_COUNT; i++) {
        any_function reader = look_up(self, gauges[i].name);
        self->readers[i] = reader != NULL ? reader : look_up(self, gauges[i].older_name);
    }
    return self;
}

void nvml_close(nvml *self) {
    if (self == NULL) {
        return;
    }
    plain_call stop = (plain_call)look_up(self, "nvmlShutdown");
    if (stop != NULL) {
        stop();
    }
    dlclose(self->library);
    free(self);
}

nvml_text nvml_driver(const nvml *self) {
    nvml_text version = {0};
    driver_call get = (driver_call)look_up(self, "nvmlSystemGetDriverVersion");
    return get != NULL && get(version.string, sizeof version.string) == 0 ? version
                                                                          : (nvml_text){0};
}

static nvml_text read_text(nvml_gpu gpu, const char *function) {
    nvml_text answer = {0};
    text_call get = gpu.handle != NULL ? (text_call)look_up(gpu.library, function) : NULL;
    return get != NULL && get(gpu.handle, answer.string, sizeof answer.string) == 0
               ? answer
               : (nvml_text){0};
}

nvml_text nvml_name(nvml_gpu gpu) {
    return read_text(gpu, "nvmlDeviceGetName");
}

strings nvml_uuids(const nvml *self) {
    strings uuids = {0};
    count_call get_count = (count_call)look_up(self, "nvmlDeviceGetCount_v2");
    by_index_call get_gpu = (by_index_call)look_up(self, "nvmlDeviceGetHandleByIndex_v2");
    unsigned count = 0;
    if (get_count == NULL || get_gpu == NULL || get_count(&count) != 0) {
        return uuids;
    }
    for (unsigned i = 0; i < count; i++) {
        nvml_gpu gpu = {.library = self};
        if (get_gpu(i, &gpu.handle) != 0) {
            continue;
        }
        const nvml_text uuid = read_text(gpu, "nvmlDeviceGetUUID");
        if (uuid.string[0] != '\0') {
            strings_add(&uuids, uuid.string);
        }
    }
    strings_sort(&uuids);
    return uuids;
}

nvml_gpu nvml_find(const nvml *self, const char *uuid) {
    nvml_gpu gpu = {.library = self};
    by_uuid_call get = (by_uuid_call)look_up(self, "nvmlDeviceGetHandleByUUID");
    return get != NULL && uuid != NULL && get(uuid, &gpu.handle) == 0 ? gpu : (nvml_gpu){0};
}

static double count_processes(processes_call get, void *handle) {
    enum { MOST = 128, WORDS_EACH = 8 }; /* room for an entry of any of NVML's versions */
    uint64_t list[MOST * WORDS_EACH];
    unsigned count = MOST;
    return get(handle, &count, list) == 0 ? (double)count : NAN;
}

static double call_reader(any_function reader, nvml_gauge gauge, void *handle) {
    unsigned pair[2] = {0}; /* the use of the GPU comes with that of its memory */
    unsigned long long wide = 0;
    unsigned long long bytes[3] = {0}; /* total, free, used */
    const int choice = gauges[gauge].choice;
    switch (gauges[gauge].signature) {
    case SHORT:
        return ((short_call)reader)(handle, pair) == 0 ? (double)pair[0] : NAN;
    case CHOSEN_SHORT:
        return ((chosen_short_call)reader)(handle, choice, pair) == 0 ? (double)pair[0] : NAN;
    case LONG:
        return ((long_call)reader)(handle, &wide) == 0 ? (double)wide : NAN;
    case ERRORS:
        return ((errors_call)reader)(handle, choice, SINCE_DRIVER_LOAD, &wide) == 0 ? (double)wide
                                                                                    : NAN;
    case MEMORY:
        return ((long_call)reader)(handle, bytes) == 0 ? (double)(bytes[2] >> 20U) : NAN;
    case PROCESSES:
        return count_processes((processes_call)reader, handle);
    }
    return NAN;
}

double nvml_read(nvml_gpu gpu, nvml_gauge gauge) {
    if (gpu.handle == NULL || gpu.library->readers[gauge] == NULL) {
        return NAN;
    }
    const double value = call_reader(gpu.library->readers[gauge], gauge, gpu.handle);
    return gauges[gauge].in_thousandths ? value / 1000 : value;
}

nvml_throttle nvml_throttle_of(double reasons) {
    const uint64_t bits = reasons >= 0 && reasons < 0x1p64 ? (uint64_t)reasons : 0;
    return (nvml_throttle){
        .power_cap = (bits & REASON_POWER_CAP) != 0,
        .heat = (bits & (REASON_SOFTWARE_HEAT | REASON_HARDWARE_HEAT)) != 0,
        .hardware = (bits & (REASON_HARDWARE | REASON_POWER_BRAKE)) != 0,
    };
}
