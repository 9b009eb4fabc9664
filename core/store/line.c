#include "store/line.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#define OPENING "{\"format_version\":"

enum { MOST_RECENT_LINES = 8 };

/* The names that a record, or its row in an export, has a use for. */
static bool is_reserved(const char *name) {
    static const char *const reserved[] = {"format_version", "setting", "identity", "seed",
                                           "status",         "cause",   "device",   "host",
                                           "shared",         "stage",   "ended_at", NULL};
    return string_find_fold(reserved, name) >= 0;
}

/* A cause may quote any bytes that a program wrote. */
static void print_string(text *line, const char *string) {
    json_auto_t *value = json_of_text(string);
    text_add_json(line, value, 0);
}

static void print_name(text *line, const char *name) {
    text_add_char(line, ',');
    print_string(line, name);
    text_add_char(line, ':');
}

static void print_text_field(text *line, const char *name, const char *string) {
    if (string && *string) {
        print_name(line, name);
        print_string(line, string);
    }
}

static void print_metric(text *line, trial_metric metric) {
    if (isfinite(metric.value)) {
        AUTO_FREE char *name =
            string_printf("%s%s", is_reserved(metric.name) ? "metric." : "", metric.name);
        print_name(line, name);
        text_add(line, number_print(metric.value).string);
    }
}

void record_line_print(text *line, const trial_record *trial, json_t *facts) {
    text_printf(line, OPENING "%d", RECORDS_FORMAT_VERSION);
    print_text_field(line, "setting", trial->setting);
    print_text_field(line, "identity", trial->identity);
    text_printf(line, ",\"seed\":%llu", (unsigned long long)trial->seed);
    print_text_field(line, "status", trial_status_name(trial->status));
    print_text_field(line, "cause", trial->cause);
    for (size_t i = 0; i < trial->metric_count; i++) {
        print_metric(line, trial->metrics[i]);
    }
    print_text_field(line, "device", trial->device);
    print_text_field(line, "host", trial->host);
    if (trial->shared) {
        text_add(line, ",\"shared\":true");
    }
    text_printf(line, ",\"ended_at\":%s", number_print(trial->ended_at).string);
    FOR_EACH_MEMBER (name, fact, facts) {
        if (!is_reserved(name) && !trial_metric_find(trial, name)) {
            print_name(line, name);
            text_add_json(line, fact, JSON_COMPACT);
        }
    }
    text_add(line, "}\n");
}

record_line_kind record_line_read(trial_record *trial, json_t *line) {
    const json_int_t version = member_int(line, "format_version");
    const json_t *seed = json_object_get(line, "seed");
    *trial = (trial_record){.setting = member_text(line, "setting"),
                            .identity = member_text(line, "identity"),
                            .seed = (uint64_t)json_integer_value(seed),
                            .shared = member_is_true(line, "shared"),
                            .cause = member_text(line, "cause"),
                            .device = member_text(line, "device"),
                            .host = member_text(line, "host"),
                            .ended_at = json_number_value(json_object_get(line, "ended_at"))};
    if (version > RECORDS_FORMAT_VERSION) {
        return RECORD_LINE_TOO_NEW;
    }
    if (version < 1 || !json_is_integer(seed) || json_integer_value(seed) < 0 || !trial->setting ||
        !trial->identity || !trial_status_parse(&trial->status, member_or_empty(line, "status"))) {
        return RECORD_LINE_DAMAGED;
    }
    trial_metric *metrics = memory_new(json_object_size(line), sizeof *metrics);
    FOR_EACH_MEMBER (name, value, line) {
        if (json_is_number(value) && value != seed && !string_equal(name, "format_version") &&
            !string_equal(name, "ended_at")) {
            metrics[trial->metric_count++] = (trial_metric){name, json_number_value(value)};
        }
    }
    trial->metrics = metrics;
    return RECORD_LINE_TRIAL;
}

/* Parsing every line would take most of the time that a large folder may have. But a file's lines
 * have only a few different lists of names. So a line is first matched against the trees of recent
 * ones, which then only take its plain numbers and strings. Each of the next three functions
 * returns where it has read to, or NULL to leave the line to Jansson. */

static const char *skip_plain_string(const char *at) {
    if (*at++ != '"') {
        return NULL;
    }
    while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\') {
        at++;
    }
    return *at == '"' ? at + 1 : NULL;
}

static const char *renew_number(json_t *tree, void *member, const char *at) {
    const char *digits = at + (*at == '-');
    const char *rest = digits + strspn(digits, "0123456789");
    if (rest == digits || (*digits == '0' && rest > digits + 1) ||
        (*rest == '.' && !isdigit((unsigned char)rest[1]))) {
        return NULL;
    }
    char *end = NULL;
    errno = 0;
    json_t *held = json_object_iter_value(member);
    const bool is_real = strchr(".eE", *rest);
    const int failure =
        is_real && json_is_real(held)
            ? json_real_set(held, strtod(at, &end))
            : json_object_iter_set_new(tree, member,
                                       is_real ? json_real(strtod(at, &end))
                                               : json_integer(strtoll(at, &end, 10)));
    return failure == 0 && errno == 0 ? end : NULL;
}

static const char *renew_member(json_t *tree, void *member, const char *at) {
    const char *name = json_object_iter_key(member);
    const char *colon = skip_plain_string(at);
    if (!colon || *colon != ':' || string_after(at + 1, name) != colon - 1) {
        return NULL;
    }
    json_t *value = json_object_iter_value(member);
    const char *start = colon + 1;
    const char *end = skip_plain_string(start);
    if (end) {
        const bool is_same =
            json_is_string(value) && string_after(start + 1, json_string_value(value)) == end - 1;
        return is_same || json_string_setn(value, start + 1, (size_t)(end - start) - 2) == 0 ? end
                                                                                             : NULL;
    }
    return json_is_boolean(value) ? string_after(start, json_is_true(value) ? "true" : "false")
                                  : renew_number(tree, member, start);
}

static bool renew(json_t *tree, const char *line, size_t length) {
    const char *at = line;
    for (void *member = json_object_iter(tree); member && at;
         member = json_object_iter_next(tree, member)) {
        at = *at == (at == line ? '{' : ',') ? renew_member(tree, member, at + 1) : NULL;
    }
    return at && at > line && string_after(at, "}\n") == line + length;
}

json_t *record_line_parse(json_t *recent, const char *line, size_t length) {
    for (size_t i = 0; i < json_array_size(recent); i++) {
        if (renew(json_array_get(recent, i), line, length)) {
            return json_array_get(recent, i);
        }
    }
    json_t *parsed = json_loadb(line, length, 0, NULL);
    /* Joining files puts a whole record right behind a torn one. */
    for (size_t start = length; !parsed && start-- > 1;) {
        if (string_after(line + start, OPENING)) {
            parsed = json_loadb(line + start, length - start, 0, NULL);
            break;
        }
    }
    (void)json_array_insert_new(recent, 0, parsed);
    (void)json_array_remove(recent, MOST_RECENT_LINES);
    return parsed;
}
