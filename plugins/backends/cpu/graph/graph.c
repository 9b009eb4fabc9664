/* The graph family: where each node's values lie, and the walks forward and backward. */
#include "families.h"
#include "node.h"

#include <stdlib.h>
#include <string.h>

/* Sequences do not affect each other, so a pass takes only as many at a time as fit in this. */
enum { SLICE_FLOATS = 1 << 25, ALIGNMENT_FLOATS = 16 };

static const cpu_layer *const layers[] = {
    [ABLATE_OP_INPUT] = &cpu_input_layer,         [ABLATE_OP_PARAM] = &cpu_param_layer,
    [ABLATE_OP_CONV] = &cpu_conv_layer,           [ABLATE_OP_LINEAR] = &cpu_linear_layer,
    [ABLATE_OP_EMBEDDING] = &cpu_embedding_layer, [ABLATE_OP_BATCH_NORM] = &cpu_batch_norm_layer,
    [ABLATE_OP_GROUP_NORM] = &cpu_run_norm_layer, [ABLATE_OP_LAYER_NORM] = &cpu_run_norm_layer,
    [ABLATE_OP_RMS_NORM] = &cpu_run_norm_layer,   [ABLATE_OP_ACTIVATION] = &cpu_unary_layer,
    [ABLATE_OP_ADD] = &cpu_binary_layer,          [ABLATE_OP_MULTIPLY] = &cpu_binary_layer,
    [ABLATE_OP_SCALE] = &cpu_unary_layer,         [ABLATE_OP_DROPOUT] = &cpu_unary_layer,
    [ABLATE_OP_MAX_POOL] = &cpu_pool_layer,       [ABLATE_OP_MEAN_POOL] = &cpu_pool_layer,
    [ABLATE_OP_FLATTEN] = &cpu_unary_layer,       [ABLATE_OP_ROPE] = &cpu_rope_layer,
    [ABLATE_OP_ATTENTION] = &cpu_attention_layer, [ABLATE_OP_CROSS_ENTROPY] = &cpu_loss_layer,
    [ABLATE_OP_CUSTOM] = &cpu_custom_layer,
};

/* Room for one gradient at a time. */
typedef struct slot {
    int64_t offset, floats;
    bool taken;
} slot;

typedef struct place {
    int64_t value, memo; /* offsets */
    slot *grad;
    /* Where the node writes its inputs' gradients. The last user of a value writes to the value's
     * own slot; what the others write is added to that. */
    slot *input_grads[ABLATE_MAX_INPUTS];
} place;

struct ablate_program {
    const ablate_graph *graph;
    int32_t slice; /* the most examples at a time */
    place *places;
    slot *slots;
    int32_t slot_count;
};

static cpu_value sized(const ablate_graph *graph, const ablate_node_state *states, int32_t index,
                       int32_t examples) {
    return (cpu_value){states[index].shape, graph->nodes[index]->is_shared ? 1 : examples};
}

static cpu_call sized_call(const ablate_graph *graph, const ablate_node_state *states,
                           int32_t index, int32_t examples) {
    const ablate_node *node = graph->nodes[index];
    cpu_call call = {
        .node = node, .state = states[index], .out = sized(graph, states, index, examples)};
    for (int32_t k = 0; k < node->input_count; k++) {
        call.in[k] = sized(graph, states, node->inputs[k], examples);
    }
    return call;
}

/* Memory */

static int64_t take(int64_t *end, int64_t floats) {
    const int64_t offset = *end;
    *end += (floats + ALIGNMENT_FLOATS - 1) / ALIGNMENT_FLOATS * ALIGNMENT_FLOATS;
    return offset;
}

static slot *take_slot(ablate_program *self, int64_t floats) {
    slot *found = self->slots;
    while (found->taken) {
        found++;
    }
    *found = (slot){.floats = cpu_max(found->floats, floats), .taken = true};
    self->slot_count = (int32_t)cpu_max(self->slot_count, found - self->slots + 1);
    return found;
}

static void assign_slots(ablate_program *self) {
    const ablate_graph *graph = self->graph;
    for (int32_t i = graph->count - 1; i >= 0; i--) {
        const cpu_call call = sized_call(graph, graph->states, i, self->slice);
        place *own = &self->places[i];
        for (int32_t k = 0; k < call.node->input_count; k++) {
            place *input = &self->places[call.node->inputs[k]];
            own->input_grads[k] = take_slot(self, floats_in(call.in[k]));
            input->grad = input->grad ? input->grad : own->input_grads[k];
        }
        for (int32_t k = 0; k < call.node->input_count; k++) {
            own->input_grads[k]->taken =
                own->input_grads[k] == self->places[call.node->inputs[k]].grad;
        }
        if (own->grad) {
            own->grad->taken = false;
        }
    }
}

/* Returns the floats that the values and memos take. */
static int64_t place_values(ablate_program *self, int32_t examples) {
    const ablate_graph *graph = self->graph;
    int64_t end = 0;
    for (int32_t i = 0; i < graph->count; i++) {
        const cpu_call call = sized_call(graph, graph->states, i, examples);
        const cpu_layer *layer = layers[call.node->op];
        self->places[i].value = take(&end, i < graph->count - 1 ? floats_in(call.out) : 0);
        self->places[i].memo = take(&end, layer->memo_floats ? layer->memo_floats(&call) : 0);
    }
    return end;
}

static void discard(ablate_device *device, ablate_program *self) {
    (void)device;
    if (self) {
        free(self->places);
        free(self->slots);
        free(self);
    }
}

static ablate_status compile(ablate_device *device, ablate_program **program, size_t *memory_bytes,
                             const ablate_graph *graph, ablate_error *error) {
    ablate_program *self = calloc(1, sizeof *self);
    if (self) {
        *self =
            (ablate_program){graph, graph->examples, calloc((size_t)graph->count, sizeof(place)),
                             calloc((size_t)graph->count + ABLATE_MAX_INPUTS, sizeof(slot))};
    }
    if (!self || !self->places || !self->slots) {
        discard(device, self);
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    if (graph->kind == ABLATE_DATA_TOKENS) {
        const int64_t fitting = SLICE_FLOATS / cpu_max(1, place_values(self, 1));
        self->slice = (int32_t)cpu_min(graph->examples, cpu_max(1, fitting));
    }
    int64_t end = place_values(self, self->slice);
    assign_slots(self);
    for (int32_t i = 0; i < self->slot_count; i++) {
        self->slots[i].offset = take(&end, self->slots[i].floats);
    }
    *program = self;
    *memory_bytes = (size_t)end * sizeof(float);
    return ABLATE_OK;
}

/* Passes */

/* Some of one replica's examples. */
typedef struct walk {
    ablate_device *device;
    const ablate_program *program;
    const ablate_pass *pass;
    int32_t replica, first_row, examples;
    ablate_segment *times; /* NULL: the nodes are not timed */
} walk;

static float *value_of(const ablate_param *param, int32_t replica) {
    return param ? ablate_tensor_at(param->value, replica).data : NULL;
}

static float *grad_of(const ablate_param *param, int32_t replica) {
    return param && param->group && !param->frozen ? ablate_tensor_at(param->grad, replica).data
                                                   : NULL;
}

static cpu_call call_of(const walk *self, int32_t index) {
    const ablate_pass *pass = self->pass;
    const place *places = self->program->places;
    const place *own = &places[index];
    float *memory = pass->memory;
    cpu_call call = sized_call(self->program->graph, pass->states, index, self->examples);
    const ablate_node *node = call.node;
    call.device = self->device;
    call.pass = pass;
    call.first_row = self->first_row;
    call.out.data = memory + own->value;
    call.out.grad = own->grad ? memory + own->grad->offset : NULL;
    for (int32_t k = 0; k < node->input_count; k++) {
        const bool wanted =
            pass->states[node->inputs[k]].needs_grad || node->op == ABLATE_OP_CUSTOM;
        call.in[k].data = memory + places[node->inputs[k]].value;
        call.in[k].grad = wanted ? memory + own->input_grads[k]->offset : NULL;
    }
    call.weights = value_of(node->weights, self->replica);
    call.bias = value_of(node->bias, self->replica);
    call.running = value_of(node->running, self->replica);
    call.weight_grad = grad_of(node->weights, self->replica);
    call.bias_grad = grad_of(node->bias, self->replica);
    call.memo = memory + own->memo;
    return call;
}

static void step_back(const walk *self, int32_t index) {
    const cpu_call call = call_of(self, index);
    const ablate_node *node = call.node;
    if (layers[node->op]->backward) {
        layers[node->op]->backward(&call);
    }
    for (int32_t k = 0; k < node->input_count; k++) {
        const slot *home = self->program->places[node->inputs[k]].grad;
        if (self->pass->states[node->inputs[k]].needs_grad &&
            self->program->places[index].input_grads[k] != home) {
            ablate_tensor sum = ABLATE_SHAPE(floats_in(call.in[k]));
            ablate_tensor part = sum;
            sum.data = (float *)self->pass->memory + home->offset;
            part.data = call.in[k].grad;
            cpu_tensor_ops.combine(self->device, sum, (ablate_term[]){{1, sum}, {1, part}}, 2);
        }
    }
}

static void walk_nodes(const walk *self) {
    const int32_t count = self->program->graph->count;
    for (int32_t i = 0; i < count; i++) {
        const double start = self->times ? cpu_seconds() : 0;
        const cpu_call call = call_of(self, i);
        layers[call.node->op]->forward(&call);
        if (self->times) {
            self->times[i].forward_s += cpu_seconds() - start;
        }
    }
    for (int32_t i = count - 1; i >= 0; i--) {
        const double start = self->times ? cpu_seconds() : 0;
        if (self->pass->states[i].needs_grad) {
            step_back(self, i);
        }
        if (self->times && self->pass->states[i].needs_grad) {
            self->times[i].backward_s += cpu_seconds() - start;
        }
    }
}

static void clear_grads(const ablate_graph *graph, int32_t replica) {
    for (int32_t i = 0; i < graph->count; i++) {
        const ablate_param *params[] = {graph->nodes[i]->weights, graph->nodes[i]->bias};
        for (int k = 0; k < 2; k++) {
            float *grad = grad_of(params[k], replica);
            if (grad) {
                memset(grad, 0, ablate_tensor_bytes(ablate_tensor_at(params[k]->grad, 0)));
            }
        }
    }
}

static void run_timed(ablate_device *device, const ablate_program *self, const ablate_pass *pass,
                      ablate_segment *times) {
    for (int32_t r = 0; r < pass->replicas; r++) {
        const int32_t replica = pass->first_replica + r;
        if (pass->states[self->graph->count - 1].needs_grad && !pass->accumulate) {
            clear_grads(self->graph, replica);
        }
        for (int32_t done = 0; done < pass->examples; done += self->slice) {
            walk_nodes(&(walk){device, self, pass, replica, r * pass->replica_stride + done,
                               (int32_t)cpu_min(self->slice, pass->examples - done), times});
        }
    }
}

static void run(ablate_device *device, ablate_program *self, const ablate_pass *pass) {
    run_timed(device, self, pass, NULL);
}

static int32_t list_segments(ablate_device *device, ablate_segment *segments, int32_t *owners,
                             ablate_program *self, const ablate_pass *pass) {
    for (int32_t i = 0; i < self->graph->count; i++) {
        segments[i] = (ablate_segment){.kernel = "cpu"};
        owners[i] = i;
    }
    if (pass) {
        run_timed(device, self, pass, segments);
    }
    return self->graph->count;
}

const ablate_graph_ops cpu_graph_ops = {
    .compile = compile,
    .discard = discard,
    .run = run,
    .segments = list_segments,
};
