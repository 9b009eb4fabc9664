/* A stand-in for a training script: `mock_trainer SEED TRICK RATE [WORD...]`.
 *
 * It notes the trial, "TRICK-RATE-SEED", in the file `calls`, and prints metrics that depend on
 * nothing else. A file in `orders/` named after the trial, or after "TRICK-RATE", makes it
 * misbehave without changing any trial's identity. */
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LONGEST = 512 };

static void append_line(const char *path, const char *line) {
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (file < 0 || dprintf(file, "%s\n", line) < 0) {
        abort();
    }
    close(file);
}

static bool read_order(char order[LONGEST], const char *name) {
    char path[2 * LONGEST];
    snprintf(path, sizeof path, "orders/%s", name);
    FILE *file = fopen(path, "r");
    if (!file) {
        return false;
    }
    order[fread(order, 1, LONGEST - 1, file)] = '\0';
    fclose(file);
    return true;
}

/* Uniform in [-0.5, 0.5). */
static double noise(const char *trial, uint64_t stream) {
    uint64_t state = stream;
    for (const char *at = trial; *at; at++) {
        state = (state + (unsigned char)*at) * 0x9e3779b97f4a7c15U;
        state ^= state >> 29U;
    }
    return ((double)((state * 0xbf58476d1ce4e5b9U) >> 11U) * 0x1p-53) - 0.5;
}

/* With the trick the best rate is 0.1; without, it is 0.4 and a point worse. The test data alone
 * favours 0.8, so a choice made on it shows. */
static void print_metrics(const char *trial, bool trick, double rate) {
    double distance = log2(rate / (trick ? 0.1 : 0.4));
    double truth = (trick ? 61 : 60) - (distance * distance);
    printf("{\"accuracy\": %.6f, \"val_accuracy\": %.6f}\n",
           truth + (rate == 0.8 ? 20 : 0) + (0.4 * noise(trial, 1)),
           truth + (0.4 * noise(trial, 2)));
}

static void note_own_id(void) {
    char id[32];
    snprintf(id, sizeof id, "%d", (int)getpid());
    append_line("pids", id);
}

/* The alarm only keeps a failing test from leaving processes for good. */
static _Noreturn void hang(void) {
    signal(SIGTERM, SIG_IGN);
    alarm(120);
    note_own_id();
    for (;;) {
        pause();
    }
}

/* A child in this process group, and an orphan in a session of its own. */
static void start_family(void) {
    if (fork() == 0) {
        hang();
    }
    if (fork() == 0) {
        if (setsid() > 0 && fork() == 0) {
            hang();
        }
        _exit(0);
    }
}

static void await_gate(void) {
    alarm(120);
    note_own_id();
    while (access("gate", F_OK) != 0) {
        usleep(1000);
    }
}

static void show_surroundings(int count, char **words) {
    for (int i = 0; i < count; i++) {
        printf("word <%s>\n", words[i]);
    }
    const char *gpus = getenv("CUDA_VISIBLE_DEVICES");
    char line[LONGEST];
    snprintf(line, sizeof line, "<%s>", gpus ? gpus : "unset");
    append_line("gpus", line);
    fputs("a remark\n", stderr);
}

static void obey(const char *order, int count, char **words) {
    if (strstr(order, "show")) {
        show_surroundings(count, words);
    }
    if (strstr(order, "family")) {
        start_family();
    }
    if (strstr(order, "gate")) {
        await_gate();
    }
    if (strstr(order, "hang")) {
        hang();
    }
    if (strstr(order, "write")) {
        append_line(words[count - 1], "more");
    }
    for (int i = 0; strstr(order, "chatter") && i < 20000; i++) {
        printf("{\"accuracy\": 1}\n");
    }
    if (strstr(order, "abort")) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        abort();
    }
}

int main(int argc, char **argv) {
    if (argc < 4) {
        return 2;
    }
    char setting[LONGEST / 2];
    char trial[LONGEST];
    snprintf(setting, sizeof setting, "%s-%s", argv[2], argv[3]);
    snprintf(trial, sizeof trial, "%s-%s", setting, argv[1]);
    append_line("calls", trial);
    char order[LONGEST] = "";
    if (!read_order(order, trial)) {
        read_order(order, setting);
    }
    if (strncmp(order, "print ", 6) == 0) {
        return fputs(order + 6, stdout) < 0;
    }
    /* As under `tee`, another process prints the metrics after this one has ended. */
    pid_t first = getpid();
    if (strstr(order, "handover") && fork() != 0) {
        return 0;
    }
    while (getppid() == first) {
        usleep(1000);
    }
    obey(order, argc, argv);
    print_metrics(trial, strcmp(argv[2], "true") == 0, strtod(argv[3], NULL));
    if (strstr(order, "fail")) {
        fputs("Traceback:\nValueError: no good\n\n", stderr);
        return 3;
    }
    return 0;
}
