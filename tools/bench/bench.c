#include "bench/bench.h"

#include "base/memory.h"
#include "base/text.h"
#include "bench/network.h"

#include <gsl/gsl_statistics_double.h>

typedef struct bench {
    const op_device *ops;
    network *net;
    int repeats;
    grid *table;
} bench;

typedef struct work {
    const network *net;
    const op_case *cases;
    size_t count;
} work;

static void enqueue(void *argument) {
    const work *job = argument;
    network_run(job->net, job->cases, job->count);
}

static double median_seconds(const bench *self, const op_case *cases, size_t count) {
    work job = {self->net, cases, count};
    double *seconds = memory_new((size_t)self->repeats, sizeof *seconds);
    for (int i = 0; i < self->repeats; i++) {
        seconds[i] = self->ops->backend->time(self->ops->handle, enqueue, &job, true);
    }
    const double median = gsl_stats_median(seconds, 1, (size_t)self->repeats);
    free(seconds);
    return median;
}

static double total_flop(const op_cases *cases) {
    double flop = 0;
    for (size_t i = 0; i < cases->count; i++) {
        flop += op_case_useful_flop(&cases->items[i]);
    }
    return flop;
}

static void add_rate(grid *table, double amount, double seconds, int decimals) {
    if (amount > 0) {
        grid_number(table, amount / seconds, "%.*f", decimals, amount / seconds);
    } else {
        grid_blank(table);
    }
}

/* A row's last four cells. */
static void add_figures(grid *table, double seconds, double flop, double bytes, double whole) {
    grid_number(table, seconds * 1e6, "%.1f", seconds * 1e6);
    add_rate(table, flop / 1e12, seconds, flop / seconds < 1e13 ? 3 : 0);
    add_rate(table, bytes / 1e9, seconds, bytes / seconds < 1e11 ? 1 : 0);
    grid_number(table, 100 * seconds / whole, "%.1f%%", 100 * seconds / whole);
}

static void add_layer(grid *table, const op_case *item) {
    const ablate_conv_layer *layer = &item->layer;
    if (op_case_useful_flop(item) == 0 && item->op != OP_ACTIVATE && item->op != OP_NORM_BACKWARD) {
        grid_blank(table);
        return;
    }
    grid_text(table, "%d%c %d>%d @%d", item->depth / 2 + 1, layer->pool ? 'a' : 'b',
              layer->in.channels, layer->channels, layer->in.height);
}

static void add_total(grid *table, const char *pass, const char *name) {
    grid_text(table, "%s", pass);
    grid_text(table, "%s", name);
    grid_emphasize(table);
    grid_blank(table);
}

/* Returns the sum of the ops' times. */
static double add_pass(const bench *self, const char *pass, const op_cases *cases) {
    network_run(self->net, cases->items, cases->count); /* fills the maps and loads the kernels */
    double *seconds = memory_new(cases->count, sizeof *seconds);
    double sum = 0;
    for (size_t i = 0; i < cases->count; i++) {
        seconds[i] = median_seconds(self, &cases->items[i], 1);
        sum += seconds[i];
    }
    for (size_t i = 0; i < cases->count; i++) {
        const op_case *item = &cases->items[i];
        grid_text(self->table, "%s", pass);
        grid_text(self->table, "%s", op_names[item->op]);
        add_layer(self->table, item);
        add_figures(self->table, seconds[i], op_case_useful_flop(item),
                    network_traffic_bytes(self->net, item), sum);
    }
    free(seconds);
    add_total(self->table, pass, "one by one");
    add_figures(self->table, sum, total_flop(cases), 0, sum);
    add_total(self->table, pass, "together");
    add_figures(self->table, median_seconds(self, cases->items, cases->count), total_flop(cases), 0,
                sum);
    return sum;
}

/* The recipes train the stem's bias for the first few epochs only. */
static void add_frozen_step(const bench *self, const op_cases *step, double whole) {
    op_cases frozen = {0};
    for (size_t i = 0; i < step->count; i++) {
        const op_id op = step->items[i].op;
        op_cases_add(&frozen, op == OP_FIRST_BACKWARD_AND_STEM ? OP_FIRST_BACKWARD : op,
                     step->items[i]);
    }
    add_total(self->table, "step", "together, stem frozen");
    add_figures(self->table, median_seconds(self, frozen.items, frozen.count), total_flop(&frozen),
                0, whole);
    free(frozen.items);
}

static grid *new_table(const op_device *ops, const network_shape *shape, int repeats) {
    const ablate_device_info *info = ops->backend->info(ops->handle);
    text title = {0};
    text_printf(&title, "%s, %s kernels: batch %d, side %d, widths", info->name, info->kernels,
                shape->batch, shape->side);
    for (int i = 0; i < shape->groups; i++) {
        text_printf(&title, " %d", shape->widths[i]);
    }
    text_add(&title, shape->fp8 ? ", fp8" : "");
    grid *table = grid_new(text_string(&title));
    text_free(&title);
    grid_column(table, "pass", GRID_LEFT);
    grid_column(table, "op", GRID_LEFT);
    grid_column(table, "layer", GRID_LEFT);
    grid_column(table, "microseconds", GRID_RIGHT);
    grid_column(table, "TFLOP/s", GRID_RIGHT);
    grid_column(table, "GB/s", GRID_RIGHT);
    grid_column(table, "share", GRID_RIGHT);
    grid_note(table, "Medians of %d, each from a cold cache, on random images.", repeats);
    grid_note(table, "A layer is given as input channels > output channels @ input side.");
    grid_note(table, "TFLOP/s counts convolutions, without padding taps and dropped outputs.");
    grid_note(table, "Shares are of the pass's ops one by one; together, deferred ops overlap.");
    grid_note(table, "Tricks and the optimizers' element-wise updates are left out.");
    return table;
}

ablate_status bench_measure(grid **table, const op_device *ops, const network_shape *shape,
                            int repeats, ablate_error *error) {
    bench self = {.ops = ops, .repeats = repeats};
    ablate_status status = network_create(&self.net, ops, shape, error);
    if (status != ABLATE_OK) {
        return status;
    }
    self.table = new_table(ops, shape, repeats);
    op_cases step = {0};
    op_cases inference = {0};
    op_cases_add_step(&step, shape);
    op_cases_add_inference(&inference, shape);
    add_frozen_step(&self, &step, add_pass(&self, "step", &step));
    network_leave_fp8(self.net);
    add_pass(&self, "inference", &inference);
    free(step.items);
    free(inference.items);

    status = ops->backend->wait(ops->handle, error);
    network_destroy(self.net);
    if (status != ABLATE_OK) {
        grid_free(self.table);
        return status;
    }
    *table = self.table;
    return ABLATE_OK;
}
