/* The CPU back end, posing as the devices that the file `devices` lists, one on each line.
 *
 * A device with a file `lost/ID` does not open. One with `doomed/ID` is lost in its first trial;
 * until then the others wait in theirs, so that they cannot finish the run without it.
 *
 * With a file `card`, threads can share a device. Its numbers are the free bytes, and the
 * milliseconds that a step sleeps while one, two, and more threads have trained on it. */
#include <ablate/ops/sharing.h>

#include <dlfcn.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 2 * ABLATE_DEVICE_ID_BYTES };

/* A worker has one device. */
typedef struct mock {
    ablate_backend hooks;
    const ablate_backend *cpu;
    char lost[LONGEST], doomed[LONGEST];
    atomic_int openings, users;
} mock;

static mock self; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables): filled on load */
static _Thread_local bool is_user; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables) */

static bool visible_id(char id[ABLATE_DEVICE_ID_BYTES], int32_t index) {
    FILE *file = fopen("devices", "re");
    bool found = file != NULL;
    for (int32_t i = 0; found && i <= index; i++) {
        found = fgets(id, ABLATE_DEVICE_ID_BYTES, file) != NULL;
    }
    id[found ? strcspn(id, "\n") : 0] = '\0';
    if (file) {
        fclose(file);
    }
    return found;
}

static ablate_status open_device(ablate_device **device, const ablate_device_request *request,
                                 ablate_error *error) {
    char first[ABLATE_DEVICE_ID_BYTES];
    if (!visible_id(first, 0)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "there is no mock device");
    }
    const char *id = request->id ? request->id : first;
    if (self.openings++ == 0) {
        snprintf(self.lost, sizeof self.lost, "lost/%s", id);
        snprintf(self.doomed, sizeof self.doomed, "doomed/%s", id);
    }
    if (access(self.lost, F_OK) == 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it has fallen off the bus");
    }
    return self.cpu->open(device, &(ablate_device_request){.threads = 1}, error);
}

static void close_device(ablate_device *device) {
    self.users -= is_user;
    self.cpu->close(device);
}

static long number_on_card(int position) {
    char line[128] = "";
    FILE *file = fopen("card", "re");
    char *at = file ? fgets(line, sizeof line, file) : NULL;
    long number = 0;
    for (int i = 0; at && i <= position; i++) {
        number = strtol(at, &at, 10);
    }
    if (file) {
        fclose(file);
    }
    return number;
}

static void begin_trial(ablate_device *device) {
    (void)device;
    self.users += !is_user;
    is_user = true;
}

static void step(ablate_device *device, void (*work)(void *), void *argument) {
    (void)device;
    const int users = self.users;
    usleep((useconds_t)(1000 * number_on_card(users < 3 ? users : 3)));
    work(argument);
}

static uint64_t free_bytes(ablate_device *device) {
    (void)device;
    return (uint64_t)number_on_card(0);
}

static const void *find_family(ablate_device *device, const char *name, uint32_t revision) {
    static const ablate_sharing_ops sharing = {begin_trial, step, free_bytes};
    return strcmp(name, ABLATE_SHARING_OPS) == 0 && access("card", F_OK) == 0
               ? &sharing
               : self.cpu->family(device, name, revision);
}

static const ablate_device_info *describe(ablate_device *device) {
    static _Thread_local ablate_device_info info;
    info = *self.cpu->info(device);
    info.uuid = "GPU-0";
    return &info;
}

static bool any_is_doomed(void) {
    glob_t found;
    const bool any = glob("doomed/*", 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static ablate_status wait_for_device(ablate_device *device, ablate_error *error) {
    /* The fault trick notes each training there. */
    const bool training = access("trainings", F_OK) == 0;
    if (training && rename(self.doomed, self.lost) == 0) {
        return ablate_fail(error, ABLATE_FAILED, "the device is gone");
    }
    while (training && any_is_doomed()) {
        usleep(1000);
    }
    return self.cpu->wait(device, error);
}

__attribute__((constructor)) static void borrow_the_cpu(void) {
    const ablate_plugin *cpu = dlsym(dlopen(CPU_BACKEND, RTLD_NOW), "ablate_entry");
    self.cpu = cpu->hooks;
    self.hooks = *self.cpu;
    self.hooks.rank = 1000;
    self.hooks.open = open_device;
    self.hooks.close = close_device;
    self.hooks.info = describe;
    self.hooks.family = find_family;
    self.hooks.wait = wait_for_device;
    self.hooks.visible_id = visible_id;
}

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_BACKEND(self.hooks),
    .name = "mock",
    .summary = "Several devices, which can be lost",
};
