#include "net/program.h"

#include "base/memory.h"
#include "base/status.h"

static int32_t smaller(int64_t a, int64_t b) {
    return (int32_t)(a < b ? a : b);
}

static ablate_status check_norms(const ablate_graph *graph, ablate_error *error) {
    for (int32_t i = 0; i < graph->count; i++) {
        const ablate_shape shape = graph->states[i].shape;
        if (graph->nodes[i]->op == ABLATE_OP_BATCH_NORM &&
            (int64_t)graph->examples * shape.height * shape.width == 1) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "layer %s: the batch norm would see a single value; raise "
                               "train.batch_size",
                               graph->nodes[i]->name);
        }
    }
    return ABLATE_OK;
}

ablate_status program_compile(network_program *self, const network *source,
                              const ablate_trial *trial, bool unfused, ablate_error *error) {
    const size_t count = (size_t)source->layer_count;
    const ablate_node **nodes = (const ablate_node **)memory_new(count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        nodes[i] = &source->layers[i]->node;
    }
    ablate_node_state *largest = memory_new(count, sizeof *largest);
    (void)network_plan(largest, source, (network_mode){.training = true, .fp8 = true}, error);
    const int32_t share = trial->batch_size / trial->replicas;
    *self = (network_program){
        .source = source,
        .trial = trial,
        .ops = trial->backend->family(trial->device, ABLATE_GRAPH_OPS, ABLATE_GRAPH_OPS_REVISION),
        .graph = {.nodes = nodes,
                  .count = source->layer_count,
                  .kind = source->kind,
                  .states = largest,
                  .replicas = source->workers_in_turn ? 1 : trial->replicas,
                  .examples = source->microbatch > 0 ? smaller(source->microbatch, share) : share,
                  .all_replicas = trial->replicas,
                  .unfused = unfused},
        .states = memory_new(count, sizeof *self->states),
        .weights_changed = true,
        .fp8_steps = ablate_steps(trial, source->fp8_until),
    };
    if (!self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "this back end cannot run networks of layers");
    }
    if (trial->replicas > 1 && source->kind != ABLATE_DATA_TOKENS) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "a network of layers has several workers only on tokens");
    }
    TRY(check_norms(&self->graph, error));
    return self->ops->compile(trial->device, &self->compiled, &self->memory_bytes, &self->graph,
                              error);
}

void program_free(network_program *self) {
    if (self->compiled) {
        self->ops->discard(self->trial->device, self->compiled);
    }
    free((void *)self->graph.nodes);
    free((void *)self->graph.states);
    free(self->states);
    *self = (network_program){0};
}

ablate_status program_first_pass(ablate_pass *pass, network_program *self,
                                 const ablate_batch *batch, bool training, ablate_error *error) {
    const ablate_trial *trial = self->trial;
    const network *source = self->source;
    const ablate_graph *graph = &self->graph;
    const int32_t share = training ? batch->count / trial->replicas : batch->count;
    *pass = (ablate_pass){
        .memory = self->memory,
        .states = self->states,
        .weights_changed = self->weights_changed,
        .replicas = training ? graph->replicas : 1,
        .examples = smaller(share, (int64_t)graph->examples * (training ? 1 : graph->replicas)),
        .replica_stride = share,
        .images = graph->kind == ABLATE_DATA_IMAGES ? &batch->images : NULL,
        .vectors = graph->kind == ABLATE_DATA_VECTORS ? batch->inputs.data : NULL,
        .tokens = batch->tokens.data,
        .targets = training ? batch->targets.data : NULL,
        .loss_scale = source->summed_loss ? 1 : 1 / (float)share,
        .key = ablate_random_bits(ablate_random_key(trial->seed, "network"), (uint64_t)trial->step),
    };
    const network_mode mode = {batch->images.height, batch->images.width, training,
                               trial->step < self->fp8_steps};
    const ablate_status status = network_plan(self->states, source, mode, error);
    for (int32_t i = 0; self->skips_backward && i < graph->count; i++) {
        self->states[i].needs_grad = false;
    }
    return status;
}

/* Gives each of `replicas` its run of the batch, in as many passes as that takes. Only a batch of
 * tokens takes more than one. */
static void run_passes(network_program *self, const ablate_pass *first, const ablate_batch *batch,
                       int32_t replicas) {
    const int32_t share = first->replica_stride;
    ablate_pass pass = *first;
    for (; pass.first_replica < replicas; pass.first_replica += pass.replicas) {
        for (int32_t done = 0; done < share; done += pass.examples) {
            const int32_t row = pass.first_replica * share + done;
            pass.examples = smaller(first->examples, share - done);
            pass.first_example = row;
            pass.tokens = first->tokens ? ablate_tensor_at(batch->tokens, row).data : NULL;
            pass.losses = first->losses ? first->losses + row : NULL;
            pass.accumulate = done > 0;
            self->ops->run(self->trial->device, self->compiled, &pass);
            pass.weights_changed = self->weights_changed = false;
        }
    }
}

ablate_status program_train(network_program *self, ablate_tensor losses, const ablate_batch *batch,
                            ablate_error *error) {
    ablate_pass pass;
    TRY(program_first_pass(&pass, self, batch, true, error));
    pass.losses = losses.data;
    run_passes(self, &pass, batch, self->trial->replicas);
    return ABLATE_OK;
}

ablate_status program_evaluate(network_program *self, ablate_tensor out, const ablate_batch *batch,
                               ablate_error *error) {
    ablate_pass pass;
    TRY(program_first_pass(&pass, self, batch, false, error));
    *(pass.tokens ? &pass.losses : &pass.logits) = out.data;
    run_passes(self, &pass, batch, 1);
    return ABLATE_OK;
}

int32_t program_count_general(const network_program *self) {
    AUTO_FREE ablate_segment *segments = memory_new((size_t)self->graph.count, sizeof *segments);
    AUTO_FREE int32_t *owners = memory_new((size_t)self->graph.count, sizeof *owners);
    self->ops->segments(self->trial->device, segments, owners, self->compiled, NULL);
    int32_t general = 0;
    for (int32_t i = 0; i < self->graph.count; i++) {
        general += segments[owners[i]].is_general;
    }
    return general;
}
