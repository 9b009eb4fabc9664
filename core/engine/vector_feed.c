/* Batches of vectors. Their steps can be so short that launches bound them, so a step takes two:
 * one gathers both streams of inputs, and one the targets, always into the same buffers. The row
 * numbers of several steps go up at once. Labels stay on the host until a step needs them. */
#include "engine/training.h"

#include "base/memory.h"
#include "engine/feed.h"

enum { MOST_STEPS_AHEAD = 16, MOST_NUMBERS_AHEAD = MOST_UPLOAD_BYTES / sizeof(int32_t) };

typedef struct vector_batches {
    shuffle labelled, unlabelled;
    int32_t streams;
    /* i32 [steps ahead][streams + 1][batch_size]: the rows of each stream, then the labels. */
    ablate_tensor numbers;
    int32_t *host_numbers;
    int64_t first_step, end_step; /* what `numbers` holds */
    ablate_tensor inputs;         /* [streams * batch_size][features] */
    ablate_tensor identity;       /* [classes][classes], whose rows are the targets */
    ablate_tensor targets;
} vector_batches;

/* Where test inputs are open, so are those of validation, which stands in for the test. */
static int64_t open_count(const training *run) {
    const data_cut *cut = &run->data;
    return cut->train.count +
           (run->trial.data->test_inputs_are_open ? cut->validation.count + cut->test.count : 0);
}

static void setup(void *state, training *run) {
    vector_batches *self = state;
    ablate_trial *trial = &run->trial;
    const ablate_host *host = trial->host;
    const int64_t size = trial->batch_size;
    const int32_t classes = trial->data->classes;
    self->labelled = (shuffle){.purpose = "order", .count = (int32_t)trial->train_count};
    self->unlabelled = (shuffle){.purpose = "unlabelled", .count = (int32_t)open_count(run)};
    self->streams = model_hooks(run)->needs_unlabelled ? 2 : 1;

    const int64_t fitting = MOST_NUMBERS_AHEAD / ((self->streams + 1) * size);
    const int64_t ahead = fitting < MOST_STEPS_AHEAD ? fitting : MOST_STEPS_AHEAD;
    ablate_tensor numbers = ABLATE_SHAPE(ahead > 0 ? ahead : 1, (self->streams + 1) * size);
    numbers.dtype = ABLATE_I32;
    self->numbers = host->scratch(trial, "row numbers", numbers);
    self->host_numbers = memory_new(1, ablate_tensor_bytes(numbers));
    self->inputs =
        host->scratch(trial, "inputs", ABLATE_SHAPE(self->streams * size, trial->data->features));
    self->targets = host->scratch(trial, "targets", ABLATE_SHAPE(size, classes));
    self->identity = host->scratch(trial, "identity", ABLATE_SHAPE(classes, classes));
    if (self->identity.data) {
        ABLATE_COMBINE(trial, self->identity, {0});
        trial->ops->fill_strided(trial->device, self->identity, 0, classes + 1, classes, 1);
    }
    classify_setup(run);
}

static void destroy(void *state) {
    vector_batches *self = state;
    shuffle_free(&self->labelled);
    shuffle_free(&self->unlabelled);
    free(self->host_numbers);
}

static void draw_step(vector_batches *self, const training *run, int32_t *numbers, int64_t step) {
    const int32_t size = run->trial.batch_size;
    int32_t *labels = numbers + ((size_t)self->streams * (size_t)size);
    shuffle_batch(&self->labelled, numbers, &run->trial, step);
    for (int32_t i = 0; i < size; i++) {
        labels[i] = run->data.train.labels[numbers[i]];
    }
    if (self->streams == 1) {
        return;
    }
    /* The rows beyond `train_limit` lie between those in use and the test rows. */
    const int32_t used = (int32_t)(run->data.train.count + run->data.validation.count);
    const int32_t unused = (int32_t)run->dataset->host.train.count - used;
    int32_t *rows = numbers + size;
    shuffle_batch(&self->unlabelled, rows, &run->trial, step);
    for (int32_t i = 0; i < size; i++) {
        rows[i] += rows[i] >= used ? unused : 0;
    }
}

static void draw_ahead(vector_batches *self, const training *run) {
    const ablate_trial *trial = &run->trial;
    const int64_t left = trial->steps - trial->step;
    const int64_t steps = left < self->numbers.shape[0] ? left : self->numbers.shape[0];
    for (int64_t i = 0; i < steps; i++) {
        draw_step(self, run, self->host_numbers + (i * self->numbers.shape[1]), trial->step + i);
    }
    ablate_upload(trial, ablate_tensor_slice(self->numbers, 0, steps), self->host_numbers);
    self->first_step = trial->step;
    self->end_step = trial->step + steps;
}

static ablate_batch next(void *state, training *run) {
    vector_batches *self = state;
    const ablate_trial *trial = &run->trial;
    if (trial->step >= self->end_step) {
        draw_ahead(self, run);
    }
    const int64_t size = trial->batch_size;
    const ablate_tensor numbers = ablate_tensor_at(self->numbers, trial->step - self->first_step);
    trial->ops->take_rows(trial->device, self->inputs, run->dataset->vectors,
                          ablate_tensor_slice(numbers, 0, self->streams * size));
    trial->ops->take_rows(trial->device, self->targets, self->identity,
                          ablate_tensor_slice(numbers, self->streams * size, size));
    ablate_batch batch = {.count = trial->batch_size,
                          .inputs = ablate_tensor_slice(self->inputs, 0, size),
                          .targets = self->targets};
    if (self->streams == 2) {
        batch.unlabelled = ablate_tensor_slice(self->inputs, size, size);
    }
    return batch;
}

static ablate_batch take(void *state, training *run, const data_rows *rows,
                         const ablate_view *views, int32_t count) {
    vector_batches *self = state;
    const ablate_trial *trial = &run->trial;
    const ablate_batch batch = {.count = count,
                                .inputs = ablate_tensor_slice(self->inputs, 0, count)};
    self->end_step = 0; /* the steps' numbers give way */
    for (int32_t i = 0; i < count; i++) {
        if (views[i].index < 0 || views[i].index >= rows->count) {
            training_fail(run, ABLATE_FAILED, "a trick has asked for a vector that does not exist");
            return batch;
        }
        self->host_numbers[i] = views[i].index;
    }
    const ablate_tensor numbers = ablate_tensor_slice(ablate_tensor_flat(self->numbers), 0, count);
    ablate_upload(trial, numbers, self->host_numbers);
    trial->ops->take_rows(trial->device, batch.inputs, rows->vectors, numbers);
    return batch;
}

const feed vector_feed = {
    .state_size = sizeof(vector_batches),
    .setup = setup,
    .destroy = destroy,
    .next = next,
    .take = take,
    .evaluate = classify,
};
