/* Checkpoints, taken between two steps. A resumed trial is set up and reset like any other, and is
 * then overwritten with what was saved. Batches, rates and noise follow from the step. */
#include "engine/training.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "engine/host_memory.h"
#include "store/checkpoint_file.h"

#include <inttypes.h>
#include <unistd.h>

enum { PIECE_BYTES = 16 << 20 };

typedef struct checkpointer {
    host_memory host;
    double saved_at; /* by `training_seconds` */
    bool has_warned;
} checkpointer;

static const char *device_name(const training *self) {
    return self->trial.backend->info(self->trial.device)->name;
}

/* Takes `name`. */
static void list_block(json_t *blocks, char *name, size_t bytes) {
    char *safe = terminal_safe(name);
    (void)json_array_append_new(blocks,
                                json_pack("{s:s, s:I}", "name", safe, "bytes", (json_int_t)bytes));
    free(safe);
    free(name);
}

/* The device's, then the host's. */
static json_t *list_blocks(const training *self) {
    json_t *blocks = json_array();
    for (size_t i = 0; i < self->state_count; i++) {
        const device_state *state = &self->states[i];
        if (state->variant == ALL_VARIANTS) {
            list_block(blocks, string_copy(state->name), ablate_tensor_bytes(state->tensor));
        }
    }
    for (size_t i = 0; i < self->checkpointer->host.count; i++) {
        const span *memory = &self->checkpointer->host.regions[i].memory;
        list_block(blocks, memory->owner ? instance_name(memory->owner) : string_copy("host"),
                   memory->bytes);
    }
    return blocks;
}

/* Saving */

static json_t *describe(const training *self, double train_s) {
    const engine_job *job = self->job;
    json_t *frozen = json_array();
    for (size_t i = 0; i < self->param_count; i++) {
        (void)json_array_append_new(frozen, json_boolean(self->params[i]->frozen));
    }
    return json_pack("{s:s, s:I, s:I, s:f, s:s*, s:O, s:O*, s:o, s:o, s:o}", "identity",
                     job->checkpoint->identity, "seed", (json_int_t)job->seed, "step",
                     (json_int_t)self->trial.step, "train_s", train_s, "device", device_name(self),
                     "config", job->configs[0], "sources", job->checkpoint->sources, "frozen",
                     frozen, "curves", curves_export(self), "blocks", list_blocks(self));
}

static void write_blocks(checkpoint_writer *file, const training *self) {
    const ablate_trial *trial = &self->trial;
    char *piece = memory_new(1, PIECE_BYTES);
    for (size_t i = 0; i < self->state_count; i++) {
        const device_state *state = &self->states[i];
        const size_t bytes =
            state->variant == ALL_VARIANTS ? ablate_tensor_bytes(state->tensor) : 0;
        for (size_t done = 0; done < bytes && !file->file.failure; done += PIECE_BYTES) {
            const size_t count = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;
            trial->backend->download(trial->device, piece, (char *)state->tensor.data + done,
                                     count);
            checkpoint_append(file, piece, count);
        }
    }
    free(piece);
    const host_memory *host = &self->checkpointer->host;
    for (size_t i = 0; i < host->count; i++) {
        unsigned char *change = host_memory_change(host, &host->regions[i]);
        checkpoint_append(file, change, host->regions[i].memory.bytes);
        free(change);
    }
}

static ablate_status write_file(training *self, double train_s, ablate_error *error) {
    if (host_memory_check(&self->checkpointer->host, error) != ABLATE_OK) {
        return ABLATE_BAD_INPUT;
    }
    json_t *header = describe(self, train_s);
    checkpoint_writer file = checkpoint_begin(self->job->checkpoint->path, header);
    json_decref(header);
    write_blocks(&file, self);
    training_wait(self);
    if (self->status != ABLATE_OK) {
        checkpoint_abandon(&file);
        return ablate_fail(error, ABLATE_FAILED, "the device has failed");
    }
    return checkpoint_commit(&file, error);
}

/* A checkpoint that cannot be saved is no reason to give the training up. */
static void save(training *self, bool stopping) {
    const char *path = self->job->checkpoint->path;
    const double start = clock_seconds();
    self->checkpointer->saved_at = training_seconds(self);
    ablate_error error;
    if (write_file(self, self->checkpointer->saved_at, &error) == ABLATE_OK) {
        if (stopping) {
            terminal_say("Saved step %" PRId64 " of %" PRId64 " in %s.", self->trial.step,
                         self->trial.steps, path);
        }
    } else if (stopping || !self->checkpointer->has_warned) {
        terminal_say("ablate: warning: cannot save the checkpoint %s: %s", path, error.message);
        self->checkpointer->has_warned = true;
    }
    self->paused_s += clock_seconds() - start;
}

void checkpoints_observe(training *self) {
    checkpointing *wanted = self->job->checkpoint;
    const ablate_trial *trial = &self->trial;
    if (!self->checkpointer || trial->step == trial->steps || self->status != ABLATE_OK) {
        return;
    }
    const bool stopping = wanted->must_stop && wanted->must_stop();
    if (!stopping && training_seconds(self) - self->checkpointer->saved_at < wanted->every_s) {
        return;
    }
    losses_check(self);
    if (self->losses.diverged || self->status != ABLATE_OK) {
        return;
    }
    const double whole_s = training_seconds(self) * (double)trial->steps / (double)trial->step;
    if (!stopping || whole_s >= wanted->least_s) {
        save(self, stopping);
    }
    if (stopping) {
        wanted->stopped = true;
        training_fail(self, ABLATE_FAILED, "interrupted");
    }
}

/* Resuming */

/* The first key whose values differ; with `shared`, among those that both have. */
static const char *first_difference(const json_t *one, const json_t *other, bool shared) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach((json_t *)one, key, value) {
        const json_t *rival = json_object_get(other, key);
        if (rival ? !json_equal(value, rival) : !shared) {
            return key;
        }
    }
    return NULL;
}

static ablate_status refuse_identity(const training *self, const json_t *header,
                                     ablate_error *error) {
    const json_t *before = json_object_get(header, "config");
    const json_t *now = self->job->configs[0];
    const char *key = first_difference(now, before, false);
    key = key ? key : first_difference(before, now, false);
    if (key) {
        const json_t *value = json_object_get(before, key);
        char *shown = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        (void)ablate_fail(error, ABLATE_BAD_INPUT,
                          "it is of another configuration, in which %.190s is %.190s", key,
                          shown ? shown : "not set");
        free(shown);
        return ABLATE_BAD_INPUT;
    }
    const char *source =
        first_difference(self->job->checkpoint->sources, json_object_get(header, "sources"), true);
    return source ? ablate_fail(error, ABLATE_BAD_INPUT,
                                "it is of another build or other data: %.190s has changed", source)
                  : ablate_fail(error, ABLATE_BAD_INPUT,
                                "it is of another build, back end or kernel path, or other data");
}

static ablate_status check_fit(const training *self, const checkpoint_reader *file,
                               ablate_error *error) {
    const json_t *header = file->header;
    if (!string_equal(member_or_empty(header, "identity"), self->job->checkpoint->identity)) {
        return refuse_identity(self, header, error);
    }
    const uint64_t seed = (uint64_t)json_integer_value(json_object_get(header, "seed"));
    if (seed != self->job->seed) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it is of seed %" PRIu64 ", not %" PRIu64, seed,
                           self->job->seed);
    }
    json_t *blocks = list_blocks(self);
    size_t bytes = 0;
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        bytes += (size_t)json_integer_value(json_object_get(json_array_get(blocks, i), "bytes"));
    }
    const int64_t step = json_integer_value(json_object_get(header, "step"));
    const bool fits = json_equal(blocks, json_object_get(header, "blocks")) &&
                      bytes == file->block_bytes && step > 0 && step < self->trial.steps;
    json_decref(blocks);
    return fits ? ABLATE_OK
                : ablate_fail(error, ABLATE_BAD_INPUT,
                              "it holds other tensors or steps than this trial has");
}

static void restore(training *self, const checkpoint_reader *file) {
    ablate_trial *trial = &self->trial;
    const char *next = file->blocks;
    for (size_t i = 0; i < self->state_count; i++) {
        if (self->states[i].variant == ALL_VARIANTS) {
            ablate_upload(trial, self->states[i].tensor, next);
            next += ablate_tensor_bytes(self->states[i].tensor);
        }
    }
    for (size_t i = 0; i < self->checkpointer->host.count; i++) {
        const host_region *region = &self->checkpointer->host.regions[i];
        host_memory_apply(region, (const unsigned char *)next);
        next += region->memory.bytes;
    }
    for (size_t i = 0; i < self->param_count; i++) {
        self->params[i]->frozen =
            json_is_true(json_array_get(json_object_get(file->header, "frozen"), i));
    }
    trial->step = json_integer_value(json_object_get(file->header, "step"));
    trial->epoch = trial->step / trial->steps_per_epoch;
    curves_import(self, json_object_get(file->header, "curves"));
    training_wait(self);

    const double train_s = json_number_value(json_object_get(file->header, "train_s"));
    self->job->checkpoint->resumed_s = self->checkpointer->saved_at = train_s;
    self->started_at = clock_seconds() - train_s;
}

static void resume(training *self) {
    const char *path = self->job->checkpoint->path;
    checkpoint_reader file;
    ablate_error cause;
    if (checkpoint_open(&file, path, &cause) != ABLATE_OK ||
        check_fit(self, &file, &cause) != ABLATE_OK) {
        self->job->checkpoint->refused = true;
        self->status = ablate_fail(&self->error, ABLATE_BAD_INPUT,
                                   "%s: cannot resume from this checkpoint: %s\nit is left as it "
                                   "is; move it away to start the trial afresh",
                                   path, cause.message);
    } else {
        restore(self, &file);
        terminal_say("Resumed at step %" PRId64 " of %" PRId64 " from %s.", self->trial.step,
                     self->trial.steps, path);
        if (!string_equal(member_or_empty(file.header, "device"), device_name(self))) {
            terminal_say("ablate: warning: the trial began on %s, so its time and its last bits "
                         "are of two kinds of device",
                         member_or_empty(file.header, "device"));
        }
    }
    checkpoint_close(&file);
}

void checkpoints_begin(training *self) {
    if (!self->job->checkpoint || self->status != ABLATE_OK) {
        return;
    }
    self->checkpointer = memory_new(1, sizeof *self->checkpointer);
    self->checkpointer->host = host_memory_watch(self);
    if (access(self->job->checkpoint->path, F_OK) == 0) {
        resume(self);
    }
}

void checkpoints_end(training *self) {
    if (self->checkpointer) {
        host_memory_free(&self->checkpointer->host);
    }
    free(self->checkpointer);
    self->checkpointer = NULL;
}
