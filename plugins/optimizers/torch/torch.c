/* Any torch.optim.Optimizer, on the engine's own weights and gradients. Each hook calls the method
 * of its name in bridge.py. An option of the type PYTHON makes the host train inside the user's
 * Python, so the interpreter is looked up in the process and never linked. */
#include <ablate/optimizer.h>

#include <dlfcn.h>
#include <string.h>

static const char bridge_source[] = {
#include "bridge.inc"
    0};

/* Of Python's stable ABI. */
typedef struct python_object python_object;
typedef struct python {
    int (*lock)(void);
    void (*unlock)(int);
    python_object *(*import)(const char *name);
    python_object *(*call)(python_object *object, const char *method, const char *format, ...);
    python_object *(*build)(const char *format, va_list arguments);
    int (*parse)(python_object *tuple, const char *format, ...);
    void (*release)(python_object *object);
    void (*print_error)(void);
} python;

typedef struct torch {
    const char *class, *arg;
    int filters;
    int64_t renewing_batches;

    python api;
    python_object *bridge;
    unsigned long long result[2]; /* of the last call */
    bool has_begun;
} torch;

static const char *const filter_shapes[] = {"auto", "4d", "matrix", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(torch, class, PYTHON),
     .help = "Such as torch.optim.AdamW, or my_idea.py:MyOptimizer"},
    {ABLATE_OPTION(torch, arg, KEYWORDS), .preset = "",
     .help = "Its keyword arguments, as Python literals: arg.betas = (0.9, 0.95)"},
    {ABLATE_OPTION(torch, filters, CHOICE), .preset = "auto", .choices = filter_shapes,
     .help = "Show filters as [out, in, y, x] or as [out, rest]; auto: the latter for "
             "torch.optim.Muon"},
    {ABLATE_OPTION(torch, renewing_batches, INT), .preset = "50", .max = 1e9,
     .help =
         "If it has eval(): batches on which batch norms are measured anew after that; 0: none"},
    {0},
};

static bool look_up(void *function, const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

static bool find_python(python *api) {
    return look_up(&api->lock, "PyGILState_Ensure") &&
           look_up(&api->unlock, "PyGILState_Release") &&
           look_up(&api->import, "PyImport_ImportModule") &&
           look_up(&api->call, "PyObject_CallMethod") && look_up(&api->build, "Py_VaBuildValue") &&
           look_up(&api->parse, "PyArg_ParseTuple") && look_up(&api->release, "Py_DecRef") &&
           look_up(&api->print_error, "PyErr_Print");
}

static bool make_bridge(torch *self) {
    const python *api = &self->api;
    const int lock = api->lock();
    python_object *host = api->import("__main__");
    python_object *module =
        host ? api->call(host, "plugin_module", "ss", "torch", bridge_source) : NULL;
    self->bridge = module ? api->call(module, "Bridge", "O", host) : NULL;
    if (!self->bridge) {
        api->print_error();
    }
    api->release(module);
    api->release(host);
    api->unlock(lock);
    return self->bridge != NULL;
}

/* `format` is that of a tuple, for Py_BuildValue. */
static ablate_status call(torch *self, ablate_error *error, const char *method, const char *format,
                          ...) {
    const python *api = &self->api;
    const int lock = api->lock();
    va_list values;
    va_start(values, format);
    python_object *arguments = api->build(format, values);
    va_end(values);
    python_object *reply =
        arguments ? api->call(self->bridge, "call", "sO", method, arguments) : NULL;
    int status = ABLATE_FAILED;
    const char *message = "the call of Python failed";
    if (!reply ||
        !api->parse(reply, "isKK", &status, &message, &self->result[0], &self->result[1])) {
        api->print_error();
    }
    (void)ablate_fail(error, ABLATE_OK, "%s", message);
    api->release(reply);
    api->release(arguments);
    api->unlock(lock);
    return (ablate_status)status;
}

static unsigned long long address_of(const void *memory) {
    return (uintptr_t)memory;
}

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    torch *self = state;
    if (!find_python(&self->api)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "this command does not run Python; use 'run' or 'trial'");
    }
    if (!make_bridge(self)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it needs PyTorch, which cannot be imported");
    }
    trial->host->keep(trial, "has begun", &self->has_begun, sizeof self->has_begun);
    const void *stream =
        trial->backend->cuda_stream ? trial->backend->cuda_stream(trial->device) : NULL;
    ablate_status status = call(self, error, "configure", "(sssKi)", self->class, self->arg,
                                filter_shapes[self->filters], address_of(stream), trial->replicas);
    for (int32_t i = 0; i < group->param_count && status == ABLATE_OK; i++) {
        const ablate_param *param = group->params[i];
        const bool is_filter =
            param->role == ABLATE_ROLE_FILTERS || param->role == ABLATE_ROLE_STEM;
        status = call(self, error, "add_parameter", "(KKKiiK)", address_of(param->value.data),
                      address_of(param->grad.data), address_of(param->value.shape),
                      param->value.rank, is_filter, address_of(&param->frozen));
    }
    return status == ABLATE_OK ? call(self, error, "rehearse", "(d)", group->peak_lr) : status;
}

static void reset(void *state, ablate_trial *trial, const ablate_group *group) {
    ablate_error error;
    if (call(state, &error, "reset", "(Kd)", (unsigned long long)trial->seed, group->peak_lr)) {
        trial->host->fail(trial, error.message);
    }
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    ablate_error error;
    if (call(state, &error, "update", "(d)", group->lr)) {
        trial->host->fail(trial, error.message);
    }
}

static void enter_eval(void *state, ablate_trial *trial, const ablate_group *group) {
    (void)group;
    torch *self = state;
    ablate_error error;
    if (call(self, &error, "enter_eval", "()")) {
        trial->host->fail(trial, error.message);
    } else if (self->result[0] && self->renewing_batches) {
        trial->host->renew_statistics(trial, self->renewing_batches);
    }
}

static void leave_eval(void *state, ablate_trial *trial, const ablate_group *group) {
    (void)group;
    ablate_error error;
    if (call(state, &error, "leave_eval", "()")) {
        trial->host->fail(trial, error.message);
    }
}

static ablate_status save(void *state, const void **bytes, size_t *count, ablate_error *error) {
    torch *self = state;
    const ablate_status status = call(self, error, "save", "()");
    memcpy((void *)bytes, &self->result[0], sizeof *bytes);
    *count = self->result[1];
    return status;
}

static ablate_status restore(void *state, const void *bytes, size_t count, ablate_error *error) {
    return call(state, error, "restore", "(KK)", address_of(bytes), (unsigned long long)count);
}

static size_t own_bytes(void *state) {
    torch *self = state;
    ablate_error ignored;
    return call(self, &ignored, "own_bytes", "()") == ABLATE_OK ? self->result[0] : 0;
}

static void destroy(void *state) {
    const torch *self = state;
    if (self->bridge) {
        const int lock = self->api.lock();
        self->api.release(self->bridge);
        self->api.unlock(lock);
    }
}

static const ablate_optimizer hooks = {.setup = setup,
                                       .reset = reset,
                                       .update = update,
                                       .enter_eval = enter_eval,
                                       .leave_eval = leave_eval,
                                       .save = save,
                                       .restore = restore,
                                       .own_bytes = own_bytes};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "torch",
    .summary = "Any torch.optim.Optimizer, on the engine's own weights and gradients",
    .options = options,
    .state_size = sizeof(torch),
    .destroy = destroy,
};
