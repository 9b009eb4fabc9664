#include "analysis/rig.h"

#include "base/members.h"
#include "base/memory.h"

#include <string.h>

rig rig_open(const char *experiment) {
    write_file("study.ini", experiment);
    registry *plugins = registry_new();
    plan *loaded = NULL;
    ablate_error error;
    if (plan_load(&loaded, &(plan_request){.path = "study.ini"}, plugins, &error)) {
        fail_msg("%s", error.message);
    }
    rig self = {.stored = plan_to_json(loaded), .store = records_store_new()};
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(json_object_get(self.stored, "settings"), i, setting) {
        (void)json_object_set(setting, "identity", json_object_get(setting, "name"));
    }
    plan_free(loaded);
    registry_close(plugins);
    return self;
}

void rig_close(rig *self) {
    json_decref(self->stored);
    json_decref(self->data);
    plan_free(self->design);
    records_store_free(self->store);
    free(self->printed);
}

void rig_add_trial(rig *self, trial_record trial, const trial_metric *metrics) {
    trial.identity = trial.setting;
    trial.metrics = metrics;
    while (metrics[trial.metric_count].name) {
        trial.metric_count++;
    }
    records_add(self->store, &trial);
}

void rig_add_accuracies(rig *self, const char *setting, uint64_t first_seed, const double *values,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        const bool ok = !isnan(values[i]);
        rig_add_trial(self,
                      (trial_record){.setting = setting,
                                     .seed = first_seed + i,
                                     .status = ok ? TRIAL_OK : TRIAL_DIVERGED,
                                     .cause = ok ? NULL : "the loss is NaN"},
                      (trial_metric[]){{ok ? "accuracy" : NULL, values[i]}, {0}});
    }
}

const plan *rig_design(rig *self) {
    plan_free(self->design);
    self->design = plan_from_json(self->stored);
    return self->design;
}

const char *rig_print(rig *self, print_request request) {
    free(self->printed);
    size_t size = 0;
    FILE *out = open_memstream(&self->printed, &size);
    results *subject = results_new(rig_design(self), self->store);
    ablate_error error;
    assert_int_equal(print_tables(out, subject, &request, &error), ABLATE_OK);
    assert_int_equal(fclose(out), 0);
    results_free(subject);
    return self->printed;
}

const char *rig_text(rig *self) {
    (void)rig_print(self, (print_request){GRID_TEXT});
    for (char *at = strstr(self->printed, "\n  "); at; at = strstr(at, "\n  ")) {
        memmove(at, at + 2, strlen(at + 2) + 1);
    }
    return self->printed;
}

const json_t *rig_data(rig *self, const char *name) {
    json_decref(self->data);
    self->data = json_loads(rig_print(self, (print_request){GRID_JSON}), 0, NULL);
    assert_true(json_is_array(json_object_get(self->data, name)));
    return json_object_get(self->data, name);
}

const json_t *row_named(const json_t *rows, const char *name) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *own = member_text(row, json_object_get(row, "term") ? "term" : "setting");
        if (string_equal(own, name)) {
            return row;
        }
    }
    fail_msg("there is no row '%s'", name);
    return NULL;
}

double number_in(const json_t *row, const char *field) {
    assert_true(json_is_number(json_object_get(row, field)));
    return json_number_value(json_object_get(row, field));
}

bool flag_in(const json_t *row, const char *field) {
    assert_true(json_is_boolean(json_object_get(row, field)));
    return json_is_true(json_object_get(row, field));
}
