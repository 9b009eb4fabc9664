#include "engine/device.h"

#include "base/memory.h"
#include "base/status.h"
#include "loader/registry.h"
#include "machine/host.h"

#include <string.h>

static ablate_status open_with(device *self, const plugin *source, const char *id,
                               const device_spec *spec, ablate_error *error) {
    const ablate_device_request request = {
        .id = id, .kernels = spec->kernels, .threads = spec->threads};
    ablate_device *handle = NULL;
    TRY(source->hooks.backend.open(&handle, &request, error));
    const ablate_backend *backend = &source->hooks.backend;
    *self = (device){source->entry.name, backend, handle,
                     backend->family(handle, ABLATE_SHARING_OPS, ABLATE_SHARING_OPS_REVISION)};
    return ABLATE_OK;
}

static int by_falling_rank(const void *a, const void *b) {
    const int32_t first = (*(const plugin *const *)a)->hooks.backend.rank;
    const int32_t second = (*(const plugin *const *)b)->hooks.backend.rank;
    return (first < second) - (first > second);
}

/* The back ends that load, best first. `error` tells of the last that did not. */
static const plugin **load_all(size_t *found, registry *plugins, ablate_error *error) {
    AUTO(strings) names = registry_names(plugins, ABLATE_KIND_BACKEND);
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
    *found = count;
    return loaded;
}

/* A back end that does not load or cannot use its device is passed over, but beside a GPU never
 * without a word. Any other failure is the caller's. */
static ablate_status open_best(device *self, registry *plugins, const device_spec *spec,
                               ablate_error *error) {
    ablate_error cause = {
        "this build lacks the back end; the one for GPUs needs the CUDA toolkit when it is built"};
    size_t count = 0;
    AUTO_FREE const plugin **loaded = load_all(&count, plugins, &cause);
    ablate_status status = ablate_fail(error, ABLATE_BAD_INPUT, "%s", cause.message);
    bool present = false;
    for (size_t i = 0; i < count && status == ABLATE_BAD_INPUT; i++) {
        status = open_with(self, loaded[i], NULL, spec, error);
        if (status == ABLATE_BAD_INPUT && !present) {
            const ablate_backend *hooks = &loaded[i]->hooks.backend;
            present = hooks->is_present && hooks->is_present();
            cause = *error;
        }
    }
    if (status == ABLATE_OK && string_equal(self->backend_name, "cpu") &&
        (present || host_has_gpu())) {
        (void)ablate_fail(&self->warning, ABLATE_OK,
                          "warning: using the CPU, as this machine's GPU cannot be used: %s",
                          cause.message);
    }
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
    AUTO_FREE char *name = string_slice(spec->name, length);
    const plugin *source = NULL;
    TRY(registry_load_backend(&source, plugins, name, error));
    return open_with(self, source, id, spec, error);
}

static strings list_with(const plugin *source) {
    enum { MOST_LISTED = 1024 };
    const ablate_backend *backend = &source->hooks.backend;
    strings names = {0};
    char id[ABLATE_DEVICE_ID_BYTES] = "";
    for (int32_t i = 0; backend->visible_id && i < MOST_LISTED && backend->visible_id(id, i); i++) {
        strings_printf(&names, "%s:%.*s", source->entry.name, (int)sizeof id, id);
    }
    return names;
}

strings device_list(registry *plugins, const char *name) {
    ablate_error ignored;
    strings names = {0};
    if (!string_equal(name, "auto")) {
        const plugin *source = NULL;
        return registry_load_backend(&source, plugins, name, &ignored) ? names : list_with(source);
    }
    size_t count = 0;
    AUTO_FREE const plugin **loaded = load_all(&count, plugins, &ignored);
    for (size_t i = 0; i < count && loaded[i]->hooks.backend.visible_id && !names.count; i++) {
        names = list_with(loaded[i]);
    }
    return names;
}

void device_close(device *self) {
    if (self->backend) {
        self->backend->close(self->handle);
    }
    *self = (device){0};
}
