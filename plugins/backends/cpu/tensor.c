/* The tensor family, apart from its matrix products. */
#include "device.h"
#include "families.h"
#include "functions.h"
#include "matrix.h"

#include <assert.h>
#include <string.h>

/* An operand of an element-wise op: elements, or else one value for all. */
typedef struct operand {
    const float *elements;
    float value;
} operand;

/* A lone element is read now, since the op may overwrite it. */
static operand read_operand(ablate_tensor x) {
    if (!x.data) {
        return (operand){.value = 1};
    }
    const float *elements = x.data;
    return ablate_tensor_count(x) == 1 ? (operand){.value = *elements} : (operand){elements};
}

typedef struct combine_job {
    float *out;
    int count;
    float scales[ABLATE_MAX_TERMS];
    operand operands[ABLATE_MAX_TERMS];
} combine_job;

CPU_VECTORISED static void combine_part(const void *argument, const cpu_part *part) {
    const combine_job *job = argument;
    const int64_t count = part->end - part->first;
    float *restrict sums = part->scratch;
    memset(sums, 0, (size_t)count * sizeof(float));
    for (int term = 0; term < job->count; term++) {
        const float scale = job->scales[term];
        const operand x = job->operands[term];
        for (int64_t i = 0; i < count; i++) {
            sums[i] += scale * (x.elements ? x.elements[part->first + i] : x.value);
        }
    }
    memcpy(job->out + part->first, sums, (size_t)count * sizeof(float));
}

static void combine(ablate_device *device, ablate_tensor out, const ablate_term *terms, int count) {
    assert(count >= 1 && count <= ABLATE_MAX_TERMS);
    combine_job job = {.out = out.data};
    for (int i = 0; i < count; i++) {
        if (terms[i].scale != 0) {
            job.scales[job.count] = (float)terms[i].scale;
            job.operands[job.count++] = read_operand(terms[i].x);
        }
    }
    const int64_t elements = ablate_tensor_count(out);
    if (job.count == 1 && job.scales[0] == 1 && job.operands[0].elements) {
        memmove(out.data, job.operands[0].elements, (size_t)elements * sizeof(float));
    } else if (job.count == 1 && job.scales[0] == 1) {
        for (int64_t i = 0; i < elements; i++) {
            job.out[i] = job.operands[0].value;
        }
    } else {
        cpu_for(device, (cpu_loop){combine_part, &job, elements, CPU_GRAIN, CPU_GRAIN});
    }
}

typedef struct map_job {
    float *out;
    ablate_function function;
    const float *x;
    operand y;
    float c;
} map_job;

static void map_part(const void *argument, const cpu_part *part) {
    const map_job job = *(const map_job *)argument;
    for (int64_t i = part->first; i < part->end; i++) {
        const float y = job.y.elements ? job.y.elements[i] : job.y.value;
        job.out[i] = apply_function(job.function, job.x[i], y, job.c);
    }
}

static void map(ablate_device *device, ablate_tensor out, ablate_function function, ablate_tensor x,
                ablate_tensor y, float c) {
    const map_job job = {out.data, function, x.data,
                         function < ABLATE_SQRT ? read_operand(y) : (operand){0}, c};
    cpu_for(device, (cpu_loop){map_part, &job, ablate_tensor_count(out), CPU_GRAIN});
}

static void fill_strided(ablate_device *device, ablate_tensor out, int64_t first, int64_t stride,
                         int64_t count, float value) {
    (void)device;
    float *elements = out.data;
    for (int64_t i = 0; i < count; i++) {
        elements[first + i * stride] = value;
    }
}

typedef struct random_job {
    float *out;
    ablate_key key;
    float (*draw)(ablate_key key, uint64_t i);
    float shift, scale;
} random_job;

static void draw_part(const void *argument, const cpu_part *part) {
    const random_job job = *(const random_job *)argument;
    for (int64_t i = part->first; i < part->end; i++) {
        job.out[i] = job.shift + job.scale * job.draw(job.key, (uint64_t)i);
    }
}

static void fill_uniform(ablate_device *device, ablate_tensor out, ablate_key key, float low,
                         float high) {
    const random_job job = {out.data, key, ablate_random_uniform, low, high - low};
    cpu_for(device, (cpu_loop){draw_part, &job, ablate_tensor_count(out), CPU_GRAIN});
}

static void fill_normal(ablate_device *device, ablate_tensor out, ablate_key key, float deviation) {
    const random_job job = {out.data, key, ablate_random_normal, 0, deviation};
    cpu_for(device, (cpu_loop){draw_part, &job, ablate_tensor_count(out), CPU_GRAIN});
}

static void take_rows(ablate_device *device, ablate_tensor out, ablate_tensor x,
                      ablate_tensor rows) {
    (void)device;
    const int32_t *indices = rows.data;
    const int64_t count = ablate_tensor_count(rows);
    for (int64_t i = 0; i < count; i++) {
        assert(indices[i] >= 0 && indices[i] < x.shape[0]);
        const ablate_tensor row = ablate_tensor_at(x, indices[i]);
        const size_t bytes = ablate_tensor_bytes(row);
        memcpy((char *)out.data + (size_t)i * bytes, row.data, bytes);
    }
}

static double total(const float *x, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += x[i];
    }
    return sum;
}

static void reduce(ablate_tensor out, ablate_tensor x, double (*measure)(const float *, int64_t)) {
    const int64_t parts = ablate_tensor_count(out);
    for (int64_t i = 0; i < parts; i++) {
        const int64_t count = ablate_tensor_count(x) / parts;
        ((float *)out.data)[i] = (float)measure((const float *)x.data + i * count, count);
    }
}

static void sum(ablate_device *device, ablate_tensor out, ablate_tensor x) {
    (void)device;
    reduce(out, x, total);
}

static void norm(ablate_device *device, ablate_tensor out, ablate_tensor x) {
    (void)device;
    reduce(out, x, cpu_length);
}

static void rescale_entry(ablate_tensor entry, float target, float epsilon) {
    float *x = entry.data;
    const int64_t count = ablate_tensor_count(entry);
    const double divisor = cpu_length(x, count) + epsilon;
    const float scale = divisor == 0 ? 1 : (float)(target / divisor);
    for (int64_t i = 0; i < count; i++) {
        x[i] *= scale;
    }
}

static void rescale(ablate_device *device, const ablate_tensor *tensors, const float *norms,
                    int count, float epsilon) {
    (void)device;
    for (int i = 0; i < count; i++) {
        for (int64_t entry = 0; entry < tensors[i].shape[0]; entry++) {
            rescale_entry(ablate_tensor_at(tensors[i], entry), norms[i], epsilon);
        }
    }
}

static double log_sum_exp(const float *logits, int64_t count) {
    float top = logits[0];
    for (int64_t i = 1; i < count; i++) {
        top = larger(top, logits[i]);
    }
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += expf(logits[i] - top);
    }
    return top + log(sum);
}

static void cross_entropy(ablate_device *device, ablate_tensor losses, ablate_tensor grad,
                          ablate_tensor logits, ablate_tensor targets, float scale) {
    (void)device;
    const int64_t classes = logits.shape[1];
    for (int64_t row = 0; row < logits.shape[0]; row++) {
        const float *logit = (const float *)logits.data + row * classes;
        const float *target = (const float *)targets.data + row * classes;
        const double normaliser = log_sum_exp(logit, classes);
        const double mass = total(target, classes); /* need not be 1 */
        double loss = 0;
        for (int64_t i = 0; i < classes; i++) {
            const double log_chance = logit[i] - normaliser;
            loss -= target[i] * log_chance;
            if (grad.data) {
                ((float *)grad.data)[row * classes + i] =
                    scale * (float)(mass * exp(log_chance) - target[i]);
            }
        }
        ((float *)losses.data)[row] = (float)loss;
    }
}

typedef struct adam_job {
    float *weights, *mean, *square;
    const float *grads;
    ablate_adam_rule rule;
} adam_job;

CPU_VECTORISED static void adam_part(const void *argument, const cpu_part *part) {
    const adam_job job = *(const adam_job *)argument;
    const ablate_adam_rule rule = job.rule;
    for (int64_t i = part->first; i < part->end; i++) {
        const float g = job.grads[i];
        const float mean = (float)rule.beta1 * job.mean[i] + (float)(1 - rule.beta1) * g;
        const float square = (float)rule.beta2 * job.square[i] + (float)(1 - rule.beta2) * (g * g);
        const float direction = mean / (sqrtf(square) + (float)rule.epsilon);
        job.mean[i] = mean;
        job.square[i] = square;
        job.weights[i] = (float)(1 - rule.decay) * job.weights[i] - (float)rule.rate * direction;
    }
}

static void adam(ablate_device *device, ablate_tensor weights, ablate_tensor mean,
                 ablate_tensor square, ablate_tensor grads, ablate_adam_rule rule) {
    const adam_job job = {weights.data, mean.data, square.data, grads.data, rule};
    cpu_for(device, (cpu_loop){adam_part, &job, ablate_tensor_count(weights), CPU_GRAIN});
}

typedef struct sgd_job {
    float *weights, *velocity;
    const float *grads;
    ablate_sgd_rule rule;
} sgd_job;

CPU_VECTORISED static void sgd_part(const void *argument, const cpu_part *part) {
    const sgd_job job = *(const sgd_job *)argument;
    const ablate_sgd_rule rule = job.rule;
    for (int64_t i = part->first; i < part->end; i++) {
        const float w = job.weights[i];
        const float g = job.grads[i];
        const float v = (float)rule.momentum * job.velocity[i] + g + (float)rule.l2 * w;
        job.velocity[i] = v;
        job.weights[i] =
            (float)rule.by_weights * w + (float)rule.by_grads * g + (float)rule.by_velocity * v;
    }
}

static void sgd(ablate_device *device, ablate_tensor weights, ablate_tensor velocity,
                ablate_tensor grads, ablate_sgd_rule rule) {
    const sgd_job job = {weights.data, velocity.data, grads.data, rule};
    cpu_for(device, (cpu_loop){sgd_part, &job, ablate_tensor_count(weights), CPU_GRAIN});
}

const ablate_tensor_ops cpu_tensor_ops = {
    .combine = combine,
    .map = map,
    .fill_strided = fill_strided,
    .fill_uniform = fill_uniform,
    .fill_normal = fill_normal,
    .take_rows = take_rows,
    .sum = sum,
    .norm = norm,
    .rescale = rescale,
    .orthogonalize = cpu_orthogonalize,
    .matmul = cpu_matmul,
    .cross_entropy = cross_entropy,
    .adam = adam,
    .sgd = sgd,
};
