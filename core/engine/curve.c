/* Learning curves: evaluations between steps, for which the training clock stops. */
#include "engine/training.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"

static const char *const scores[] = {"accuracy",     "error",     "loss",
                                     "val_accuracy", "val_error", "val_loss"};

/* A column may have been missing from a checkpoint. */
static void add_value(json_t *curve, const char *name, double value) {
    while (json_array_size(json_object_get(curve, name)) + 1 <
           json_array_size(json_object_get(curve, "step"))) {
        members_append(curve, name, json_null());
    }
    members_append(curve, name, json_real_or_null(value));
}

static bool has_score(const training *self, const char *name) {
    return self->trial.data->kind == ABLATE_DATA_TOKENS
               ? string_ends_with(name, "loss")
               : self->data.validation.count > 0 || !string_after(name, "val_");
}

/* The scores are those in the variant's result. */
static void add_point(training *self, size_t variant, double train_s, double train_loss) {
    json_t *curve = json_array_get(self->curves.columns, variant);
    const ablate_trial *trial = &self->trial;
    add_value(curve, "step", (double)trial->step);
    add_value(curve, "epoch", (double)trial->step / (double)trial->steps_per_epoch);
    add_value(curve, "train_s", train_s);
    add_value(curve, "train_loss", train_loss);
    const engine_result *result = &self->results[variant];
    const trial_record scored = {.metrics = result->metrics, .metric_count = result->metric_count};
    for (size_t i = 0; i < COUNT_OF(scores); i++) {
        if (has_score(self, scores[i])) {
            add_value(curve, scores[i], trial_metric_value(&scored, scores[i]));
        }
    }
    for (size_t i = 0; i < self->plot_count; i++) {
        const named_tensor *plot = &self->plots[i];
        if (plot->variant == ALL_VARIANTS || plot->variant == variant) {
            add_value(curve, plot->name,
                      training_sum(self, plot->tensor) / (double)ablate_tensor_count(plot->tensor));
        }
    }
}

void curves_begin(training *self) {
    if (!save_wanted(self->job->save, SAVED_CURVES)) {
        return;
    }
    self->curves.columns = json_array();
    for (size_t i = 0; i < self->job->config_count; i++) {
        (void)json_array_append_new(self->curves.columns, json_object());
    }
}

/* By name, since a resumed training may serve other variants. */
json_t *curves_export(const training *self) {
    json_t *named = json_object();
    for (size_t i = 0; i < json_array_size(self->curves.columns); i++) {
        (void)json_object_set(named, path_name(self->job->stems[i]),
                              json_array_get(self->curves.columns, i));
    }
    return json_pack("{s:I, s:o}", "last_step", (json_int_t)self->curves.last_step, "columns",
                     named);
}

void curves_import(training *self, const json_t *exported) {
    const int64_t last_step = member_int(exported, "last_step");
    self->curves.last_step = last_step > 0 && last_step <= self->trial.step ? last_step : 0;
    for (size_t i = 0; i < json_array_size(self->curves.columns); i++) {
        (void)json_object_update(
            json_array_get(self->curves.columns, i),
            json_object_get(json_object_get(exported, "columns"), path_name(self->job->stems[i])));
    }
}

static bool point_is_due(const training *self) {
    const ablate_trial *trial = &self->trial;
    const double steps = fmax(1, self->job->save.curve_epochs * (double)trial->steps_per_epoch);
    const double slack = 1e-9; /* 0.1 epochs are not exact */
    return trial->step < trial->steps && floor(((double)trial->step / steps) + slack) >
                                             floor(((double)(trial->step - 1) / steps) + slack);
}

void curves_observe(training *self) {
    if (!self->curves.columns || self->losses.diverged || !point_is_due(self)) {
        return;
    }
    training_wait(self);
    const double stopped_at = clock_seconds();
    const double train_s = training_seconds(self);
    const double train_loss =
        self->status == ABLATE_OK ? losses_mean(self, self->curves.last_step) : NAN;
    for (size_t i = 0; i < self->job->config_count && self->status == ABLATE_OK; i++) {
        const engine_result before = self->results[i];
        (void)training_evaluate(self, i);
        add_point(self, i, train_s, train_loss);
        self->results[i] = before;
    }
    training_wait(self);
    self->curves.last_step = self->trial.step;
    const double spent_s = clock_seconds() - stopped_at;
    self->curves.spent_s += spent_s;
    self->paused_s += spent_s;
}

void curves_end(training *self) {
    for (size_t i = 0;
         self->curves.columns && i < self->job->config_count && self->status == ABLATE_OK; i++) {
        const engine_result *result = &self->results[i];
        const trial_record last = {.metrics = result->metrics,
                                   .metric_count = result->metric_count};
        add_point(self, i, trial_metric_value(&last, "train_s"),
                  losses_mean(self, self->curves.last_step));
        json_auto_t *curve = json_pack("{s:i}", "format_version", RECORDS_FORMAT_VERSION);
        (void)json_object_update(curve, json_array_get(self->curves.columns, i));
        ablate_error error;
        training_fail(self, saved_write_curve(self->job->stems[i], curve, &error), error.message);
    }
    json_decref(self->curves.columns);
    self->curves.columns = NULL;
}
