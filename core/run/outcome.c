#include "run/outcome.h"

#include "base/memory.h"
#include "base/suggest.h"
#include "base/terminal.h"

#include <math.h>
#include <string.h>

enum { MOST_METRICS = 256 };

/* JSON has no NaN, so within a report this text stands for any number that is not finite. */
#define NOT_FINITE "NaN"

/* Frees `metrics`. */
static json_t *outcome_new(trial_status status, const char *cause, json_t *metrics) {
    char *line = cause && *cause ? terminal_safe(cause) : NULL;
    json_t *outcome = json_pack("{s:s, s:s*, s:o}", "status", trial_status_name(status), "cause",
                                line, "metrics", metrics);
    free(line);
    return outcome;
}

json_t *outcome_failed(trial_status status, const char *cause) {
    return outcome_new(status, cause, json_object());
}

json_t *outcome_of_training(const engine_result *result) {
    json_t *metrics = json_object();
    for (size_t i = 0; i < result->metric_count; i++) {
        if (isfinite(result->metrics[i].value)) {
            json_object_set_new(metrics, result->metrics[i].name,
                                json_real(result->metrics[i].value));
        }
    }
    return outcome_new(result->status, result->cause, metrics);
}

/* The length of the token at `at` if it is a number that a double cannot hold, else 0. */
static size_t non_finite_length(const char *at) {
    char *end = NULL;
    bool starts_number = *at && strchr("+-0123456789nNiI", *at);
    return starts_number && !isfinite(strtod(at, &end)) ? (size_t)(end - at) : 0;
}

static char *quote_non_finite(const char *line) {
    text quoted = {0};
    bool in_string = false;
    for (const char *at = line; *at;) {
        size_t length = in_string ? 0 : non_finite_length(at);
        if (length) {
            text_add(&quoted, "\"" NOT_FINITE "\"");
        } else {
            length = in_string && at[0] == '\\' && at[1] ? 2 : 1;
            in_string = in_string != (*at == '"');
            text_add_bytes(&quoted, at, length);
        }
        at += length;
    }
    return text_take(&quoted);
}

json_t *outcome_parse_report(const char *line) {
    if (line[strspn(line, " \t")] != '{') {
        return NULL;
    }
    char *quoted = quote_non_finite(line);
    json_t *report = json_loads(quoted, JSON_DECODE_INT_AS_REAL, NULL);
    free(quoted);
    return report;
}

/* {"test": {"loss": 1}} becomes {"test.loss": 1}. */
static json_t *flatten(json_t *report) {
    json_t *flat = json_object();
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(report, name, value) {
        const char *inner_name = NULL;
        json_t *inner = NULL;
        json_object_set(flat, name, value);
        json_object_foreach(value, inner_name, inner) {
            char *full_name = string_printf("%s.%s", name, inner_name);
            json_object_set(flat, full_name, inner);
            free(full_name);
        }
    }
    return flat;
}

/* A stray NaN among a program's diagnostics is no divergence. JavaScript writes NaN as null. */
static bool shows_divergence(const char *name, const json_t *value, const char *headline) {
    bool is_headline = headline && string_equal(name, headline);
    if (json_is_string(value) && string_equal_fold(json_string_value(value), NOT_FINITE)) {
        return is_headline || !headline || strstr(name, "loss");
    }
    return is_headline && json_is_null(value);
}

static char *describe_missing(json_t *metrics, const char *headline) {
    if (!headline || json_object_size(metrics) == 0) {
        return string_copy("its last JSON line holds no numbers");
    }
    strings names = {0};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(metrics, name, value) strings_add(&names, name);
    char *hint = suggest_hint(headline, &names);
    char *cause = string_printf("its last JSON line has no number '%s'%s", headline, hint);
    free(hint);
    strings_free(&names);
    return cause;
}

json_t *outcome_of_report(json_t *report, const char *headline) {
    json_t *flat = flatten(report);
    json_t *metrics = json_object();
    char *cause = NULL;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(flat, name, value) {
        bool has_room =
            json_object_size(metrics) < MOST_METRICS || (headline && string_equal(name, headline));
        if (json_is_number(value) && *name && has_room) {
            json_object_set(metrics, name, value);
        } else if (!cause && shows_divergence(name, value, headline)) {
            cause = string_printf("%s is not finite", name);
        }
    }
    trial_status status = cause ? TRIAL_DIVERGED : TRIAL_OK;
    if (!cause && (headline ? !json_object_get(metrics, headline) : !json_object_size(metrics))) {
        status = TRIAL_CRASHED;
        cause = describe_missing(metrics, headline);
    }
    json_t *outcome = outcome_new(status, cause, metrics);
    free(cause);
    json_decref(flat);
    return outcome;
}

trial_status outcome_status(const json_t *outcome) {
    const char *name = json_string_value(json_object_get(outcome, "status"));
    trial_status status = TRIAL_CRASHED;
    return name && trial_status_parse(&status, name) ? status : TRIAL_CRASHED;
}

const char *outcome_cause(const json_t *outcome) {
    return json_string_value(json_object_get(outcome, "cause"));
}
