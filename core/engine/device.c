#include "engine/device.h"

#include "base/memory.h"
#include "plugins/registry.h"

#include <string.h>

static ablate_status open_with(device *self, const plugin *source, const char *id,
                               const device_spec *spec, ablate_error *error) {
    const ablate_device_request request = {
        .id = id, .kernels = spec->kernels, .threads = spec->threads};
    ablate_device *handle = NULL;
    const ablate_status status = source->hooks.backend.open(&handle, &request, error);
    if (status == ABLATE_OK) {
        *self = (device){source->entry.name, &source->hooks.backend, handle};
    }
    return status;
}

static int by_falling_rank(const void *a, const void *b) {
    const int32_t first = (*(const plugin *const *)a)->hooks.backend.rank;
    const int32_t second = (*(const plugin *const *)b)->hooks.backend.rank;
    return (first < second) - (first > second);
}

/* A back end that does not load or finds no device is passed over. A device that is there but
 * fails is reported: a quiet fall back to the CPU would hide it. */
static ablate_status open_best(device *self, registry *plugins, const device_spec *spec,
                               ablate_error *error) {
    ablate_status status = ablate_fail(error, ABLATE_BAD_INPUT, "no back end is installed");
    strings names = registry_names(plugins, ABLATE_KIND_BACKEND);
    const plugin **loaded = NULL;
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        const plugin *source = NULL;
        if (registry_load_backend(&source, plugins, names.items[i], error) == ABLATE_OK) {
            *ARRAY_PUSH(loaded, count) = source;
        }
    }
    if (loaded) {
        qsort((void *)loaded, count, sizeof(const plugin *), by_falling_rank);
    }
    for (size_t i = 0; i < count && status == ABLATE_BAD_INPUT; i++) {
        status = open_with(self, loaded[i], NULL, spec, error);
    }
    free((void *)loaded);
    strings_free(&names);
    return status;
}

ablate_status device_open(device *self, registry *plugins, const device_spec *spec,
                          ablate_error *error) {
    *self = (device){0};
    if (!spec->name || string_equal(spec->name, "auto")) {
        return open_best(self, plugins, spec, error);
    }
    const size_t length = strcspn(spec->name, ":");
    const char *id = spec->name[length] ? spec->name + length + 1 : NULL;
    char *name = string_slice(spec->name, length);
    const plugin *source = NULL;
    const ablate_status status = registry_load_backend(&source, plugins, name, error);
    free(name);
    return status == ABLATE_OK ? open_with(self, source, id, spec, error) : status;
}

void device_close(device *self) {
    if (self->backend) {
        self->backend->close(self->handle);
    }
    *self = (device){0};
}
