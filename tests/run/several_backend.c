/* The CPU back end, posing as the devices that the file `devices` lists, one on each line.
 *
 * A device with a file `lost/ID` does not open. One with `doomed/ID` is lost in its first trial;
 * until then the others wait in theirs, so that they cannot finish the run without it. */
#include <ablate/backend.h>

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 2 * ABLATE_DEVICE_ID_BYTES };

/* A worker has one device. */
typedef struct mock {
    ablate_backend hooks;
    const ablate_backend *cpu;
    char lost[LONGEST], doomed[LONGEST];
} mock;

static mock self; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables): filled on load */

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
    snprintf(self.lost, sizeof self.lost, "lost/%s", id);
    snprintf(self.doomed, sizeof self.doomed, "doomed/%s", id);
    if (access(self.lost, F_OK) == 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it has fallen off the bus");
    }
    return self.cpu->open(device, &(ablate_device_request){.threads = 1}, error);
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
    self.hooks.wait = wait_for_device;
    self.hooks.visible_id = visible_id;
}

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_BACKEND(self.hooks),
    .name = "mock",
    .summary = "Several devices, which can be lost",
};
