/* Builds a training from its recipes: sizes, plugins, memory. */
#include "engine/training.h"

#include "base/memory.h"
#include "base/status.h"

#include <inttypes.h>
#include <string.h>

static const feed *const feeds[ABLATE_DATA_TOKENS + 1] = {
    [ABLATE_DATA_IMAGES] = &image_feed,
    [ABLATE_DATA_VECTORS] = &vector_feed,
    [ABLATE_DATA_TOKENS] = &token_feed,
};

static ablate_status measure(training *self, const device_data *data, const recipe *plan,
                             ablate_error *error) {
    ablate_trial *trial = &self->trial;
    const data_cut *cut = &self->data;
    TRY(self->feed->cut ? self->feed->cut(&self->data, data, plan, error)
                        : device_data_cut(&self->data, data, plan->train_limit, plan->test_limit,
                                          plan->validation, error));
    /* Passes over tokens follow one another without a gap, even within a batch. */
    const bool too_few = plan->batch_size > cut->train.count;
    if (too_few && data->host.shape.kind != ABLATE_DATA_TOKENS) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "train.batch_size is %" PRId64 ", but there are only %" PRId64
                           " training examples",
                           plan->batch_size, cut->train.count);
    }
    trial->data = &data->host.shape;
    trial->train_images = data->host.shape.kind == ABLATE_DATA_IMAGES ? &cut->train.images : NULL;
    trial->train_count = cut->train.count;
    trial->test_count =
        cut->test.count > cut->validation.count ? cut->test.count : cut->validation.count;
    trial->batch_size = (int32_t)plan->batch_size;
    trial->replicas = (int32_t)plan->workers;
    const int64_t filling = plan->fills_last_batch || too_few ? plan->batch_size - 1 : 0;
    trial->steps_per_epoch = (cut->train.count + filling) / plan->batch_size;
    trial->steps = ablate_duration_steps(plan->length, trial->steps_per_epoch, 0);
    if (plan->whole_epochs && trial->steps <= MAX_STEPS) {
        const int64_t epochs = (trial->steps + trial->steps_per_epoch - 1) / trial->steps_per_epoch;
        trial->steps = epochs * trial->steps_per_epoch;
    }
    if (trial->steps < 1 || trial->steps > MAX_STEPS) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "the training would have %" PRId64 " steps; it needs 1 to %d",
                           trial->steps, MAX_STEPS);
    }
    return ABLATE_OK;
}

static instance instantiate(training *self, const recipe_part *source, const json_t *config) {
    instance made = {.variant = ALL_VARIANTS};
    if (self->status == ABLATE_OK) {
        self->status = plugin_instantiate(&made.instance, source->plugin, config, source->prefix,
                                          &self->error);
    }
    return made;
}

static void instantiate_groups(training *self, const recipe *plan, const json_t *config) {
    const ablate_trial *trial = &self->trial;
    self->groups = memory_new(plan->group_count, sizeof *self->groups);
    self->group_count = plan->group_count;
    for (size_t i = 0; i < plan->group_count; i++) {
        const recipe_group *source = &plan->groups[i];
        group *made = &self->groups[i];
        made->shown = (ablate_group){.name = source->name, .peak_lr = source->lr};
        made->optimizer = instantiate(self, &source->optimizer, config);
        made->optimizer.group = source->name;
        made->schedule = instantiate(self, &source->schedule, config);
        made->rate =
            rate_of(source, &made->schedule.instance, trial->steps_per_epoch, trial->steps);
        made->freeze_step =
            ablate_duration_steps(source->freeze_after, trial->steps_per_epoch, trial->steps);
    }
}

static int by_hook_order(const void *a, const void *b) {
    const instance *first = a;
    const instance *second = b;
    if (trick_hooks(first)->priority != trick_hooks(second)->priority) {
        return trick_hooks(first)->priority < trick_hooks(second)->priority ? -1 : 1;
    }
    const int order =
        strcmp(first->instance.plugin->entry.name, second->instance.plugin->entry.name);
    return order ? order : (first->variant > second->variant) - (first->variant < second->variant);
}

/* The tricks that train come from the first recipe; each variant adds those that only predict. */
static void instantiate_tricks(training *self, const recipe *recipes) {
    for (size_t variant = 0; variant < self->job->config_count; variant++) {
        for (size_t i = 0; i < recipes[variant].trick_count; i++) {
            const recipe_part *source = &recipes[variant].tricks[i];
            const bool own = source->plugin->hooks.trick.prediction_only;
            if (own || variant == 0) {
                instance made = instantiate(self, source, self->job->configs[variant]);
                made.variant = own ? variant : ALL_VARIANTS;
                *ARRAY_PUSH(self->tricks, self->trick_count) = made;
            }
        }
    }
    if (self->status == ABLATE_OK && self->tricks) {
        qsort(self->tricks, self->trick_count, sizeof *self->tricks, by_hook_order);
    }
}

typedef ablate_status (*setup_hook)(void *state, ablate_trial *trial, ablate_error *error);

static void set_up(training *self, const instance *callee, setup_hook hook) {
    if (hook && self->status == ABLATE_OK) {
        ablate_error error = {"its setup failed"};
        self->active = callee;
        self->variant = callee->variant;
        training_fail(self, hook(callee->instance.state, &self->trial, &error), error.message);
        self->active = NULL;
        self->variant = ALL_VARIANTS;
    }
}

static void set_up_optimizer(training *self, const group *trained) {
    if (optimizer_hooks(trained)->setup && trained->shown.param_count > 0 &&
        self->status == ABLATE_OK) {
        ablate_error error = {"its setup failed"};
        self->active = &trained->optimizer;
        const ablate_status status = optimizer_hooks(trained)->setup(
            trained->optimizer.instance.state, &self->trial, &trained->shown, &error);
        training_fail(self, status, error.message);
        self->active = NULL;
    }
}

static bool acts_on_training(const ablate_trick *hooks) {
    return hooks->after_init || hooks->on_views || hooks->on_inputs || hooks->on_targets ||
           hooks->before_update || hooks->after_update || hooks->after_training || hooks->on_site;
}

static void set_up_trick(training *self, const instance *trick) {
    const ablate_trick *hooks = trick_hooks(trick);
    /* It would act on the training that other settings share. */
    if (hooks->prediction_only && acts_on_training(hooks)) {
        self->active = trick;
        training_fail(self, ABLATE_BAD_INPUT, "it is prediction_only, but has hooks for training");
        self->active = NULL;
    }
    set_up(self, trick, hooks->setup);
}

static void set_up_all(training *self) {
    ablate_trial *trial = &self->trial;
    self->phase = PHASE_MODEL_SETUP;
    trial->losses = trial->host->scratch(trial, "losses", ABLATE_SHAPE(trial->batch_size));
    set_up(self, &self->model, model_hooks(self)->setup);
    self->phase = PHASE_SETUP;
    params_place(self);
    replicas_setup(self);
    for (size_t i = 0; i < self->group_count; i++) {
        set_up_optimizer(self, &self->groups[i]);
    }
    for (size_t i = 0; i < self->trick_count; i++) {
        set_up_trick(self, &self->tricks[i]);
    }
    self->feed_state = memory_new(1, self->feed->state_size);
    self->feed->setup(self->feed_state, self);
    self->losses.sums = trial->host->state(trial, "loss_sums", ABLATE_SHAPE(trial->steps));
    self->phase = PHASE_RUN;
}

void training_setup(training *self, const device_data *data, const recipe *recipes) {
    const device *target = self->pool->device;
    if (target->sharing) {
        target->sharing->begin_trial(target->handle);
    }
    self->variant = ALL_VARIANTS;
    self->dataset = data;
    self->feed = feeds[data->host.shape.kind];
    /* The first revision of the ops serves the host; plugins ask for later ones themselves. */
    self->trial = (ablate_trial){
        .host = training_host(),
        .backend = target->backend,
        .device = target->handle,
        .ops = target->backend->family(target->handle, ABLATE_TENSOR_OPS, 1),
    };
    self->status = self->trial.ops ? measure(self, data, recipes, &self->error)
                                   : ablate_fail(&self->error, ABLATE_BAD_INPUT,
                                                 "the back end has no tensor ops");
    if (self->status != ABLATE_OK) {
        return;
    }
    self->model = instantiate(self, &recipes->model, self->job->configs[0]);
    instantiate_groups(self, recipes, self->job->configs[0]);
    instantiate_tricks(self, recipes);
    if (self->status == ABLATE_OK) {
        set_up_all(self);
    }
}

static void free_named(named_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(tensors[i].name);
    }
    free(tensors);
}

void training_free(training *self) {
    described_free(self);
    for (size_t i = 0; i < self->trick_count; i++) {
        plugin_instance_destroy(&self->tricks[i].instance);
    }
    for (size_t i = 0; i < self->group_count; i++) {
        plugin_instance_destroy(&self->groups[i].optimizer.instance);
        plugin_instance_destroy(&self->groups[i].schedule.instance);
    }
    plugin_instance_destroy(&self->model.instance);
    if (self->feed_state && self->feed->destroy) {
        self->feed->destroy(self->feed_state);
    }
    free(self->feed_state);
    for (size_t i = 0; i < self->host_state_count; i++) {
        free(self->host_states[i].start);
    }
    free(self->host_states);
    free(self->transients);
    for (size_t i = 0; i < self->kept_count; i++) {
        free(self->kept[i].name);
    }
    free(self->kept);
    params_free(self);
    free(self->tricks);
    free(self->groups);
    free_named(self->states, self->state_count);
    free_named(self->plots, self->plot_count);
    free_named(self->step_sums, self->step_sum_count);
}
