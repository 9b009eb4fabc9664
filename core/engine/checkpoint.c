/* Checkpoints, taken between two steps. A resumed trial is set up and reset like any other, and is
 * then overwritten with what was saved. Batches, rates and noise follow from the step. */
#include "engine/training.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "store/checkpoint_file.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { PIECE_BYTES = 16 << 20 };

typedef struct checkpointer {
    unnamed_state unnamed;
    double saved_at; /* by `training_seconds` */
    bool has_warned;
} checkpointer;

static const char *device_name(const training *self) {
    return self->trial.backend->info(self->trial.device)->name;
}

/* Something that a checkpoint holds: a tensor, named numbers, or a change of unnamed memory. */
typedef struct block {
    const char *name;
    void *start;
    size_t bytes;
    bool is_tensor;
    const unnamed_region *unnamed;
    const group *saver; /* whose optimizer saves and restores it, at any size */
} block;

typedef struct blocks {
    block *items;
    size_t count;
} blocks;

static void blocks_free(blocks *list) {
    free(list->items);
}

static blocks list_blocks(const training *self) {
    blocks list = {0};
    for (size_t i = 0; i < self->state_count; i++) {
        const named_tensor *state = &self->states[i];
        if (state->variant == ALL_VARIANTS) {
            *ARRAY_PUSH(list.items, list.count) =
                (block){state->name, state->tensor.data, ablate_tensor_bytes(state->tensor), true};
        }
    }
    for (size_t i = 0; i < self->kept_count; i++) {
        const span *kept = &self->kept[i];
        if (!kept->owner || kept->owner->variant == ALL_VARIANTS) {
            *ARRAY_PUSH(list.items, list.count) = (block){kept->name, kept->start, kept->bytes};
        }
    }
    for (size_t i = 0; i < self->group_count; i++) {
        const group *trained = &self->groups[i];
        if (optimizer_hooks(trained)->save && optimizer_hooks(trained)->restore &&
            trained->shown.param_count > 0) {
            *ARRAY_PUSH(list.items, list.count) = (block){trained->shown.name, .saver = trained};
        }
    }
    const unnamed_state *unnamed = &self->checkpointer->unnamed;
    for (size_t i = 0; i < unnamed->count; i++) {
        const unnamed_region *region = &unnamed->regions[i];
        *ARRAY_PUSH(list.items, list.count) =
            (block){region->memory.name, .bytes = region->memory.bytes, .unnamed = region};
    }
    return list;
}

/* Where each lies in the block of weights. */
static json_t *list_params(const training *self) {
    json_t *params = json_array();
    for (size_t i = 0; i < self->param_count; i++) {
        const ablate_param *param = self->params[i];
        json_t *shape = json_array();
        for (int32_t axis = 0; axis < param->value.rank; axis++) {
            (void)json_array_append_new(shape, json_integer(param->value.shape[axis]));
        }
        (void)json_array_append_new(params,
                                    json_pack("{s:o*, s:o, s:I}", "name", json_string(param->name),
                                              "shape", shape, "offset", (json_int_t)param->offset));
    }
    return params;
}

/* Saving */

static ablate_status ask_savers(blocks *list, ablate_error *error) {
    for (size_t i = 0; i < list->count; i++) {
        block *item = &list->items[i];
        if (item->saver) {
            TRY(optimizer_hooks(item->saver)
                    ->save(item->saver->optimizer.instance.state, (const void **)&item->start,
                           &item->bytes, error));
        }
    }
    return ABLATE_OK;
}

/* Gives each unnamed block its change, for the caller to free, and drops those that have none. */
static void find_changes(blocks *list, const training *self) {
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        block item = list->items[i];
        if (item.unnamed) {
            item.start = unnamed_state_change(&self->checkpointer->unnamed, item.unnamed);
        }
        if (item.start || item.saver) {
            list->items[count++] = item;
        }
    }
    list->count = count;
}

static json_t *describe(const training *self, const blocks *list, double train_s) {
    const engine_job *job = self->job;
    json_t *frozen = json_array();
    for (size_t i = 0; i < self->param_count; i++) {
        (void)json_array_append_new(frozen, json_boolean(self->params[i]->frozen));
    }
    json_t *listed = json_array();
    for (size_t i = 0; i < list->count; i++) {
        AUTO_FREE char *name = terminal_safe(list->items[i].name);
        (void)json_array_append_new(listed, json_pack("{s:s, s:I}", "name", name, "bytes",
                                                      (json_int_t)list->items[i].bytes));
    }
    return json_pack("{s:s, s:I, s:I, s:f, s:s*, s:O, s:O*, s:o, s:o, s:o, s:o}", "identity",
                     job->checkpoint->identity, "seed", (json_int_t)job->seed, "step",
                     (json_int_t)self->trial.step, "train_s", train_s, "device", device_name(self),
                     "config", job->configs[0], "sources", job->checkpoint->sources, "parameters",
                     list_params(self), "frozen", frozen, "curves", curves_export(self), "blocks",
                     listed);
}

static void write_tensor(checkpoint_writer *file, const ablate_trial *trial, const block *tensor) {
    AUTO_FREE char *piece =
        memory_new(1, tensor->bytes < PIECE_BYTES ? tensor->bytes : PIECE_BYTES);
    for (size_t done = 0; done < tensor->bytes && !file->file.failure; done += PIECE_BYTES) {
        const size_t count =
            tensor->bytes - done < PIECE_BYTES ? tensor->bytes - done : PIECE_BYTES;
        trial->backend->download(trial->device, piece, (char *)tensor->start + done, count);
        checkpoint_append(file, piece, count);
    }
}

static ablate_status write_file(training *self, double train_s, ablate_error *error) {
    TRY(unnamed_state_check(&self->checkpointer->unnamed, error));
    AUTO(blocks) list = list_blocks(self);
    TRY(ask_savers(&list, error));
    find_changes(&list, self);
    json_auto_t *header = describe(self, &list, train_s);
    checkpoint_writer file = checkpoint_begin(self->job->checkpoint->path, header);
    for (size_t i = 0; i < list.count; i++) {
        const block *item = &list.items[i];
        if (item->is_tensor) {
            write_tensor(&file, &self->trial, item);
        } else {
            checkpoint_append(&file, item->start, item->bytes);
        }
        if (item->unnamed) {
            free(item->start);
        }
    }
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

/* The first key whose values differ; with `shared`, among those that both have. A file counts by
 * its content, so its path is passed over. */
static const char *first_difference(const json_t *one, const json_t *other, bool shared) {
    FOR_EACH_MEMBER (key, value, one) {
        const json_t *rival = json_object_get(other, key);
        const bool is_path = json_is_string(value) && json_string_value(value)[0] == '/';
        if (!is_path && (rival ? !json_equal(value, rival) : !shared)) {
            return key;
        }
    }
    return NULL;
}

static ablate_status refuse_identity(const training *self, const json_t *header,
                                     ablate_error *error) {
    const json_t *before = json_object_get(header, "config");
    const json_t *now = self->job->configs[0];
    const char *key = first_difference(now, before, true);
    key = key ? key : first_difference(now, before, false);
    key = key ? key : first_difference(before, now, false);
    if (key) {
        const json_t *value = json_object_get(before, key);
        AUTO_FREE char *shown = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "it is of another configuration, in which %.190s is %.190s", key,
                           shown ? shown : "not set");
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
    const checkpointing *wanted = self->job->checkpoint;
    const char *identity = member_or_empty(header, "identity");
    if (!string_equal(identity, wanted->identity) &&
        !(wanted->accepted_identity && string_equal(identity, wanted->accepted_identity))) {
        return refuse_identity(self, header, error);
    }
    const uint64_t seed = (uint64_t)member_int(header, "seed");
    if (seed != self->job->seed) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it is of seed %" PRIu64 ", not %" PRIu64, seed,
                           self->job->seed);
    }
    json_auto_t *params = list_params(self);
    const int64_t step = member_int(header, "step");
    const bool fits =
        (file->version == 1 || json_equal(params, json_object_get(header, "parameters"))) &&
        json_array_size(json_object_get(header, "frozen")) == self->param_count && step > 0 &&
        step < self->trial.steps;
    return fits ? ABLATE_OK
                : ablate_fail(error, ABLATE_BAD_INPUT,
                              "it holds other tensors or steps than this trial has");
}

static ablate_status refuse_block(const char *name, const char *fault, ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "it holds other tensors than this trial has: '%.190s' %s", name, fault);
}

static ablate_status restore_block(training *self, checkpoint_reader *file, const block *item,
                                   ablate_error *error) {
    AUTO_FREE char *name = terminal_safe(item->name);
    const checkpoint_block *saved = checkpoint_take(file, name);
    if (!saved) {
        /* In format 1 a model's own tensors were constants, which its `init` has made again. */
        const bool may_lack =
            item->unnamed || (file->version == 1 && string_after(item->name, "model "));
        return may_lack ? ABLATE_OK : refuse_block(item->name, "is missing", error);
    }
    if (item->saver) {
        return optimizer_hooks(item->saver)
            ->restore(item->saver->optimizer.instance.state, saved->start, saved->bytes, error);
    }
    if (saved->bytes != item->bytes) {
        return refuse_block(item->name, "has another size", error);
    }
    if (item->is_tensor) {
        self->trial.backend->upload(self->trial.device, item->start, saved->start, item->bytes);
    } else if (item->unnamed) {
        unnamed_state_apply(item->unnamed, (const unsigned char *)saved->start);
    } else {
        memcpy(item->start, saved->start, item->bytes);
    }
    return ABLATE_OK;
}

static ablate_status restore_blocks(training *self, checkpoint_reader *file, ablate_error *error) {
    AUTO(blocks) list = list_blocks(self);
    for (size_t i = 0; i < list.count; i++) {
        TRY(restore_block(self, file, &list.items[i], error));
    }
    for (size_t i = 0; i < file->block_count; i++) {
        if (!file->blocks[i].is_taken && !file->blocks[i].is_optional) {
            return refuse_block(file->blocks[i].name, "is left over", error);
        }
    }
    return ABLATE_OK;
}

static void restore_progress(training *self, const checkpoint_reader *file) {
    ablate_trial *trial = &self->trial;
    for (size_t i = 0; i < self->param_count; i++) {
        self->params[i]->frozen =
            json_is_true(json_array_get(json_object_get(file->header, "frozen"), i));
    }
    trial->step = member_int(file->header, "step");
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
        check_fit(self, &file, &cause) != ABLATE_OK ||
        restore_blocks(self, &file, &cause) != ABLATE_OK) {
        self->job->checkpoint->refused = true;
        self->status = ablate_fail(&self->error, ABLATE_BAD_INPUT,
                                   "%s: cannot resume from this checkpoint: %s\nit is left as it "
                                   "is; move it away to start the trial afresh",
                                   path, cause.message);
    } else {
        restore_progress(self, &file);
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
    self->checkpointer->unnamed = unnamed_state_watch(self);
    if (access(self->job->checkpoint->path, F_OK) == 0) {
        resume(self);
    }
}

void checkpoints_end(training *self) {
    if (self->checkpointer) {
        unnamed_state_free(&self->checkpointer->unnamed);
    }
    free(self->checkpointer);
    self->checkpointer = NULL;
}
