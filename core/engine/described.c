/* A model that describes its layers: the engine supplies the hooks that it would otherwise write.
 */
#include "engine/training.h"

#include "base/memory.h"
#include "base/status.h"
#include "engine/inspect.h"

typedef struct described {
    network built;
    network_program program;
} described;

static described *described_of(ablate_trial *trial) {
    return ((training *)trial)->described;
}

static const ablate_model *own_hooks(const ablate_trial *trial) {
    return &((const training *)trial)->model.instance.plugin->hooks.model;
}

/* The error has its culprit's name already, which may be a trick's. */
static void build(training *run) {
    AUTO_FREE network_author *authors = memory_new(run->trick_count + 1, sizeof *authors);
    authors[0] = network_author_of(&run->model.instance);
    for (size_t i = 0; i < run->trick_count; i++) {
        authors[i + 1] = network_author_of(&run->tricks[i].instance);
    }
    run->status = network_build(&run->described->built, authors, run->trick_count + 1,
                                run->trial.data, &run->error);
    for (size_t i = 0; i < run->trick_count && run->status == ABLATE_OK; i++) {
        run->status =
            network_check_sizes(&run->described->built, &run->tricks[i].instance, &run->error);
    }
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    training *run = (training *)trial;
    described *self = run->described = memory_new(1, sizeof *self);
    build(run);
    for (int32_t i = 0; i < self->built.param_count && run->status == ABLATE_OK; i++) {
        network_param *param = self->built.params[i];
        param->bound =
            trial->host->param(trial, param->name, param->role, param->group, param->shape);
    }
    if (run->status != ABLATE_OK) {
        return run->status;
    }
    network_bind(&self->built, trial);
    TRY(program_compile(&self->program, &self->built, trial, false, error));
    ablate_tensor memory = ABLATE_SHAPE((int64_t)self->program.memory_bytes + 1);
    memory.dtype = ABLATE_U8;
    const char *name = trial->data->kind == ABLATE_DATA_TOKENS
                           ? "activations (model.microbatch makes them fewer)"
                           : "activations";
    self->program.memory = trial->host->scratch(trial, name, memory).data;
    return own_hooks(trial)->setup ? own_hooks(trial)->setup(state, trial, error) : ABLATE_OK;
}

static void init(void *state, ablate_trial *trial) {
    const described *self = described_of(trial);
    network_draw(&self->built, trial);
    const int32_t general = program_count_general(&self->program);
    if (general > 0) {
        trial->host->metric(trial, "general_ops", general);
    }
    if (own_hooks(trial)->init) {
        own_hooks(trial)->init(state, trial);
    }
}

static void refresh(void *state, ablate_trial *trial) {
    (void)state;
    described_of(trial)->program.weights_changed = true;
}

static void backpropagate(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch) {
    (void)state;
    ablate_error error;
    if (program_train(&described_of(trial)->program, losses, batch, &error) != ABLATE_OK) {
        trial->host->fail(trial, error.message);
    }
}

static void evaluate(void *state, ablate_trial *trial, ablate_tensor out,
                     const ablate_batch *batch) {
    (void)state;
    ablate_error error;
    if (program_evaluate(&described_of(trial)->program, out, batch, &error) != ABLATE_OK) {
        trial->host->fail(trial, error.message);
    }
}

const ablate_model described_hooks = {
    .setup = setup,
    .init = init,
    .refresh = refresh,
    .backpropagate = backpropagate,
    .predict = evaluate,
    .score = evaluate,
};

network_program *inspect_program(training *run) {
    return run->described ? &run->described->program : NULL;
}

void described_free(training *self) {
    if (self->described) {
        program_free(&self->described->program);
        network_free(&self->described->built);
        free(self->described);
    }
}
