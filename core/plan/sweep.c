#include "plan/sweep.h"

#include "base/memory.h"
#include "base/number.h"
#include "loader/option.h"
#include "plan/plan.h"
#include "plan/range.h"
#include "plan/resolve.h"
#include "plan/schema.h"
#include "plan/syntax.h"

#include <ablate/random.h>
#include <string.h>

/* How many draws a random search may spend on each point that it needs. */
enum { DRAWS_PER_POINT = 50 };

static const ablate_option sweep_keys[] = {
    {.name = "samples", .type = ABLATE_OPTION_INT, .min = 1, .max = PLAN_MOST_SETTINGS},
    {.name = "sample_seed", .type = ABLATE_OPTION_INT, .preset = "0", .max = INFINITY},
    {0},
};

/* Whether a key takes whole numbers. A command's keys have no type, so their defaults tell. */
static bool takes_whole_numbers(const experiment_file *file, const char *key) {
    overrides draft = overrides_copy(&file->base);
    const assignment *preset = overrides_find(&draft, key);
    int64_t number = 0;
    bool whole = preset && number_parse_int(preset->value, &number);
    char *trick = key_trick_name(key);
    if (trick) {
        overrides_imply_trick(&draft, trick, file->at);
    }
    schema keys = schema_of(&draft, file->plugins);
    const ablate_option *option = schema_find(&keys, key);
    if (option) {
        whole = option->type == ABLATE_OPTION_INT || option->type == ABLATE_OPTION_INTS;
    }
    schema_free(&keys);
    free(trick);
    overrides_free(&draft);
    return whole;
}

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

/* Where the digits before the comma start, if it has digits on both sides and neither number has
 * a decimal point; else NULL. */
static const char *whole_part_before(const char *comma, const char *list) {
    const char *start = comma;
    while (start > list && is_digit(start[-1])) {
        start--;
    }
    const char *end = comma + 1 + strspn(comma + 1, "0123456789");
    const bool point_before =
        start > list && start[-1] == '.' && (start == list + 1 || start[-2] != '.');
    const bool point_after = end[0] == '.' && end[1] != '.';
    return start < comma && end > comma + 1 && !point_before && !point_after ? start : NULL;
}

/* Whether a comma in the list may be a decimal comma. `1,2,4` is a list; `0,24`, `1,05` and
 * `1,5, 2,5` are in doubt. */
static bool in_doubt(const char *list, bool whole) {
    const bool spaced_elsewhere = strstr(list, ", ") != NULL;
    const bool plain_list = strchr(list, ',') != strrchr(list, ',') && !strchr(list, ' ');
    for (const char *comma = strchr(list, ','); comma; comma = strchr(comma + 1, ',')) {
        const char *start = whole_part_before(comma, list);
        const bool leading_zero = comma[1] == '0' && is_digit(comma[2]);
        const bool below_one = start && start + 1 == comma && *start == '0';
        if (start && (spaced_elsewhere || leading_zero || (below_one && !whole && !plain_list))) {
            return true;
        }
    }
    return false;
}

static void add_number(strings *values, double value) {
    strings_add(values, number_print(value).string);
}

/* Adds the values that one key's part of an item stands for. An interval stays as it is. */
static ablate_status expand(strings *values, axis *line, const char *part, bool whole, bool random,
                            ablate_error *error) {
    range span = {0};
    if (range_recognize(part) && range_parse(&span, part, random, error) != ABLATE_OK) {
        return refuse(error, line->at, "%s: %s", line->keys.items[0], error->message);
    }
    if (fmax(span.count, 1) + (double)values->count > PLAN_MOST_SETTINGS) {
        return refuse(error, line->at, "%s: the values are over the limit of %d settings",
                      line->keys.items[0], PLAN_MOST_SETTINGS);
    }
    line->log = line->log || span.log;
    for (int64_t i = 0; i < (int64_t)span.count; i++) {
        const double value = range_point(&span, i);
        add_number(values, whole && span.whole_ends && span.step == 0 ? round(value) : value);
    }
    if (span.count == 0) {
        strings_add(values, part);
    }
    return ABLATE_OK;
}

/* An item is what lies between commas: a part for each key, or one for all. */
static ablate_status add_item(axis *line, const char *item, const bool *whole, bool random,
                              ablate_error *error) {
    const size_t key_count = line->keys.count;
    strings parts = syntax_split(item, key_count > 1 ? "&" : "");
    ablate_status status = ABLATE_OK;
    if (parts.count != 1 && parts.count != key_count) {
        status = refuse(error, line->at, "'%.80s' has %zu values for %zu keys that move together",
                        item, parts.count, key_count);
    }
    for (size_t k = 0; k < key_count && status == ABLATE_OK; k++) {
        status = expand(&line->values[k], line, parts.items[parts.count > 1 ? k : 0], whole[k],
                        random, error);
        if (status == ABLATE_OK && line->values[k].count != line->values[0].count) {
            status =
                refuse(error, line->at,
                       "keys that move together need equally many values, unlike '%.80s'", item);
        }
    }
    strings_free(&parts);
    return status;
}

static ablate_status read_values(axis *line, const char *list, const bool *whole, bool random,
                                 ablate_error *error) {
    strings items = syntax_list(list, ",");
    bool quoted = false;
    for (size_t i = 0; i < items.count; i++) {
        quoted = quoted || strpbrk(items.items[i], "\"'");
    }
    ablate_status status = ABLATE_OK;
    if (!items.count) {
        status = refuse(error, line->at, "%s has no values", line->keys.items[0]);
    } else if (!quoted && in_doubt(list, whole[0])) {
        status = refuse(error, line->at,
                        "%s: '%.80s' seems to have a decimal comma; write decimals with a point "
                        "(0.24), and a space after each comma between values",
                        line->keys.items[0], list);
    }
    const char *comma = strchr(list, ',');
    line->may_be_decimal =
        !quoted && !whole[0] && items.count == 2 && comma && whole_part_before(comma, list) == list;
    for (size_t i = 0; i < items.count && status == ABLATE_OK; i++) {
        status = add_item(line, items.items[i], whole, random, error);
    }
    strings_free(&items);
    return status;
}

/* `swept` holds the keys of the earlier axes. */
static ablate_status read_keys(axis *line, strings *swept, const char *written,
                               ablate_error *error) {
    strings names = string_split(written, "&,");
    ablate_status status = names.count ? ABLATE_OK : refuse(error, line->at, "expected a key");
    for (size_t k = 0; k < names.count && status == ABLATE_OK; k++) {
        char *key = key_in_full(names.items[k]);
        if (strings_contain(swept, key)) {
            status = refuse(error, line->at, "duplicate key '%s': it is swept twice", key);
        } else if (string_after(key, "experiment.")) {
            status = refuse(error, line->at, "'%s' cannot be swept", key);
        }
        strings_add(swept, key);
        strings_adopt(&line->keys, key);
    }
    strings_free(&names);
    line->values = memory_new(line->keys.count, sizeof *line->values);
    return status;
}

static ablate_status read_axis(sweep *self, strings *swept, const assignment *item,
                               const experiment_file *file, ablate_error *error) {
    axis *line = ARRAY_PUSH(self->axes, self->axis_count);
    line->at = item->at;
    ablate_status status = read_keys(line, swept, string_after(item->key, "sweep."), error);
    bool *whole = memory_new(line->keys.count, sizeof *whole);
    for (size_t k = 0; k < line->keys.count; k++) {
        whole[k] = takes_whole_numbers(file, line->keys.items[k]);
    }
    if (status == ABLATE_OK) {
        status = read_values(line, item->value, whole, self->random, error);
    }
    free(whole);
    return status;
}

/* Random search */

/* Each axis has a stream of its own, so more samples or another axis leave earlier draws alone.
 * Returns the origin of the values. */
static size_t draw_values(strings *drawn, const axis *line, const bool *whole, uint64_t seed,
                          uint64_t draw) {
    const ablate_key stream = ablate_random_key(seed, line->keys.items[0]);
    const size_t choice = ablate_random_below(stream, 2 * draw, (uint32_t)line->values[0].count);
    const double share = ablate_random_uniform(stream, 2 * draw + 1);
    size_t origin = choice;
    for (size_t k = 0; k < line->keys.count; k++) {
        const char *value = line->values[k].items[choice];
        range span;
        ablate_error unused;
        if (range_parse(&span, value, true, &unused) == ABLATE_OK) {
            add_number(drawn, range_draw(&span, share, whole[k] && span.whole_ends));
            origin = SIZE_MAX;
        } else {
            strings_add(drawn, value);
        }
    }
    return origin;
}

/* Returns the values of every key, point after point, without repeating a point. */
static strings draw_points(sweep *self, const bool *whole, uint64_t seed) {
    strings points = {0};
    json_t *seen = json_object();
    for (axis *line = self->axes; line < self->axes + self->axis_count; line++) {
        line->origins = memory_new(self->point_count, sizeof *line->origins);
        line->written_count = line->values[0].count;
    }
    for (uint64_t draw = 0; json_object_size(seen) < self->point_count &&
                            draw < DRAWS_PER_POINT * (uint64_t)self->point_count;
         draw++) {
        strings drawn = {0};
        for (size_t a = 0; a < self->axis_count; a++) {
            self->axes[a].origins[json_object_size(seen)] =
                draw_values(&drawn, &self->axes[a], whole + drawn.count, seed, draw);
        }
        char *name = strings_join(&drawn, "\n");
        for (size_t k = 0; k < drawn.count && !json_object_get(seen, name); k++) {
            strings_add(&points, drawn.items[k]);
        }
        (void)json_object_set_new(seen, name, json_true());
        free(name);
        strings_free(&drawn);
    }
    json_decref(seen);
    return points;
}

static ablate_status sample(sweep *self, const strings *swept, uint64_t seed, place at,
                            const experiment_file *file, ablate_error *error) {
    if (!swept->count) {
        return refuse(error, at, "[sweep] has 'samples' but no key to sample");
    }
    bool *whole = memory_new(swept->count, sizeof *whole);
    for (size_t k = 0; k < swept->count; k++) {
        whole[k] = takes_whole_numbers(file, swept->items[k]);
    }
    strings points = draw_points(self, whole, seed);
    size_t column = 0;
    for (axis *line = self->axes; line < self->axes + self->axis_count; line++) {
        for (size_t k = 0; k < line->keys.count; k++, column++) {
            strings_free(&line->values[k]);
            for (size_t i = column; i < points.count; i += swept->count) {
                strings_add(&line->values[k], points.items[i]);
            }
        }
    }
    const size_t found = points.count / swept->count;
    strings_free(&points);
    free(whole);
    if (found < self->point_count) {
        return refuse(error, at, "samples = %zu, but the values give only %zu different points",
                      self->point_count, found);
    }
    return ABLATE_OK;
}

static ablate_status count_grid(sweep *self, ablate_error *error) {
    double points = 1;
    for (size_t a = 0; a < self->axis_count; a++) {
        points *= (double)self->axes[a].values[0].count;
    }
    if (self->axis_count && points > PLAN_MOST_SETTINGS) {
        return refuse(error, self->axes[0].at,
                      "the grid has %s points, over the limit of %d settings; try a random search, "
                      "with samples = N",
                      number_print(points).string, PLAN_MOST_SETTINGS);
    }
    self->point_count = (size_t)points;
    return ABLATE_OK;
}

/* A line whose key has a dot is an axis; the others are the section's own keys. */
static bool is_axis(const assignment *item) {
    const char *key = string_after(item->key, "sweep.");
    return key && strchr(key, '.');
}

static ablate_status read_own_keys(json_t *values, const experiment_file *file,
                                   ablate_error *error) {
    overrides own = {0};
    for (size_t i = 0; i < file->design.count; i++) {
        if (!is_axis(&file->design.items[i])) {
            (void)overrides_put(&own, &file->design.items[i]);
        }
    }
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < own.count && status == ABLATE_OK; i++) {
        const char *key = string_after(own.items[i].key, "sweep.");
        if (key && !option_find(sweep_keys, key)) {
            status =
                refuse(error, own.items[i].at,
                       "unknown key '%s' in [sweep]: give a full name, such as train.epochs or "
                       "command.%s, or else samples or sample_seed",
                       key, key);
        }
    }
    if (status == ABLATE_OK) {
        status = resolve_table(values, &own, sweep_keys, "sweep.", file->at, error);
    }
    overrides_free(&own);
    return status;
}

ablate_status sweep_read(sweep *self, const experiment_file *file, ablate_error *error) {
    json_t *values = json_object();
    ablate_status status = read_own_keys(values, file, error);
    const assignment *samples = overrides_find(&file->design, "sweep.samples");
    const assignment *seeded = overrides_find(&file->design, "sweep.sample_seed");
    const json_int_t seed = json_integer_value(json_object_get(values, "sweep.sample_seed"));
    *self = (sweep){.random = samples != NULL,
                    .point_count =
                        (size_t)json_integer_value(json_object_get(values, "sweep.samples"))};
    json_decref(values);
    if (status == ABLATE_OK && seeded && !samples) {
        status = refuse(error, seeded->at, "sample_seed needs 'samples = N'");
    }
    strings swept = {0};
    for (size_t i = 0; i < file->design.count && status == ABLATE_OK; i++) {
        if (is_axis(&file->design.items[i])) {
            status = read_axis(self, &swept, &file->design.items[i], file, error);
        }
    }
    if (status == ABLATE_OK) {
        status = samples ? sample(self, &swept, (uint64_t)seed, samples->at, file, error)
                         : count_grid(self, error);
    }
    strings_free(&swept);
    return status;
}

void sweep_add_warnings(strings *warnings, const sweep *self) {
    for (const axis *line = self->axes; line < self->axes + self->axis_count; line++) {
        if (line->may_be_decimal) {
            ablate_error message;
            (void)refuse(
                &message, line->at,
                "%s: the comma makes two values, %s and %s. A decimal needs a point; for a list, "
                "put a space after the comma",
                line->keys.items[0], line->values[0].items[0], line->values[0].items[1]);
            strings_add(warnings, message.message);
        }
    }
}

void sweep_free(sweep *self) {
    for (size_t a = 0; a < self->axis_count; a++) {
        axis *line = &self->axes[a];
        for (size_t k = 0; k < line->keys.count; k++) {
            strings_free(&line->values[k]);
        }
        free(line->values);
        free(line->origins);
        strings_free(&line->keys);
    }
    free(self->axes);
    *self = (sweep){0};
}

size_t sweep_position(const sweep *self, size_t axis_index, size_t point) {
    if (self->random) {
        return point;
    }
    for (size_t a = self->axis_count - 1; a > axis_index; a--) {
        point /= self->axes[a].values[0].count;
    }
    return point % self->axes[axis_index].values[0].count;
}

ablate_status sweep_point(overrides *keys, const sweep *self, size_t point, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t a = 0; a < self->axis_count; a++) {
        const axis *line = &self->axes[a];
        const size_t position = sweep_position(self, a, point);
        for (size_t k = 0; k < line->keys.count && status == ABLATE_OK; k++) {
            status = overrides_assign(keys, line->keys.items[k], line->values[k].items[position],
                                      line->at, error);
        }
    }
    return status;
}
