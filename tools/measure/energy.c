#include "measure/protocols.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "measure/energy_rules.h"

#include <math.h>

static const double tick_poll_s = 0.005, tick_limit_s = 1, idle_sample_s = 0.25;

typedef struct meter {
    pass *run;
    const energy_protocol *protocol;
    nvml_gpu gpu;
    energy_calibration shared;
    energy_window last_idle;
} meter;

typedef struct reading {
    double at, joules;
} reading;

/* The counter moves some ten times a second, so a reading at any other moment is out of date by an
 * unknown amount. Reading costs power, so it is done at the edges of windows only. */
static reading await_tick(const meter *self) {
    const double stale_j = nvml_read(self->gpu, NVML_ENERGY_J);
    const double limit = clock_seconds() + tick_limit_s;
    reading now;
    do {
        pass_sleep(self->run, tick_poll_s);
        now.joules = nvml_read(self->gpu, NVML_ENERGY_J);
        now.at = clock_seconds();
    } while (now.joules == stale_j && now.at < limit && pass_goes_on(self->run));
    return now;
}

/* Ends the window that began with that reading, and notes it. */
static void end_window(const meter *self, energy_window *window, reading start, const char *kind) {
    const reading end = await_tick(self);
    window->seconds = end.at - start.at;
    window->start_j = start.joules;
    window->end_j = end.joules;
    pass_note(self->run,
              json_pack("{s:[{s:s, s:f, s:o?, s:I, s:o*, s:o*}]}", "windows", "kind", kind,
                        "seconds", window->seconds, "joules", json_real(end.joules - start.joules),
                        "calls", (json_int_t)window->calls, "use_percent",
                        json_real(window->use_percent), "processes", json_real(window->processes)));
}

static energy_window new_window(void) {
    return (energy_window){.use_percent = NAN, .processes = NAN};
}

static energy_window measure_idle(meter *self) {
    energy_window window = new_window();
    pass_sleep(self->run, self->protocol->settle_s);
    const reading start = await_tick(self);
    double left_s = self->protocol->idle_s;
    do {
        pass_sleep(self->run, fmin(left_s, idle_sample_s));
        window.use_percent = fmax(window.use_percent, nvml_read(self->gpu, NVML_USE_PERCENT));
        window.processes = fmax(window.processes, nvml_read(self->gpu, NVML_PROCESSES));
        left_s = start.at + self->protocol->idle_s - clock_seconds();
    } while (left_s > 0 && pass_goes_on(self->run));
    end_window(self, &window, start, "idle");
    return self->last_idle = window;
}

static reference_matmul run_reference(const meter *self, double seconds) {
    json_auto_t *reply =
        pass_ask(self->run, json_pack("{s:s, s:f}", "do", "reference", "seconds", seconds));
    const reference_matmul load = {member_number(reply, "tflop"), member_number(reply, "seconds"),
                                   member_is_true(reply, "exact")};
    return load;
}

static void measure_reference(meter *self) {
    run_reference(self, 0); /* loads the kernels */
    flanked_window *windows = &self->shared.reference;
    *windows = (flanked_window){.before = measure_idle(self), .work = new_window()};
    const reading start = await_tick(self);
    const reference_matmul load = self->shared.load =
        run_reference(self, self->protocol->reference_s);
    windows->work.calls = 1;
    end_window(self, &windows->work, start, "reference");
    windows->after = measure_idle(self);
    pass_note(self->run,
              json_pack("{s:{s:o?, s:o?, s:b}}", "reference", "tflop_per_s",
                        json_real(load.tflop / load.seconds), "j_per_tflop",
                        json_real(energy_net_joules(windows) / load.tflop), "exact", load.exact));
}

/* Its second idle window follows the warm-up. */
static void measure_control(meter *self) {
    flanked_window *windows = &self->shared.control;
    *windows = (flanked_window){.before = self->last_idle, .work = new_window()};
    const reading start = await_tick(self);
    do {
        json_decref(pass_ask(self->run, json_pack("{s:s}", "do", "nothing")));
        windows->work.calls++;
    } while (clock_seconds() < start.at + self->protocol->control_s && pass_goes_on(self->run));
    end_window(self, &windows->work, start, "control");
}

/* The first trial loads the kernels, and the others give the time to expect. */
static trial_window warm_up(const meter *self, const plan_setting *setting) {
    const trial_window first = pass_train(self->run, setting, (window_length){0, 1});
    return first.failure
               ? first
               : pass_train(self->run, setting, (window_length){0, self->protocol->window.trials});
}

/* Frees `fields`. */
static void note_setting(pass *run, const plan_setting *setting, json_t *fields) {
    json_t *row = pass_describe_setting(run, setting);
    json_object_update_new(row, fields);
    pass_note(run, json_pack("{s:[o]}", "settings", row));
}

static json_t *measure_setting(meter *self, const plan_setting *setting, double timed_s) {
    energy_method method = {{.before = self->last_idle, .work = new_window()}, .timed_s = timed_s};
    flanked_window *windows = &method.windows;
    const reading start = await_tick(self);
    const trial_window trials = pass_train(self->run, setting, self->protocol->window);
    windows->work.calls = trials.trials;
    method.median_s = trials.median_s;
    end_window(self, &windows->work, start, "setting");
    windows->after = measure_idle(self);
    if (trials.failure) {
        return json_pack("{s:s}", "void", trials.failure);
    }
    const char *flaw = energy_flaw(&self->shared, &method);
    return json_pack(
        "{s:s*, s:o*, s:I, s:o?, s:o?, s:o?}", "void", flaw, flaw ? "voided_trial_j" : "trial_j",
        json_real(energy_trial_joules(&self->shared, &method)), "trials", (json_int_t)trials.trials,
        "median_s", json_real(trials.median_s), "active_w", json_real(energy_watts(windows->work)),
        "idle_w", json_real(energy_idle_watts(windows)));
}

static void measure_all(meter *self, const plan_setting *const *settings, size_t count) {
    terminal_say("Measuring the idle GPU, the reference and empty calls on %s.",
                 self->shared.device);
    if (self->protocol->reference_s > 0) {
        measure_reference(self);
    } else {
        measure_idle(self);
    }
    measure_control(self);
    AUTO_FREE trial_window *warm = memory_new(count, sizeof *warm);
    for (size_t i = 0; i < count; i++) {
        warm[i] = warm_up(self, settings[i]);
    }
    self->shared.control.after = measure_idle(self);
    for (size_t i = 0; i < count && pass_goes_on(self->run); i++) {
        terminal_say("[%zu/%zu] Measuring %s.", i + 1, count, settings[i]->name);
        note_setting(self->run, settings[i],
                     warm[i].failure ? json_pack("{s:s}", "void", warm[i].failure)
                                     : measure_setting(self, settings[i], warm[i].median_s));
    }
}

/* Why nothing can be measured, or NULL. */
static const char *find_obstacle(const meter *self) {
    if (!self->gpu.handle) {
        return "the device is no GPU that NVML can read";
    }
    const double first_j = nvml_read(self->gpu, NVML_ENERGY_J);
    if (isnan(first_j)) {
        return "the GPU has no energy counter";
    }
    return await_tick(self).joules == first_j ? "the energy counter stands still" : NULL;
}

void energy_measure(pass *run, const plan_setting *const *settings, size_t count,
                    const energy_protocol *protocol) {
    meter self = {run, protocol, pass_gpu(run), {pass_device_name(run)}};
    pass_note(run,
              json_pack("{s:{s:f, s:f, s:f, s:f, s:f, s:I}}", "protocol", "settle_s",
                        protocol->settle_s, "idle_s", protocol->idle_s, "reference_s",
                        protocol->reference_s, "control_s", protocol->control_s, "window_s",
                        protocol->window.seconds, "trials", (json_int_t)protocol->window.trials));
    if (!pass_goes_on(run)) {
        return;
    }
    const char *reason = find_obstacle(&self);
    if (!reason) {
        measure_all(&self, settings, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        note_setting(run, settings[i], json_pack("{s:s}", "void", reason));
    }
}
