/* The matmul check, and the burn that repeats it for longer. Inputs are standard normal: a GPU
 * draws less power, and so runs faster, on zeros and other regular data. */
#include "probe/subject.h"

#include "base/clock.h"

#include <time.h>

enum { VERIFIED_ENTRIES = 16, KEY_A = 1, KEY_B = 2, MOST_ENQUEUED = 256 };
/* The host waits for the device once in this time, which costs the rate under 0.1%. */
static const double batch_s = 0.05;
/* In standard deviations of an entry. Rounding to bf16 stays under 0.02. */
static const double tolerance = 0.05;

/* In the device's 16-bit format if it has the probe family, else in fp32. */
typedef struct product {
    subject *own;
    int64_t side;
    ablate_tensor a, b, out;
    int batch;
} product;

const char *product_format(subject *self) {
    return self->probe ? self->probe->half_format(self->handle) : "fp32";
}

static ablate_tensor take_matrix(subject *self, ablate_key key) {
    ablate_tensor matrix = ABLATE_SHAPE(self->run->sizes.side, self->run->sizes.side);
    matrix.data = subject_take(self, ablate_tensor_bytes(matrix) / (self->probe ? 2 : 1));
    if (matrix.data && self->probe) {
        self->probe->fill_halves(self->handle, matrix.data, ablate_tensor_count(matrix), key);
    } else if (matrix.data) {
        self->tensor->fill_normal(self->handle, matrix, key, 1);
    }
    return matrix;
}

/* Returns the time at which they had ended. */
static double multiply(const product *self, int times) {
    subject *own = self->own;
    for (int i = 0; i < times; i++) {
        if (own->probe) {
            own->probe->multiply_halves(own->handle, self->out.data, self->a.data, self->b.data,
                                        self->side);
        } else {
            own->tensor->matmul(own->handle, self->out, self->a, self->b, 0, 1, 0, ABLATE_FP32);
        }
    }
    return subject_drain(own);
}

static bool prepare(product *self, subject *own) {
    *self = (product){own, own->run->sizes.side};
    self->a = take_matrix(own, KEY_A);
    self->b = take_matrix(own, KEY_B);
    self->out = take_matrix(own, 0);
    if (!self->out.data) {
        return false;
    }
    const double loaded = multiply(self, 1);
    const double once = multiply(self, 1) - loaded;
    self->batch = (int)fmin(fmax(batch_s / once, 1), MOST_ENQUEUED);
    return !isnan(once);
}

static double entry_found(const product *self, int64_t index) {
    const subject *own = self->own;
    if (own->probe) {
        return own->probe->read_half(own->handle, self->out.data, index);
    }
    float value = 0;
    own->run->backend->download(own->handle, &value, (float *)self->out.data + index, sizeof value);
    return value;
}

/* The host draws the same inputs, so it need not trust the device for any of them. */
static bool is_right(const product *self) {
    const uint64_t side = (uint64_t)self->side;
    for (uint64_t i = 0; i < VERIFIED_ENTRIES; i++) {
        const uint64_t index = ablate_random_bits(0, i) % (side * side);
        const uint64_t column = index % side;
        double expected = 0;
        for (uint64_t k = 0; k < side; k++) {
            expected += (double)ablate_random_normal(KEY_A, index - column + k) *
                        ablate_random_normal(KEY_B, k * side + column);
        }
        if (!(fabs(entry_found(self, (int64_t)index) - expected) <
              tolerance * sqrt((double)side))) {
            return false;
        }
    }
    return true;
}

/* Multiplies for `least_s`, and beyond that while the burn lasts. */
static void sustain(subject *self, probe_figure figure, double least_s) {
    const probe_check check = probe_figures[figure].check;
    product job;
    if (prepare(&job, self)) {
        const double start = clock_seconds();
        double seconds = 0;
        double products = 0;
        do {
            seconds = multiply(&job, job.batch) - start;
            products += job.batch;
        } while (!isnan(seconds) && (seconds < least_s || self->run->burning));
        self->figures[figure] = 2 * pow((double)job.side, 3) * products / seconds / 1e12;
        if (is_right(&job)) {
            subject_judge(self, check, VERDICT_OK, "%s, side %d, for %g s", product_format(self),
                          (int)job.side, least_s);
        } else {
            subject_judge(self, check, VERDICT_INVALID, "the product is wrong");
        }
    }
    subject_finish(self, check);
}

void check_matmul(subject *self) {
    sustain(self, FIGURE_MATMUL, self->run->request->matmul_s);
}

static void burn(subject *self) {
    sustain(self, FIGURE_BURN, self->run->request->burn_s);
}

static void sleep_until(double time) {
    for (double left = 0; (left = time - clock_seconds()) > 0;) {
        (void)nanosleep(&(struct timespec){.tv_nsec = (long)(fmin(left, 0.5) * 1e9)}, NULL);
    }
}

static void read_gauges(readings *seen, nvml_gpu gpu) {
    seen->clock_mhz = fmin(seen->clock_mhz, nvml_read(gpu, NVML_CLOCK_MHZ));
    seen->temperature_c = fmax(seen->temperature_c, nvml_read(gpu, NVML_TEMPERATURE_C));
    seen->power_w = fmax(seen->power_w, nvml_read(gpu, NVML_POWER_W));
    const double reasons = nvml_read(gpu, NVML_THROTTLE_REASONS);
    if (!isnan(reasons)) {
        const nvml_throttle held = nvml_throttle_of(reasons);
        seen->power_capped = fmax(seen->power_capped, 0) + held.power_cap;
        seen->heat = fmax(seen->heat, 0) + held.heat;
        seen->hardware = fmax(seen->hardware, 0) + held.hardware;
    }
}

/* From a thread of its own, since a GPU would idle while its thread waited for the driver. */
static void watch_burn(probe_run *run) {
    const double start = clock_seconds();
    for (int sample = 1; sample <= run->burn_samples; sample++) {
        sleep_until(start + run->request->burn_s * sample / run->burn_samples);
        for (size_t i = 0; i < run->count; i++) {
            read_gauges(&run->subjects[i].seen, run->subjects[i].gpu);
        }
    }
    run->burning = false;
}

static void judge_burn(subject *self) {
    const readings *seen = &self->seen;
    self->figures[FIGURE_CLOCK] = seen->clock_mhz;
    self->figures[FIGURE_TEMPERATURE] = seen->temperature_c;
    self->figures[FIGURE_POWER] = seen->power_w;
    self->figures[FIGURE_POWER_CAPPED] = seen->power_capped;
    self->figures[FIGURE_HEAT_THROTTLED] = seen->heat;
    self->figures[FIGURE_HARDWARE_THROTTLED] = seen->hardware;
    const double seconds = self->run->request->burn_s;
    const int samples = self->run->burn_samples;
    const bool throttled = seen->heat > 0 || seen->hardware > 0;
    if (isnan(seen->heat)) {
        subject_judge(self, CHECK_BURN, VERDICT_OK, "for %g s; throttling cannot be read", seconds);
    } else {
        subject_judge(self, CHECK_BURN, throttled ? VERDICT_WARNING : VERDICT_OK,
                      "%s%d sample%s in %g s", throttled ? "throttled; " : "", samples,
                      plural((size_t)samples), seconds);
    }
}

void check_burn(probe_run *run) {
    for (size_t i = 0; i < run->count; i++) {
        run->subjects[i].seen = (readings){NAN, NAN, NAN, NAN, NAN, NAN};
    }
    run->burn_samples = (int)ceil(run->request->burn_s);
    run->burning = true;
    subjects_together(run, burn, watch_burn);
    for (size_t i = 0; i < run->count; i++) {
        if (run->subjects[i].verdicts[CHECK_BURN] == VERDICT_OK) {
            judge_burn(&run->subjects[i]);
        }
    }
}
