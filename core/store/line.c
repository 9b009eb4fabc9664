#include "store/line.h"

#include "base/decode.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/terminal.h"

#include <math.h>
#include <string.h>

#define OPENING "{\"format_version\":"

/* The names that a record, or its row in an export, has a use for. */
static bool is_reserved(const char *name) {
    static const char *const reserved[] = {"format_version", "setting", "identity", "seed",
                                           "status",         "cause",   "device",   "host",
                                           "shared",         "stage",   "ended_at"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (string_equal_fold(name, reserved[i])) {
            return true;
        }
    }
    return false;
}

static void print_json(text *line, const json_t *value) {
    char *printed = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    text_add(line, printed ? printed : "null");
    free(printed);
}

/* A cause may quote any bytes that a program wrote, and JSON takes only UTF-8. */
static void print_string(text *line, const char *string) {
    char *valid = utf8_valid(string) ? string_copy(string) : terminal_safe(string);
    json_t *value = json_string(valid);
    print_json(line, value);
    json_decref(value);
    free(valid);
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
        char *name = string_printf("%s%s", is_reserved(metric.name) ? "metric." : "", metric.name);
        print_name(line, name);
        text_add(line, number_print(metric.value).string);
        free(name);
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
    const char *name = NULL;
    json_t *fact = NULL;
    json_object_foreach(facts, name, fact) {
        if (!is_reserved(name) && !trial_metric_find(trial, name)) {
            print_name(line, name);
            print_json(line, fact);
        }
    }
    text_add(line, "}\n");
}

/* The fields that must be checked before they enter a trial. */
typedef struct required_fields {
    int64_t version, seed;
    const char *status;
} required_fields;

static void take_string(trial_record *trial, required_fields *required, const flat_field *field) {
    const struct {
        const char *name;
        const char **place;
    } places[] = {
        {"setting", &trial->setting}, {"identity", &trial->identity}, {"status", &required->status},
        {"device", &trial->device},   {"host", &trial->host},         {"cause", &trial->cause},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (strcmp(field->name, places[i].name) == 0) {
            *places[i].place = field->string;
            return;
        }
    }
}

static void take_number(record_line_reader *reader, required_fields *required,
                        const flat_field *field) {
    const int64_t whole = field->type == JSON_INTEGER ? field->integer : -1;
    if (strcmp(field->name, "format_version") == 0) {
        required->version = whole;
    } else if (strcmp(field->name, "seed") == 0) {
        required->seed = whole;
    } else if (strcmp(field->name, "ended_at") == 0) {
        reader->trial.ended_at = field->number;
    } else {
        reader->metrics[reader->trial.metric_count++] =
            (trial_metric){.name = field->name, .value = field->number};
    }
}

static record_line_kind read_fields(record_line_reader *reader) {
    trial_record *trial = &reader->trial;
    *trial = (trial_record){0};
    reader->metrics = memory_resize(reader->metrics, reader->object.capacity, sizeof(trial_metric));
    required_fields required = {.version = -1, .seed = -1};
    for (size_t i = 0; i < reader->object.count; i++) {
        const flat_field *field = &reader->object.fields[i];
        if (field->type == JSON_STRING) {
            take_string(trial, &required, field);
        } else if (field->type == JSON_INTEGER || field->type == JSON_REAL) {
            take_number(reader, &required, field);
        } else if (field->type == JSON_TRUE && strcmp(field->name, "shared") == 0) {
            trial->shared = true;
        }
    }
    if (required.version > RECORDS_FORMAT_VERSION) {
        return RECORD_LINE_TOO_NEW;
    }
    if (required.version < 1 || required.seed < 0 || !trial->setting || !trial->identity ||
        !required.status || !trial_status_parse(&trial->status, required.status)) {
        return RECORD_LINE_DAMAGED;
    }
    trial->seed = (uint64_t)required.seed;
    trial->metrics = reader->metrics;
    return RECORD_LINE_TRIAL;
}

/* Joining files puts a whole record right behind a torn one. */
static size_t find_last_opening(const char *line, size_t length) {
    const size_t size = strlen(OPENING);
    for (size_t end = length; end > size; end--) {
        if (memcmp(line + end - size, OPENING, size) == 0) {
            return end - size;
        }
    }
    return 0;
}

record_line_kind record_line_read(record_line_reader *reader, const char *line, size_t length) {
    if (!flat_object_parse(&reader->object, line, length)) {
        const size_t start = find_last_opening(line, length);
        if (start == 0 || !flat_object_parse(&reader->object, line + start, length - start)) {
            return RECORD_LINE_DAMAGED;
        }
    }
    return read_fields(reader);
}

void record_line_reader_free(record_line_reader *reader) {
    flat_object_free(&reader->object);
    free(reader->metrics);
    *reader = (record_line_reader){0};
}
