#include "engine/engine.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/status.h"
#include "engine/inspect.h"
#include "engine/training.h"
#include "plan/idle_tricks.h"

#include <pthread.h>

enum { KEPT_DATASETS = 4 };

struct engine {
    registry *plugins;
    char *data_folder;
    device device;
    pool pool;
    device_data datasets[KEPT_DATASETS];
    size_t dataset_loads; /* so far; when all places are taken, the oldest gives way */
    device_data lent;     /* to its guests, so it stays as it is */
    device_data *common;  /* its own or its host's `lent`, or NULL */
    strings metric_names;
    strings notes;
    phase_times spent;
    double charged_until;
};

/* Counts the time since the last charge as that phase. */
static void charge(engine *self, run_phase phase) {
    const double now = clock_seconds();
    self->spent.seconds[phase] += now - self->charged_until;
    self->charged_until = now;
}

phase_times engine_take_phases(engine *self) {
    const phase_times spent = self->spent;
    self->spent = (phase_times){0};
    return spent;
}

strings engine_take_notes(engine *self) {
    const strings notes = self->notes;
    self->notes = (strings){0};
    return notes;
}

static void note_remarks(engine *self, const dataset *data) {
    AUTO(strings) lines = string_split(data->remarks, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        strings_printf(&self->notes, "%s: %s", data->source.plugin->entry.name, lines.items[i]);
    }
}

static ablate_status upload_once(engine *self, device_data *data, ablate_error *error) {
    if (data->device) {
        return ABLATE_OK;
    }
    note_remarks(self, &data->host);
    return device_data_upload(data, &self->device, error);
}

static ablate_status instantiate_dataset(plugin_instance *source, const registry *plugins,
                                         const json_t *config, ablate_error *error) {
    AUTO(recipe) plan = {0};
    TRY(recipe_read(&plan, plugins, config, error));
    return plugin_instantiate(source, plan.dataset.plugin, config, plan.dataset.prefix, error);
}

static bool holds(const device_data *data, const plugin_instance *source) {
    return data && data->host.source.plugin &&
           string_equal(data->host.source.plugin->entry.name, source->plugin->entry.name) &&
           json_equal(data->host.source.options, source->options);
}

typedef struct early_read {
    dataset *data;
    const char *folder;
    ablate_status status;
} early_read;

/* A failure is left for the first trial on this data to find again, and report. */
static void *read_early(void *argument) {
    early_read *task = argument;
    ablate_error ignored;
    task->status = dataset_read(task->data, task->folder, &ignored);
    return NULL;
}

/* Starting a GPU and reading a data set each take some tenths of a second, so they overlap. */
static ablate_status start(engine *self, const device_spec *spec, const json_t *first,
                           ablate_error *error) {
    early_read task = {&self->datasets[0].host, self->data_folder, ABLATE_FAILED};
    pthread_t thread = {0};
    const bool reading =
        first &&
        instantiate_dataset(&task.data->source, self->plugins, first, error) == ABLATE_OK &&
        !holds(self->common, &task.data->source) &&
        pthread_create(&thread, NULL, read_early, &task) == 0;
    const ablate_status status = device_open(&self->device, self->plugins, spec, error);
    charge(self, RUN_PHASE_CONTEXT);
    if (self->device.warning.message[0]) {
        strings_add(&self->notes, self->device.warning.message);
    }
    if (reading) {
        pthread_join(thread, NULL);
    }
    charge(self, RUN_PHASE_DATA);
    if (task.status == ABLATE_OK) {
        self->dataset_loads = 1;
    } else {
        dataset_free(task.data);
    }
    return status;
}

ablate_status engine_open(engine **self, registry *plugins, const device_spec *spec,
                          const json_t *first, ablate_error *error) {
    return engine_open_guest(self, plugins, spec, first, NULL, error);
}

/* Data that differ from seed to seed, or are read as the steps go, cannot be lent. */
device_data *engine_lend_data(engine *self) {
    device_data *oldest = &self->datasets[0];
    const plugin *source = oldest->host.source.plugin;
    if (self->common || !source || source->hooks.dataset.draw || source->hooks.dataset.read) {
        return self->common;
    }
    self->charged_until = clock_seconds();
    ablate_error ignored; /* the first trial on this data will report it */
    if (upload_once(self, oldest, &ignored) == ABLATE_OK) {
        self->lent = *oldest;
        *oldest = (device_data){0};
        self->common = &self->lent;
    }
    charge(self, RUN_PHASE_DATA);
    return self->common;
}

ablate_status engine_open_guest(engine **self, registry *plugins, const device_spec *spec,
                                const json_t *first, device_data *lent, ablate_error *error) {
    engine *opened = memory_new(1, sizeof *opened);
    opened->common = lent;
    opened->plugins = plugins;
    opened->charged_until = clock_seconds();
    opened->data_folder = data_folder();
    opened->pool.device = &opened->device;
    const ablate_status status = start(opened, spec, first, error);
    if (status != ABLATE_OK) {
        engine_close(opened);
        opened = NULL;
    }
    *self = opened;
    return status;
}

void engine_close(engine *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < KEPT_DATASETS; i++) {
        device_data_free(&self->datasets[i]);
    }
    device_data_free(&self->lent);
    pool_empty(&self->pool);
    device_close(&self->device);
    strings_free(&self->metric_names);
    strings_free(&self->notes);
    free(self->data_folder);
    free(self);
}

void engine_release_memory(engine *self) {
    pool_empty(&self->pool);
}

const device *engine_device(const engine *self) {
    return &self->device;
}

/* Finds the recipe's data among those that are kept, or else reads it. */
static ablate_status find_dataset(device_data **found, engine *self, const recipe *plan,
                                  const json_t *config, ablate_error *error) {
    plugin_instance source;
    TRY(plugin_instantiate(&source, plan->dataset.plugin, config, plan->dataset.prefix, error));
    for (size_t i = 0; i <= KEPT_DATASETS; i++) {
        *found = i < KEPT_DATASETS ? &self->datasets[i] : self->common;
        if (holds(*found, &source)) {
            plugin_instance_destroy(&source);
            return ABLATE_OK;
        }
    }
    dataset fresh = {.source = source};
    const ablate_status status = dataset_read(&fresh, self->data_folder, error);
    if (status != ABLATE_OK) {
        dataset_free(&fresh);
        return status;
    }
    *found = &self->datasets[self->dataset_loads++ % KEPT_DATASETS];
    device_data_free(*found);
    (*found)->host = fresh;
    return ABLATE_OK;
}

static ablate_status prepare(engine *self, training *run, recipe *recipes) {
    const engine_job *job = run->job;
    ablate_error *error = &run->error;
    for (size_t i = 0; i < job->config_count; i++) {
        AUTO_FREE char *key = NULL;
        TRY(recipe_read(&recipes[i], self->plugins, job->configs[i], error));
        TRY(recipe_check(&recipes[i], &key, error));
    }
    charge(self, RUN_PHASE_WARM_UP);
    device_data *data = NULL;
    TRY(find_dataset(&data, self, recipes, job->configs[0], error));
    TRY(upload_once(self, data, error));
    /* In a preflight too, so that options that no draw can meet are refused before any trial. */
    TRY(device_data_draw(data, job->seed, error));
    charge(self, RUN_PHASE_DATA);
    pool_rewind(&self->pool);
    training_setup(run, data, recipes);
    for (size_t i = 0; i < job->config_count && run->status == ABLATE_OK; i++) {
        idle_tricks_describe(&self->notes, job->configs[i], run->trial.steps_per_epoch,
                             run->trial.steps);
    }
    return run->status;
}

/* What the variant needs alone, whatever the engine has held before. */
static double memory_mib(const training *run, size_t variant) {
    const device_data *data = run->dataset;
    const ablate_tensor examples[] = {data->train_images.pixels, data->train_images.labels,
                                      data->test_images.pixels, data->vectors};
    size_t bytes = run->pool->slab_used + run->pool->extra_bytes;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        bytes += examples[i].data ? ablate_tensor_bytes(examples[i]) : 0;
    }
    for (size_t i = 0; i < run->trick_count; i++) {
        const instance *trick = &run->tricks[i];
        bytes -=
            trick->variant == ALL_VARIANTS || trick->variant == variant ? 0 : trick->device_bytes;
    }
    for (size_t i = 0; i < run->group_count; i++) {
        const group *trained = &run->groups[i];
        if (optimizer_hooks(trained)->own_bytes && trained->shown.param_count > 0) {
            bytes += optimizer_hooks(trained)->own_bytes(trained->optimizer.instance.state);
        }
    }
    return (double)bytes / 0x1p20;
}

/* Each variant is charged the whole training and its own evaluation, as if it had run alone. */
static void train(engine *self, training *run) {
    run->started_at = clock_seconds();
    curves_begin(run);
    training_run(run);
    training_wait(run);
    if (run->status == ABLATE_OK) {
        losses_record(run);
    }
    const double trained_s = training_seconds(run);
    charge(self, RUN_PHASE_TRAIN);
    self->spent.seconds[RUN_PHASE_TRAIN] -= run->curves.spent_s;
    self->spent.seconds[RUN_PHASE_EVALUATION] += run->curves.spent_s;

    for (size_t i = 0; i < run->job->config_count && run->status == ABLATE_OK; i++) {
        const bool sound = run->results[i].status == TRIAL_OK;
        training_record(run, i, "train_s", trained_s + (sound ? training_evaluate(run, i) : 0));
        training_wait(run);
    }
    curves_end(run);
    charge(self, RUN_PHASE_EVALUATION);
    training_record(run, ALL_VARIANTS, "steps", (double)run->trial.steps);
    for (size_t i = 0; i < run->job->config_count; i++) {
        training_record(run, i, "peak_memory_mib", memory_mib(run, i));
    }
}

typedef struct inspector {
    void (*look)(training *run, void *context); /* NULL: the training is only set up */
    void *context;
} inspector;

static ablate_status run_job(engine *self, const engine_job *job, engine_result *results,
                             const inspector *instead, ablate_error *error) {
    self->charged_until = clock_seconds();
    strings_free(&self->metric_names);
    for (size_t i = 0; i < job->config_count; i++) {
        results[i] = (engine_result){.status = TRIAL_OK};
    }
    AUTO_FREE recipe *recipes = memory_new(job->config_count, sizeof *recipes);
    training run = {
        .job = job, .results = results, .metric_names = &self->metric_names, .pool = &self->pool};
    run.status = prepare(self, &run, recipes);
    training_wait(&run);
    charge(self, RUN_PHASE_WARM_UP);
    if (run.status == ABLATE_OK && !instead) {
        train(self, &run);
    } else if (run.status == ABLATE_OK && instead->look) {
        training_reset(&run);
        if (run.status == ABLATE_OK) {
            instead->look(&run, instead->context);
        }
        training_wait(&run);
    }
    training_free(&run);
    for (size_t i = 0; i < job->config_count; i++) {
        recipe_free(&recipes[i]);
    }
    if (run.status != ABLATE_OK) {
        pool_empty(&self->pool); /* so that a setting too large leaves room for the others */
        *error = run.error;
    }
    return run.status;
}

ablate_status engine_inspect(engine *self, const json_t *config,
                             void (*look)(training *run, void *context), void *context,
                             ablate_error *error) {
    const engine_job job = {.configs = &config, .config_count = 1};
    engine_result result;
    return run_job(self, &job, &result, &(inspector){look, context}, error);
}

ablate_status engine_preflight(engine *self, const json_t *config, ablate_error *error) {
    return engine_inspect(self, config, NULL, NULL, error);
}

ablate_status engine_train(engine *self, const engine_job *job, engine_result *results,
                           ablate_error *error) {
    return run_job(self, job, results, NULL, error);
}
