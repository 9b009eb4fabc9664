/* A trick that goes wrong on request. With AT_PREDICTION it is one that acts at prediction only. */
#include <ablate/trick.h>

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

typedef enum mode {
    NONE,
    CRASH,
    HANG,
    NOT_A_NUMBER,
    FAIL,
    REFUSE,
    CRASH_IN_SETUP,
    DAWDLE,
    CHATTER
} mode;

typedef struct fault {
    int mode;
    int64_t seed;
    const char *file;
} fault;

static const ablate_option options[] = {
    {ABLATE_OPTION(fault, mode, CHOICE), .preset = "none", .help = "What goes wrong",
     .choices = (const char *const[]){"none", "crash", "hang", "nan", "fail", "refuse",
                                      "crash_in_setup", "dawdle", "chatter", NULL}},
    {ABLATE_OPTION(fault, seed, INT), .preset = "1", .help = "On which seed"},
    {ABLATE_OPTION(fault, file, PATH), .preset = "/dev/null", .help = "A file that it could read"},
    {0},
};

static _Noreturn void crash(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    puts("last words");
    dprintf(STDERR_FILENO, "and a gasp\n");
    abort();
}

static void note(const char *path) {
    FILE *file = fopen(path, "ae");
    if (file) {
        fprintf(file, "%d\n", (int)getpid());
        fclose(file);
    }
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)trial;
    const fault *self = state;
    if (self->mode == CRASH_IN_SETUP) {
        crash();
    }
    if (self->mode == REFUSE) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "this shape does not suit the trick");
    }
    return ABLATE_OK;
}

static void strike(void *state, ablate_trial *trial) {
    const fault *self = state;
#ifndef AT_PREDICTION
    note("trainings");
#endif
    mode due = trial->seed == (uint64_t)self->seed ? (mode)self->mode : NONE;
#ifdef CALLS_RAND
    (void)rand(); /* NOLINT(cert-msc30-c,cert-msc50-cpp) */
#endif
    if (self->mode == CHATTER) {
        static volatile uint64_t careless; /* against the rules, but it works in a process */
        careless = trial->seed;
        usleep(100000);
        printf("this is seed %d\n", (int)careless);
    }
    if (due == CRASH) {
        crash();
    }
    if (due == HANG) {
        note("pids");
        sleep(120);
    }
    if (due == NOT_A_NUMBER) {
        ABLATE_COMBINE(trial, trial->weights, {NAN, trial->weights});
    }
    if (due == FAIL) {
        trial->host->fail(trial, "the device is gone");
    }
}

#ifdef AT_PREDICTION
#define NAME "late_fault"
static const ablate_trick hooks = {.prediction_only = true, .setup = setup, .enter_eval = strike};
#else
static struct sigaction hosts_action;
static atomic_bool signalled;

/* It may run on any thread, so no sleep can count on being interrupted. */
static void pass_on(int number) {
    hosts_action.sa_handler(number);
    signalled = true;
}

/* From the third step on, until SIGTERM comes. The file `go` turns that off. */
static void dawdle(void *state, ablate_trial *trial) {
    const fault *self = state;
    if (self->mode != DAWDLE || trial->seed != (uint64_t)self->seed || trial->step < 2 ||
        access("go", F_OK) == 0) {
        return;
    }
    (void)sigaction(SIGTERM, NULL, &hosts_action);
    signalled = false;
    if (hosts_action.sa_handler != SIG_DFL) {
        (void)sigaction(SIGTERM, &(struct sigaction){.sa_handler = pass_on}, NULL);
    }
    note("pids");
    for (int waited_ms = 0; !signalled && waited_ms < 120000; waited_ms++) {
        (void)poll(NULL, 0, 1);
    }
    (void)sigaction(SIGTERM, &hosts_action, NULL);
}

#define NAME "fault"
static const ablate_trick hooks = {.setup = setup, .after_init = strike, .after_update = dawdle};
#endif

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = NAME,
    .summary = "Goes wrong on request",
    .options = options,
    .state_size = sizeof(fault),
};
