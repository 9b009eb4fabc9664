#include "slurm/slurm.h"

#include "base/memory.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "plan/syntax.h"

#include <errno.h>
#include <regex.h>
#include <string.h>

enum { DEFAULT_ARRAY_LIMIT = 1001 };

static size_t number_after(const char *report, const char *name, size_t otherwise) {
    const char *found = strstr(report, name);
    if (!found) {
        return otherwise;
    }
    found += strlen(name);
    char *end = NULL;
    const char *digits = found + strspn(found, " =");
    const size_t number = strtoul(digits, &end, 10);
    return end == digits ? otherwise : number;
}

/* MaxArraySize bounds the index, and max_array_tasks the count; indices from 0 meet both. */
size_t slurm_array_limit(void) {
    AUTO(text) report = {0};
    char *const words[] = {"scontrol", "show", "config", NULL};
    (void)spawn_run((spawn_request){words, .errors = SPAWN_NO_FILE}, &report);
    const size_t size = number_after(text_string(&report), "MaxArraySize", DEFAULT_ARRAY_LIMIT);
    const size_t tasks = number_after(text_string(&report), "max_array_tasks", size);
    return tasks < size ? tasks : size;
}

ablate_status slurm_submit(char **job_id, const char *script_path, const strings *options,
                           ablate_error *error) {
    AUTO(text) answer = {0};
    AUTO(strings) words = string_split("sbatch --parsable", " ");
    strings_extend(&words, options);
    strings_add(&words, script_path);
    const int failure = spawn_run((spawn_request){words.items}, &answer);
    const int cause = errno;
    /* "ID" or "ID;CLUSTER", perhaps after lines that the site adds. */
    AUTO(strings) lines = string_split(text_string(&answer), "\n");
    const char *last = lines.count ? lines.items[lines.count - 1] : "";
    *job_id = failure ? NULL : string_slice(last, strcspn(last, ";"));
    if (failure > 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "sbatch did not accept the job");
    }
    if (failure) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "cannot run sbatch: %s\nsubmit from a machine that has Slurm, or use "
                           "'ablate run --shard I/N'",
                           strerror(cause));
    }
    return ABLATE_OK;
}

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_plain(const char *word) {
    return *word && !word[strspn(word, LETTERS_AND_DIGITS "_-+=.,:/@%")];
}

static bool matches(const char *word, const char *pattern) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0) {
        return false;
    }
    const bool found = regexec(&compiled, word, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static void add_shell_word(text *script, const char *word) {
    if (is_plain(word)) {
        text_add(script, word);
        return;
    }
    text_add_char(script, '\'');
    for (; *word; word++) {
        text_add(script, *word == '\'' ? "'\\'" : "");
        text_add_char(script, *word);
    }
    text_add_char(script, '\'');
}

/* sbatch reads quotes and backslashes in its own way: a backslash escapes everywhere. */
static void add_option(text *script, const char *option) {
    const size_t name_length = strcspn(option, "=") + (strchr(option, '=') != NULL);
    const char *quote = is_plain(option) ? "" : "\"";
    text_printf(script, "#SBATCH %.*s%s", (int)name_length, option, quote);
    for (const char *at = option + name_length; *at; at++) {
        text_add(script, strchr("\"\\", *at) ? "\\" : "");
        text_add_char(script, *at);
    }
    text_printf(script, "%s\n", quote);
}

static ablate_status check_resources(const slurm_resources *wanted, ablate_error *error) {
    const struct {
        const char *flag, *value, *pattern, *form;
    } rows[] = {
        {"partition", wanted->partition, ".", "a name"},
        {"account", wanted->account, ".", "a name"},
        {"gpus", wanted->gpus, "^([[:alnum:]_.-]+:)?[0-9]+$",
         "a count or TYPE:COUNT, as in h100:2"},
        {"time", wanted->time, "^([0-9]+-)?[0-9]+(:[0-9]+){0,2}$",
         "minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, as in 1:30:00"},
        {"memory", wanted->memory, "^[0-9]+([KMGTkmgt]B?)?$", "a size such as 16G"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].value && !matches(rows[i].value, rows[i].pattern)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "--%s takes %s, not '%.80s'", rows[i].flag,
                               rows[i].form, rows[i].value);
        }
    }
    return ABLATE_OK;
}

static void add_if_given(strings *options, const char *prefix, const char *value) {
    if (value) {
        strings_printf(options, "%s%s", prefix, value);
    }
}

/* The path is a pattern, in which % is special. */
static char *log_option(const char *folder) {
    text option = {0};
    text_add(&option, "--output=");
    for (; *folder; folder++) {
        text_add(&option, *folder == '%' ? "%" : "");
        text_add_char(&option, *folder);
    }
    text_add(&option, "/task-%a.log");
    return text_take(&option);
}

static strings gather_options(const slurm_job *job) {
    const slurm_resources *wanted = &job->resources;
    strings options = {0};
    add_if_given(&options, "--job-name=", job->name);
    strings_adopt(&options, job->at_once
                                ? string_printf("--array=0-%zu%%%zu", job->tasks - 1, job->at_once)
                                : string_printf("--array=0-%zu", job->tasks - 1));
    add_if_given(&options, "--partition=", wanted->partition);
    add_if_given(&options, "--account=", wanted->account);
    add_if_given(&options, "--gres=gpu:", wanted->gpus);
    add_if_given(&options, "--time=", wanted->time);
    add_if_given(&options, "--mem=", wanted->memory);
    if (wanted->cpus) {
        strings_printf(&options, "--cpus-per-task=%lld", (long long)wanted->cpus);
    }
    strings_add(&options, "--nodes=1");
    strings_add(&options, "--ntasks=1");
    strings_add(&options, "--requeue");
    strings_add(&options, "--open-mode=append");
    strings_adopt(&options, log_option(job->frozen_folder));
    strings_extend(&options, &job->more_options);
    return options;
}

static ablate_status add_options(text *script, const strings *options, ablate_error *error) {
    for (size_t i = 0; i < options->count; i++) {
        const char *option = options->items[i];
        if (syntax_has_control_character(option) || strchr(option, '\n')) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "Slurm cannot take a control character, as in '%.200s'", option);
        }
        if (!matches(option, "^--[a-z][a-z0-9-]*(=|$)")) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "--sbatch takes --NAME or --NAME=VALUE, not '%.80s'", option);
        }
        add_option(script, option);
    }
    return ABLATE_OK;
}

/* With `exec`, Slurm's signals reach the runner itself. */
static void add_commands(text *script, const slurm_job *job) {
    text_add(script, "\nset -eu\ncd ");
    add_shell_word(script, job->working_folder);
    text_add(script, "\nunset ABLATE_PLUGIN_PATH # its plugins are among the frozen ones\n"
                     "export ABLATE_DATA=");
    add_shell_word(script, job->data_folder);
    text_add(script, "\nexec ");
    add_shell_word(script, job->frozen_folder);
    text_add(script, "/ablate run");
    for (size_t i = 0; i < job->arguments.count; i++) {
        text_add(script, " \\\n    ");
        add_shell_word(script, job->arguments.items[i]);
    }
    text_printf(script, " \\\n    --shard \"$SLURM_ARRAY_TASK_ID/%zu\"\n", job->tasks);
}

ablate_status slurm_write_script(text *script, strings *options, const slurm_job *job,
                                 ablate_error *error) {
    if (strchr(job->frozen_folder, '\\')) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: Slurm cannot name logs in a path with a backslash; choose another "
                           "with --out",
                           job->frozen_folder);
    }
    text_add(script, "#!/bin/sh\n");
    TRY(check_resources(&job->resources, error));
    *options = gather_options(job);
    TRY(add_options(script, options, error));
    add_commands(script, job);
    return ABLATE_OK;
}
