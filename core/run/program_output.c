#include "run/program_output.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "run/outcome.h"
#include "run/stated_metric.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_METRICS = 10000,
    LONGEST_OBJECT = 1 << 24,
    LONGEST_QUOTE = 120,
    LONGEST_SENTENCE = 500
};

/* Parsing */

/* Takes the bare NaN and Infinity that Python and printf write. At the second try, what is not
 * ASCII becomes '?': a path in another encoding must not cost the numbers beside it. */
static json_t *parse(const char *object) {
    AUTO_FREE char *clean = quote_non_finite(object);
    json_t *parsed = json_loads(clean, JSON_DECODE_INT_AS_REAL, NULL);
    for (char *at = clean; !parsed && *at; at++) {
        if (at[0] == '\\' && at[1]) {
            at[0] = at[1] == 'u' ? '?' : '\\';
            at++;
        }
        *at = (char)((unsigned char)*at >= 0x80 ? '?' : *at);
    }
    parsed = parsed ? parsed : json_loads(clean, JSON_DECODE_INT_AS_REAL, NULL);
    return parsed;
}

/* Follows the braces outside strings. Returns what follows the one that closes them all, or NULL.
 */
static const char *find_close(const char *at, int *open_braces) {
    for (bool in_string = false; *at; at++) {
        if (in_string && at[0] == '\\' && at[1]) {
            at++;
        } else if (*at == '"') {
            in_string = !in_string;
        } else if (!in_string && *at == '{') {
            ++*open_braces;
        } else if (!in_string && *at == '}' && --*open_braces == 0) {
            return at + 1;
        }
    }
    return NULL;
}

/* {"test": {"loss": 1}} becomes {"test.loss": 1}. */
static void flatten(json_t *flat, const char *prefix, json_t *object) {
    FOR_EACH_MEMBER (name, value, object) {
        AUTO_FREE char *full_name =
            string_printf("%s%s%s", prefix, name, json_is_object(value) ? "." : "");
        if (json_is_object(value)) {
            flatten(flat, full_name, value);
        } else {
            json_object_set(flat, full_name, value);
        }
    }
}

/* Lines that may state a result in words */

static void remember(recent_lines *lines, const char *line) {
    char **place = &lines->items[lines->added++ % MOST_RECENT_LINES];
    free(*place);
    *place = string_printf("%.*s", LONGEST_SENTENCE, line + strspn(line, " \t"));
}

static void forget(recent_lines *lines) {
    for (size_t i = 0; i < lines->added && i < MOST_RECENT_LINES; i++) {
        free(lines->items[i]);
        lines->items[i] = NULL;
    }
    lines->added = 0;
}

/* Which object is the result */

/* The metrics by which a result is known: the headline, or else those of the last result. */
static bool marks_result(const program_output *self, const char *name) {
    if (self->headline) {
        return string_equal(name, self->headline);
    }
    return json_is_number(json_object_get(self->report, name)) && !string_equal(name, "step") &&
           !string_equal(name, "epoch");
}

static bool is_result(const program_output *self, json_t *flat) {
    FOR_EACH_MEMBER (name, value, flat) {
        if (marks_result(self, name) ||
            (!self->headline && !self->report_is_bare && json_is_number(value))) {
            return true;
        }
    }
    return false;
}

/* The member's name that ends at `last`: in quotes, or bare within braces as JavaScript prints it.
 */
static char *name_ending_at(const char *line, const char *last) {
    if (strchr("\"'", *last)) {
        const char *open = memrchr(line, *last, (size_t)(last - line));
        return open ? string_slice(open + 1, (size_t)(last - open - 1)) : NULL;
    }
    const char *first = last;
    while (first > line && !strchr("{,:", first[-1])) {
        first--;
    }
    first += strspn(first, " ");
    return first <= last && memchr(line, '{', (size_t)(first - line))
               ? string_slice(first, (size_t)(last - first + 1))
               : NULL;
}

/* Notes text such as `'accuracy': 90`, unless it only repeats the last result. */
static void look_for_metric(program_output *self, const char *line) {
    const char *inner = self->headline ? strrchr(self->headline, '.') : NULL;
    for (const char *colon = strchr(line, ':'); colon; colon = strchr(colon + 1, ':')) {
        const char *close = colon;
        while (close > line && (close == colon || *close == ' ')) {
            close--;
        }
        AUTO_FREE char *name = name_ending_at(line, close);
        if (name && (marks_result(self, name) || (inner && string_equal(name, inner + 1))) &&
            strtod(colon + 1, NULL) !=
                member_number(self->report, self->headline ? self->headline : name)) {
            free(self->unread);
            self->unread = string_printf("%.*s", LONGEST_QUOTE, line + strspn(line, " \t"));
        }
    }
}

/* Training and evaluation are often reported on two lines, which make one point. */
static void add_point(program_output *self, json_t *flat) {
    const char *clock = json_is_number(json_object_get(flat, "step")) ? "step" : "epoch";
    if (!json_is_number(json_object_get(flat, clock))) {
        return;
    }
    self->points = self->points ? self->points : json_array();
    json_t *last = json_array_get(self->points, json_array_size(self->points) - 1);
    if (member_number(last, clock) == member_number(flat, clock)) {
        json_object_update(last, flat);
    } else {
        json_array_append_new(self->points, json_copy(flat));
    }
}

/* It has a clock, or the same names as the result before it. */
static bool is_point(json_t *flat, const json_t *earlier) {
    bool repeats = json_object_size(flat) == json_object_size(earlier);
    FOR_EACH_MEMBER (name, value, flat) {
        repeats = repeats && json_object_get(earlier, name);
    }
    return repeats || json_object_get(flat, "step") || json_object_get(flat, "epoch");
}

typedef enum placing { AMONG_TEXT, ON_SEVERAL_LINES, ON_ITS_OWN_LINE } placing;

/* An object on a line of its own is the result so far. Any other might be a configuration or part
 * of a message, so it must have a result's metric. Returns whether it was taken. */
static bool offer(program_output *self, const char *object, placing where) {
    json_auto_t *parsed = parse(object);
    json_auto_t *flat = json_object();
    flatten(flat, "", parsed);
    if (self->wants_curve) {
        add_point(self, flat);
    }
    const bool taken = parsed && (where == ON_ITS_OWN_LINE || is_result(self, flat) ||
                                  (where == ON_SEVERAL_LINES && !self->headline));
    if (taken) {
        self->report_is_point = is_point(flat, self->report);
        forget(&self->later);
        json_decref(self->report);
        self->report = json_incref(flat);
        self->report_is_bare = where != AMONG_TEXT;
        free(self->unread);
        self->unread = NULL;
    }
    return taken;
}

static bool is_blank(const char *rest) {
    return !rest[strspn(rest, " \t")];
}

/* Returns whether the line ended an object that was taken. */
static bool continue_object(program_output *self, const char *line) {
    const char *end = find_close(line, &self->open_braces);
    text_add_bytes(&self->open_object, line, end ? (size_t)(end - line) : strlen(line));
    const bool taken = end && offer(self, self->open_object.data, ON_SEVERAL_LINES);
    if (end || self->open_object.length > LONGEST_OBJECT) {
        text_clear(&self->open_object);
        self->is_cut_off = false;
    }
    return taken;
}

/* Whether a brace that comes next opens one of its members, as in a list of objects. */
static bool awaits_value(const text *object) {
    size_t end = object->length;
    while (end > 0 && strchr(" \t", object->data[end - 1])) {
        end--;
    }
    return end > 0 && strchr("[,:", object->data[end - 1]) &&
           object->data[1 + strspn(object->data + 1, " \t")] == '"';
}

static void add_line(program_output *self, const char *line) {
    const bool nested = awaits_value(&self->open_object) && line[strspn(line, " \t")] == '{';
    const bool is_listed = nested && *line == ' ' && self->open_object.data[1] == ' ' &&
                           strchr(self->open_object.data, '[');
    /* A brace may never be closed. So what does not look like a member is also read by itself. */
    const bool inside =
        self->open_object.length > 0 && strchr(" \t\"}", *line) && line[strspn(line, " \t")] != '{';
    if (self->open_object.length > 0 && continue_object(self, line)) {
        return;
    }
    const char *unexplained = line;
    for (const char *at = strchr(line, '{'); at && !inside;) {
        int open_braces = 0;
        const char *end = find_close(at, &open_braces);
        if (!end && !nested) {
            text_clear(&self->open_object);
            text_add(&self->open_object, at);
            self->open_braces = open_braces;
            self->is_cut_off =
                at == line + strspn(line, " \t") && (at[1] == '"' || is_blank(at + 1));
        }
        if (!end) {
            break;
        }
        AUTO_FREE char *object = string_slice(at, (size_t)(end - at));
        const bool alone = at == line + strspn(line, " \t") && is_blank(end);
        if (offer(self, object, alone ? ON_ITS_OWN_LINE : AMONG_TEXT)) {
            unexplained = end;
            self->is_cut_off = self->is_cut_off && is_listed;
        }
        at = strchr(end, '{');
    }
    look_for_metric(self, unexplained);
    remember(&self->later, unexplained);
}

/* Pretty-printers colour each name and number. */
static char *without_colours(const char *line) {
    text plain = {0};
    for (const char *at = line; *at;) {
        const char *codes = string_after(at, "\x1b[");
        const char *end = codes ? codes + strspn(codes, "0123456789;") : at;
        if (codes && *end == 'm') {
            at = end + 1;
        } else {
            text_add_char(&plain, *at++);
        }
    }
    return text_take(&plain);
}

void program_output_add(program_output *self, const char *line) {
    AUTO_FREE char *plain = without_colours(line);
    add_line(self, plain);
}

void program_output_add_error(program_output *self, const char *line) {
    AUTO_FREE char *plain = without_colours(line);
    remember(&self->errors, plain);
}

/* Judging it */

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
    AUTO(strings) names = {0};
    FOR_EACH_MEMBER (name, unused, metrics) {
        strings_add(&names, name);
    }
    AUTO_FREE char *hint = suggest_hint(headline, &names);
    return string_printf("its last JSON line has no number '%s'%s", headline, hint);
}

/* The last line that states the metric, if that gives it another value. */
static const char *find_contradiction(const program_output *self, const recent_lines *lines,
                                      const char *name) {
    for (size_t back = 1; back <= lines->added && back <= MOST_RECENT_LINES; back++) {
        const char *line = lines->items[(lines->added - back) % MOST_RECENT_LINES];
        const statement found = stated_metric(line, lines == &self->later, name, self->report);
        if (found != STATES_NOTHING) {
            return found == STATES_ANOTHER ? line : NULL;
        }
    }
    return NULL;
}

/* Why the last JSON is not the result, or NULL. */
static char *describe_doubt(const program_output *self) {
    if (self->unread) {
        return string_printf(
            "its last result is in no line that is a JSON object; print it with json.dumps: %s",
            self->unread);
    }
    if (self->is_cut_off) {
        return string_printf("its last JSON object is cut off: %.*s", LONGEST_QUOTE,
                             self->open_object.data);
    }
    FOR_EACH_MEMBER (name, value, self->report_is_point ? self->report : NULL) {
        if (!json_is_number(value) || !marks_result(self, name)) {
            continue;
        }
        const double last = json_number_value(value);
        const char *line = find_contradiction(self, &self->later, name);
        line = line ? line : find_contradiction(self, &self->errors, name);
        if (line) {
            return string_printf(
                "its last JSON line, with %s %g, is only one of a series; print "
                "the result as JSON on standard output, with no step or epoch: %.*s",
                name, last, LONGEST_QUOTE, line);
        }
    }
    return NULL;
}

json_t *program_output_outcome(const program_output *self) {
    if (!self->report && !self->unread) {
        return NULL;
    }
    json_t *metrics = json_object();
    AUTO_FREE char *cause = NULL;
    FOR_EACH_MEMBER (name, value, self->report) {
        if (json_is_number(value) && *name) {
            json_object_set(metrics, name, value);
        } else if (!cause && shows_divergence(name, value, self->headline)) {
            cause = string_printf("%s is not finite", name);
        }
    }
    const size_t count = json_object_size(metrics);
    trial_status status = TRIAL_CRASHED;
    char *doubt = count > MOST_METRICS
                      ? string_printf("its last JSON line has %zu numbers, over the limit of %d",
                                      count, MOST_METRICS)
                      : describe_doubt(self);
    if (doubt) {
        free(cause);
        cause = doubt;
        json_object_clear(metrics);
    } else if (cause) {
        status = TRIAL_DIVERGED;
    } else if (self->headline ? json_object_get(metrics, self->headline) != NULL : count > 0) {
        status = TRIAL_OK;
    } else {
        cause = describe_missing(metrics, self->headline);
    }
    return outcome_new(status, cause, metrics);
}

json_t *program_output_curve(const program_output *self) {
    json_t *curve = json_pack("{s:i}", "format_version", RECORDS_FORMAT_VERSION);
    for (size_t index = 0; index < json_array_size(self->points); index++) {
        FOR_EACH_MEMBER (name, value, json_array_get(self->points, index)) {
            if (json_is_number(value) && !json_object_get(curve, name)) {
                json_t *column = json_array();
                while (json_array_size(column) < json_array_size(self->points)) {
                    json_array_append_new(column, json_null());
                }
                json_object_set_new(curve, name, column);
            }
            json_array_set(json_object_get(curve, name), index,
                           json_is_number(value) ? value : json_null());
        }
    }
    return curve;
}

void program_output_free(program_output *self) {
    json_decref(self->report);
    json_decref(self->points);
    text_free(&self->open_object);
    free(self->unread);
    forget(&self->later);
    forget(&self->errors);
    *self = (program_output){0};
}
