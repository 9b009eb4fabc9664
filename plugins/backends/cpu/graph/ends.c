/* Where values enter and leave the graph: the batch, parameters, the loss, and plugins' layers. */
#include "activation.h"
#include "families.h"
#include "node.h"

#include <string.h>

static ablate_tensor tensor_of(cpu_value value, const float *data) {
    ablate_tensor tensor =
        ABLATE_SHAPE(value.examples, value.shape.height, value.shape.width, value.shape.channels);
    tensor.data = (void *)data;
    return tensor;
}

static void copy_out(const cpu_call *call, const float *from) {
    memcpy(call->out.data, from, (size_t)floats_in(call->out) * sizeof *from);
}

static void read_input(const cpu_call *call) {
    const ablate_image_batch *images = call->pass->images;
    if (images && !images->gathered.data) {
        cpu_image_ops.gather(call->device, tensor_of(call->out, call->out.data), images);
    } else if (!call->pass->tokens) {
        copy_out(call, images ? images->gathered.data : call->pass->vectors);
    }
}

const cpu_layer cpu_input_layer = {read_input};

static void read_param(const cpu_call *call) {
    copy_out(call, call->weights);
}

static void add_param_grad(const cpu_call *call) {
    for (int64_t i = 0; i < floats_in(call->out); i++) {
        call->weight_grad[i] += call->out.grad[i];
    }
}

const cpu_layer cpu_param_layer = {read_param, add_param_grad};

/* The token of one of the call's rows, which its target follows. */
static const uint16_t *token_at(const cpu_call *call, int64_t row) {
    const int64_t context = call->out.shape.width;
    return call->pass->tokens + (call->first_row + row / context) * (context + 1) + row % context;
}

static void embed(const cpu_call *call) {
    const int64_t width = call->out.shape.channels;
    for (int64_t row = 0; row < rows_in(call->out); row++) {
        memcpy(call->out.data + row * width, call->weights + *token_at(call, row) * width,
               (size_t)width * sizeof(float));
    }
}

static void embed_backward(const cpu_call *call) {
    const int64_t width = call->out.shape.channels;
    for (int64_t row = 0; row < rows_in(call->out); row++) {
        float *entry = call->weight_grad + *token_at(call, row) * width;
        for (int64_t i = 0; i < width; i++) {
            entry[i] += call->out.grad[row * width + i];
        }
    }
}

const cpu_layer cpu_embedding_layer = {embed, embed_backward};

static void score_token_rows(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const cpu_value logits = call->in[0];
    const int64_t vocabulary = logits.shape.channels;
    const float scale = call->pass->loss_scale / (float)logits.shape.width;
    for (int64_t row = part->first; row < part->end; row++) {
        float *chances = logits.grad ? logits.grad + row * vocabulary : part->scratch;
        memcpy(chances, logits.data + row * vocabulary, (size_t)vocabulary * sizeof(float));
        const uint16_t target = token_at(call, row)[1];
        const float right = chances[target];
        call->memo[row] = cpu_softmax(chances, vocabulary) - right;
        chances[target] -= 1;
        for (int64_t i = 0; logits.grad && i < vocabulary; i++) {
            chances[i] *= scale;
        }
    }
}

static void score_tokens(const cpu_call *call) {
    const int64_t context = call->out.shape.width;
    cpu_loop loop = over_rows(score_token_rows, call);
    loop.scratch_floats = call->out.shape.channels;
    cpu_for(call->device, loop);
    for (int64_t example = 0; call->pass->losses && example < call->out.examples; example++) {
        double sum = 0;
        for (int64_t i = 0; i < context; i++) {
            sum += call->memo[example * context + i];
        }
        call->pass->losses[call->first_row + example] = (float)(sum / (double)context);
    }
}

static ablate_tensor matrix_of(cpu_value value, const float *data) {
    return ablate_tensor_reshape(tensor_of(value, data),
                                 ABLATE_SHAPE(value.examples, value.shape.channels));
}

/* The softmax that gives the losses gives their gradient too, so this is the backward pass also. */
static void score(const cpu_call *call) {
    const ablate_pass *pass = call->pass;
    const cpu_value logits = call->in[0];
    if (pass->tokens) {
        score_tokens(call);
        return;
    }
    if (pass->logits) {
        memcpy(pass->logits, logits.data, (size_t)floats_in(logits) * sizeof(float));
    }
    if (pass->losses || logits.grad) {
        ablate_tensor losses = ABLATE_SHAPE(logits.examples);
        losses.data = pass->losses ? pass->losses : call->memo;
        cpu_tensor_ops.cross_entropy(call->device, losses, matrix_of(logits, logits.grad),
                                     matrix_of(logits, logits.data),
                                     matrix_of(logits, pass->targets), pass->loss_scale);
    }
}

static int64_t count_losses(const cpu_call *call) {
    return rows_in(call->out);
}

const cpu_layer cpu_loss_layer = {score, NULL, count_losses};

static ablate_custom_call show(const cpu_call *call) {
    ablate_custom_call shown = {
        .output = tensor_of(call->out, call->out.data),
        .output_grad = tensor_of(call->out, call->out.grad),
        .training = call->state.training,
        .key = ablate_random_bits(ablate_random_bits(call->pass->key, ablate_node_salt(call->node)),
                                  (uint64_t)(call->pass->first_example + call->first_row)),
    };
    for (int32_t k = 0; k < call->node->input_count; k++) {
        shown.inputs[k] = tensor_of(call->in[k], call->in[k].data);
        shown.input_grads[k] = tensor_of(call->in[k], call->in[k].grad);
    }
    return shown;
}

static void call_forward(const cpu_call *call) {
    const ablate_custom_layer *layer = call->node->custom;
    const ablate_custom_call shown = show(call);
    layer->forward(layer->state, layer->trial, &shown);
}

static void call_backward(const cpu_call *call) {
    const ablate_custom_layer *layer = call->node->custom;
    const ablate_custom_call shown = show(call);
    layer->backward(layer->state, layer->trial, &shown);
}

const cpu_layer cpu_custom_layer = {call_forward, call_backward};
