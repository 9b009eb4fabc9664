/* The table of `ablate bench`: each segment of the network by itself, and then whole passes. */
#include "inspect/subject.h"

#include "base/clock.h"
#include "base/memory.h"

#include <gsl/gsl_statistics_double.h>
#include <string.h>

/* Enough for a GPU to capture a pass that recurs. Short benchmarks do without. */
enum { WARM_UPS = 5 };

typedef struct bench {
    struct training *run;
    ablate_trial *trial;
    network_program *program; /* NULL: only whole passes are timed */
    ablate_batch batch;
    int repeats;
    double value_bytes;
    grid *table;
} bench;

typedef struct effort {
    double forward_s, backward_s, seconds; /* the first two may be unknown, and 0 */
    double flops, bytes;
} effort;

/* Work */

/* Along one axis, the taps of the first `kept` outputs that do not lie on the padding. */
static double useful_taps(const ablate_node *conv, int32_t side, int32_t kept) {
    double taps = 0;
    for (int32_t at = -conv->padding; kept > 0; kept--, at += conv->stride) {
        taps += fmin(at + conv->side, side) - fmax(at, 0);
    }
    return taps;
}

/* The outputs along one axis that a pool right after the convolution does not drop. */
static int32_t kept_outputs(const ablate_graph *graph, int32_t index, int32_t side) {
    const ablate_node *next = graph->nodes[index + 1];
    const bool pools = next->op == ABLATE_OP_MAX_POOL || next->op == ABLATE_OP_MEAN_POOL;
    return pools && next->inputs[0] == index && next->side == next->stride && next->side > 0 &&
                   !next->padding
               ? side - side % next->side
               : side;
}

/* Of one example, in the forward pass and in as much of the backward pass as is needed. */
static double useful_flops(const network_program *program, int32_t index) {
    const ablate_node *node = program->graph.nodes[index];
    const ablate_node_state *input = &program->states[node->inputs[0]];
    const ablate_shape out = program->states[index].shape;
    const ablate_shape full = program->source->layers[index]->shape;
    const double flops = layer_flops(program->source, index) / full.height / full.width;
    double positions = (double)out.height * out.width;
    if (node->op == ABLATE_OP_CONV) {
        const ablate_graph *graph = &program->graph;
        positions = useful_taps(node, input->shape.height, kept_outputs(graph, index, out.height)) *
                    useful_taps(node, input->shape.width, kept_outputs(graph, index, out.width)) /
                    node->side / node->side;
    }
    const bool trains = !node->weights || (node->weights->group && !node->weights->frozen);
    return flops * positions *
           (1 + input->needs_grad + (program->states[index].needs_grad && trains));
}

/* The values, and their gradients, that pass between a node and other segments. */
static void add_traffic(effort *rows, const bench *self, const int32_t *owners, int32_t index) {
    const ablate_node *node = self->program->graph.nodes[index];
    for (int32_t k = 0; k < node->input_count; k++) {
        const int32_t from = node->inputs[k];
        const ablate_node_state *state = &self->program->states[from];
        if (owners[from] != owners[index] && !self->program->graph.nodes[from]->is_shared) {
            const double bytes = self->value_bytes * state->shape.height * state->shape.width *
                                 state->shape.channels * (1 + state->needs_grad);
            rows[owners[index]].bytes += bytes;
            rows[owners[from]].bytes += bytes;
        }
    }
}

/* Rows */

static void add_figure(grid *table, double value, int decimals) {
    if (value > 0 && isfinite(value)) {
        grid_number(table, value, "%.*f", decimals, value);
    } else {
        grid_blank(table);
    }
}

/* A row's cells after the first three. `whole` is what its share is of. */
static void add_effort(grid *table, effort row, double whole, const char *kernel) {
    const double rate = row.flops / row.seconds / 1e12;
    const double bandwidth = row.bytes / row.seconds / 1e9;
    grid_number(table, row.seconds * 1e6, "%.1f", row.seconds * 1e6);
    add_figure(table, rate, rate < 10 ? 3 : 0);
    add_figure(table, bandwidth, bandwidth < 100 ? 1 : 0);
    grid_number(table, 100 * row.seconds / whole, "%.1f%%", 100 * row.seconds / whole);
    add_figure(table, row.forward_s * 1e6, 1);
    add_figure(table, row.backward_s * 1e6, 1);
    grid_text(table, "%s", kernel);
}

static void add_total(grid *table, const char *pass, const char *name, effort row, double whole) {
    grid_text(table, "%s", pass);
    grid_text(table, "%s", name);
    grid_emphasize(table);
    grid_blank(table);
    row.bytes = 0;
    add_effort(table, row, whole > 0 ? whole : row.seconds, "");
}

/* A segment is named by its layer of most FLOPs, or else by its first. */
static void add_layers(const bench *self, const int32_t *owners, int32_t segment) {
    const network *source = self->program->source;
    AUTO(text) ops = {0};
    int32_t chief = -1;
    for (int32_t i = 0; i < source->layer_count; i++) {
        if (owners[i] == segment) {
            text_printf(&ops, "%s%s", chief < 0 ? "" : "+", layer_kind(&source->layers[i]->node));
            chief = chief < 0 || layer_flops(source, i) > layer_flops(source, chief) ? i : chief;
        }
    }
    grid_text(self->table, "%s", text_string(&ops));
    const ablate_node *node = &source->layers[chief < 0 ? 0 : chief]->node;
    const ablate_shape in = self->program->states[node->inputs[0]].shape;
    grid_text(self->table, "%s %d>%d @%d", node->name, in.channels,
              source->layers[chief < 0 ? 0 : chief]->shape.channels, in.width);
}

/* Timing */

/* Returns the number of segments, whose times are medians. */
static int32_t time_segments(const bench *self, ablate_segment *segments, int32_t *owners,
                             const ablate_pass *pass) {
    const network_program *program = self->program;
    const size_t repeats = (size_t)self->repeats;
    AUTO_FREE double *times = memory_new(2 * repeats * (size_t)program->graph.count, sizeof *times);
    int32_t count = 0;
    for (size_t i = 0; i <= repeats; i++) {
        const size_t place = i < repeats ? i : 0; /* the first only warms up */
        count =
            program->ops->segments(self->trial->device, segments, owners, program->compiled, pass);
        for (size_t k = 0; k < (size_t)count; k++) {
            times[2 * k * repeats + place] = segments[k].forward_s;
            times[(2 * k + 1) * repeats + place] = segments[k].backward_s;
        }
    }
    for (size_t k = 0; k < (size_t)count; k++) {
        segments[k].forward_s = gsl_stats_median(times + 2 * k * repeats, 1, repeats);
        segments[k].backward_s = gsl_stats_median(times + (2 * k + 1) * repeats, 1, repeats);
    }
    return count;
}

/* Adds a row for each segment, scaled up to the batch if that takes several passes. Returns their
 * sum. */
static effort add_segments(const bench *self, const char *name, bool training) {
    ablate_pass pass;
    ablate_error error;
    effort sum = {0};
    if (!self->program ||
        program_first_pass(&pass, self->program, &self->batch, training, &error)) {
        return sum;
    }
    pass.losses = training || pass.tokens ? self->trial->losses.data : NULL;
    pass.weights_changed = training;
    const double passes = (double)self->batch.count / pass.examples / pass.replicas;
    const size_t nodes = (size_t)self->program->graph.count;
    AUTO_FREE ablate_segment *segments = memory_new(nodes, sizeof *segments);
    AUTO_FREE int32_t *owners = memory_new(nodes, sizeof *owners);
    AUTO_FREE effort *rows = memory_new(nodes, sizeof *rows);
    const int32_t count = time_segments(self, segments, owners, &pass);
    for (int32_t i = 0; i < (int32_t)nodes; i++) {
        rows[owners[i]].flops += useful_flops(self->program, i) * self->batch.count;
        add_traffic(rows, self, owners, i);
    }
    for (int32_t i = 0; i < count; i++) {
        sum.forward_s += rows[i].forward_s = passes * segments[i].forward_s;
        sum.backward_s += rows[i].backward_s = passes * segments[i].backward_s;
        sum.seconds += rows[i].seconds = rows[i].forward_s + rows[i].backward_s;
        sum.flops += rows[i].flops;
        rows[i].bytes *= self->batch.count;
    }
    for (int32_t i = 0; i < count; i++) {
        AUTO_FREE char *kernel =
            string_printf("%s%s", segments[i].kernel, segments[i].is_general ? " *" : "");
        grid_text(self->table, "%s", name);
        add_layers(self, owners, i);
        add_effort(self->table, rows[i], sum.seconds, kernel);
    }
    add_total(self->table, name, "one by one", sum, sum.seconds);
    return sum;
}

static void take_step(void *argument) {
    training_step(((bench *)argument)->run);
}

static void backpropagate(void *argument) {
    const bench *self = argument;
    training_backpropagate(self->run, &self->batch);
}

/* The logits take the place of the targets. */
static void evaluate(void *argument) {
    const bench *self = argument;
    const ablate_tensor out = self->batch.tokens.data ? self->trial->losses : self->batch.targets;
    ablate_error error;
    (void)program_evaluate(self->program, out, &self->batch, &error);
}

static effort time_work(bench *self, void (*work)(void *argument)) {
    const ablate_trial *trial = self->trial;
    AUTO_FREE double *seconds = memory_new((size_t)self->repeats, sizeof *seconds);
    for (int i = 0; i < WARM_UPS && self->repeats > WARM_UPS; i++) {
        work(self);
    }
    for (int i = 0; i < self->repeats; i++) {
        seconds[i] = trial->backend->time(trial->device, work, self, true);
    }
    effort row = {.seconds = gsl_stats_median(seconds, 1, (size_t)self->repeats)};
    for (int32_t i = 0; self->program && i < self->program->graph.count; i++) {
        row.flops += useful_flops(self->program, i) * trial->batch_size;
    }
    return row;
}

static double time_running(bench *self) {
    const ablate_trial *trial = self->trial;
    ablate_error error;
    for (int i = 0; i < WARM_UPS && self->repeats > WARM_UPS; i++) {
        take_step(self);
    }
    (void)trial->backend->wait(trial->device, &error);
    const double start = clock_seconds();
    for (int i = 0; i < 2 * self->repeats; i++) {
        take_step(self);
    }
    (void)trial->backend->wait(trial->device, &error);
    return (clock_seconds() - start) / (2 * self->repeats);
}

static void add_frozen(bench *self, double whole) {
    const ablate_param *frozen = inspect_freeze(self->run);
    if (frozen) {
        AUTO_FREE char *name =
            string_printf("together, %.*s frozen", (int)strcspn(frozen->name, "."), frozen->name);
        add_total(self->table, "step", name, time_work(self, backpropagate), whole);
    }
}

static void measure(struct training *run, void *context) {
    bench *self = context;
    self->run = run;
    self->trial = inspect_trial(run);
    self->program = inspect_program(run);
    take_step(self);
    if (inspect_has_failed(run)) {
        return;
    }
    const effort step = time_work(self, take_step);
    const effort running = {.seconds = time_running(self), .flops = step.flops};
    self->batch = training_next_batch(run);
    const effort together = time_work(self, backpropagate);
    const double whole = add_segments(self, "step", true).seconds;
    add_total(self->table, "step", "together", together, whole);
    add_frozen(self, whole);
    add_total(self->table, "step", "with tricks and optimizers", step, whole);
    add_total(self->table, "step", "in a running training", running, whole);
    if (self->program) {
        const effort inference = time_work(self, evaluate);
        add_total(self->table, "inference", "together", inference,
                  add_segments(self, "inference", false).seconds);
    }
}

static grid *new_table(const subject *of, const device *target, int repeats) {

    const ablate_device_info *info = target->backend->info(target->handle);
    grid *table = grid_titled("%s, %s kernels: %s, batch %d", info->name, info->kernels,
                              of->model->entry.name, (int)of->batch_size);
    grid_columns(table,
                 "pass,op,layer,>microseconds,>TFLOP/s,>GB/s,>share,>forward,>backward,kernel");
    grid_note(table, "Medians of %d, in the first steps of a training on random examples.",
              repeats);
    grid_note(table, "A layer is given as input channels > output channels @ input side.");
    grid_note(table, "TFLOP/s counts matrix products, without padding taps and dropped outputs.");
    grid_note(table, "GB/s counts only the values and gradients that enter or leave a row's ops.");
    grid_note(table,
              "Shares are of the ops one by one. A kernel with * is general, and not tuned.");
    grid_note(table,
              "A running training is timed by the clock, so it includes waits for the host.");
    return table;
}

ablate_status subject_bench(grid **table, subject *self, engine *trainer, int repeats,
                            ablate_error *error) {
    const device *target = engine_device(trainer);
    bench timed = {.repeats = repeats,
                   .value_bytes = target->backend->cuda_stream(target->handle) ? 2 : 4,
                   .table = new_table(self, target, repeats)};
    const ablate_status status = subject_inspect(self, trainer, measure, &timed, error);
    if (status == ABLATE_OK) {
        *table = timed.table;
    } else {
        grid_free(timed.table);
    }
    return status;
}
