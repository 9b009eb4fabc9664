#include "plan/minimum.h"

#include "plan/resolve.h"
#include "machine/checks.h"

#include <math.h>

#define PREFIX "minimum."

ablate_status minimum_read(plan *self, const experiment_file *file, ablate_error *error) {
    ablate_option keys[FIGURE_COUNT + 1] = {0};
    for (int i = 0, count = 0; i < FIGURE_COUNT; i++) {
        if (probe_figures[i].is_merit) {
            keys[count++] = (ablate_option){probe_figures[i].name, ABLATE_OPTION_REAL,
                                            .preset = "0", .max = INFINITY};
        }
    }
    json_t *values = json_object();
    const ablate_status status =
        resolve_table(values, &file->design, keys, PREFIX, file->at, error);
    json_t *minimum = json_object();
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        if (json_number_value(json_object_iter_value(at)) > 0) {
            (void)json_object_set(minimum, string_after(json_object_iter_key(at), PREFIX),
                                  json_object_iter_value(at));
        }
    }
    if (json_object_size(minimum) > 0) {
        (void)json_object_set(self->rules, "minimum", minimum);
    }
    json_decref(minimum);
    json_decref(values);
    return status;
}
