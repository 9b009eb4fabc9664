#include "plan/sweep.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "loader/option.h"
#include "plan/resolve.h"
#include "plan/schema.h"
#include "plan/syntax.h"
#include "stats/search.h"

#include <ablate/random.h>
#include <ctype.h>
#include <string.h>

/* How many draws a search may spend on each point that it needs. */
enum { DRAWS_PER_POINT = 50 };
/* An interval of more whole numbers than this is modelled as continuous. */
enum { MOST_LEVELS = 200 };
enum { USUAL_ROUND = 4 };

static const ablate_option sweep_keys[] = {
    {.name = "samples", .type = ABLATE_OPTION_INT, .min = 1, .max = PLAN_MOST_SETTINGS},
    {.name = "sample_seed", .type = ABLATE_OPTION_INT, .preset = "0", .max = INFINITY},
    {.name = "search", .type = ABLATE_OPTION_CHOICE, .choices = plan_search_names + SEARCH_RANDOM},
    {.name = "round", .type = ABLATE_OPTION_INT, .min = 1, .max = 256},
    {.name = "each", .type = ABLATE_OPTION_TEXT},
    {0},
};

/* An axis's values */

/* Where the digits before the comma start, if it has digits on both sides and neither number has
 * a decimal point; else NULL. */
static const char *whole_part_before(const char *comma, const char *list) {
    const char *start = comma;
    while (start > list && isdigit((unsigned char)start[-1])) {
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
        const bool leading_zero = comma[1] == '0' && isdigit((unsigned char)comma[2]);
        const bool below_one = start && start + 1 == comma && *start == '0';
        if (start && (spaced_elsewhere || leading_zero || (below_one && !whole && !plain_list))) {
            return true;
        }
    }
    return false;
}

/* Adds the items that a key's part of what lies between commas stands for. */
static ablate_status expand(axis_key *key, plan_axis *described, const char *part, bool whole,
                            bool sampled, ablate_error *error) {
    range span = {0};
    if (!range_recognize(part)) {
        ARRAY_PUSH(key->items, key->count)->text = string_copy(part);
    } else if (range_parse(&span, part, sampled, error) != ABLATE_OK) {
        return ABLATE_BAD_INPUT;
    } else if (span.count == 0) {
        whole = whole && span.whole_ends;
        *ARRAY_PUSH(key->items, key->count) = (axis_item){NULL, span, whole, !whole};
    }
    if (span.count + (double)key->count > PLAN_MOST_SETTINGS) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the values are over the limit of %d settings",
                           PLAN_MOST_SETTINGS);
    }
    described->log = described->log || span.log;
    whole = span.whole_ends && (span.step == 0 ? whole : span.step == floor(span.step));
    for (int64_t i = 0; i < (int64_t)span.count; i++) {
        const double value = range_point(&span, i);
        *ARRAY_PUSH(key->items, key->count) = (axis_item){
            string_copy(number_print(whole ? round(value) : value).string), .real = !whole};
    }
    return ABLATE_OK;
}

/* `written` has a part for each key, or one for all. */
static ablate_status add_items(axis *self, plan_axis *described, const char *written,
                               const bool *whole, bool sampled, ablate_error *error) {
    AUTO(strings) parts = syntax_split(written, self->key_count > 1 ? "&" : "");
    if (parts.count != 1 && parts.count != self->key_count) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "'%.80s' has %zu values for %zu keys that move together", written,
                           parts.count, self->key_count);
    }
    if (syntax_has_open_bracket(written)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "a bracket in '%.80s' is not closed; put such text in quotes", written);
    }
    for (size_t k = 0; k < self->key_count; k++) {
        TRY(expand(&self->keys[k], described, parts.items[parts.count > 1 ? k : 0], whole[k],
                   sampled, error));
        if (self->keys[k].count != self->keys[0].count) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "keys that move together need equally many values, unlike '%.80s'",
                               written);
        }
    }
    return ABLATE_OK;
}

static ablate_status read_values(axis *self, plan *result, plan_axis *described, const bool *whole,
                                 ablate_error *error) {
    const char *list = self->line->value;
    const char *name = self->keys[0].name;
    AUTO(strings) items = syntax_list(list, ",");
    bool plain = true;
    for (size_t i = 0; i < items.count; i++) {
        plain = plain && !strpbrk(items.items[i], "\"'([{");
    }
    if (!items.count) {
        return refuse(error, self->line->at, "%s has no values", name);
    }
    if (plain && in_doubt(list, whole[0])) {
        return refuse(error, self->line->at,
                      "%s: '%.80s' seems to have a decimal comma; write decimals with a point "
                      "(0.24), and a space after each comma between values",
                      name, list);
    }
    const char *comma = strchr(list, ',');
    if (plain && !whole[0] && items.count == 2 && comma && whole_part_before(comma, list) == list) {
        warn(&result->warnings, self->line->at,
             "%s: the comma makes two values, %s and %s. A decimal needs a point; for a list, put "
             "a space after the comma",
             name, items.items[0], items.items[1]);
    }
    for (size_t i = 0; i < items.count; i++) {
        if (add_items(self, described, items.items[i], whole, result->search, error)) {
            return refuse(error, self->line->at, "%s: %s", name, error->message);
        }
    }
    return ABLATE_OK;
}

size_t axis_item_at(const axis *self, double position) {
    return (size_t)(position * (double)self->keys[0].count);
}

char *axis_text(const axis *self, size_t key, double position) {
    const size_t index = axis_item_at(self, position);
    const axis_item *item = &self->keys[key].items[index];
    const double share = (position * (double)self->keys[key].count) - (double)index;
    return string_copy(item->text
                           ? item->text
                           : number_print(range_draw(&item->interval, share, item->whole)).string);
}

static bool has_interval(const axis *self) {
    for (size_t k = 0; k < self->key_count; k++) {
        for (size_t i = 0; i < self->keys[k].count; i++) {
            if (!self->keys[k].items[i].text) {
                return true;
            }
        }
    }
    return false;
}

/* For the adaptive search. Listed values have an order if they are numbers that rise or fall. */
static void describe_levels(plan_axis *described, const axis *self) {
    const axis_key *key = &self->keys[0];
    if (has_interval(self)) {
        const axis_item *only = &key->items[0];
        const double count = fabs(only->interval.to - only->interval.from) + 1;
        const bool few = self->key_count == 1 && key->count == 1 && only->whole &&
                         !only->interval.log && count <= MOST_LEVELS;
        described->levels = few ? (size_t)count : 0;
        return;
    }
    bool rising = true;
    bool falling = true;
    for (size_t i = 1; i < key->count; i++) {
        double pair[2] = {0};
        const bool numbers = number_parse_real(key->items[i - 1].text, &pair[0]) &&
                             number_parse_real(key->items[i].text, &pair[1]);
        rising = rising && numbers && pair[0] < pair[1];
        falling = falling && numbers && pair[0] > pair[1];
    }
    described->levels = key->count;
    described->categorical = !rising && !falling;
}

/* Reading the lines */

/* A line whose key has a dot is an axis; the others are the section's own keys. */
static bool is_axis(const assignment *item) {
    const char *key = string_after(item->key, "sweep.");
    return key && strchr(key, '.');
}

/* `swept` holds the keys of the owner's earlier axes. */
static ablate_status read_keys(axis *self, plan_axis *described, strings *swept,
                               ablate_error *error) {
    const place at = self->line->at;
    AUTO(strings) names = string_split(self->line->key, "&,");
    for (size_t k = 0; k < names.count; k++) {
        const char *bare = string_after(names.items[k], "sweep.");
        char *key = ARRAY_PUSH(self->keys, self->key_count)->name =
            key_in_full(bare ? bare : names.items[k]);
        if (strings_contain(swept, key)) {
            return refuse(error, at, "duplicate key '%s': it is swept twice", key);
        }
        if (!*key || string_after(key, "experiment.")) {
            return refuse(error, at, "'%s' cannot be swept", key);
        }
        strings_add(swept, key);
        strings_add(&described->keys, key);
    }
    described->name = strings_join(&described->keys, " & ");
    return ABLATE_OK;
}

/* The section's own keys go to `own`. */
static ablate_status add_axes(sweep *self, plan *result, overrides *own, const overrides *lines,
                              const named_section *owner, ablate_error *error) {
    AUTO(strings) swept = {0};
    for (size_t i = 0; i < lines->count; i++) {
        const assignment *line = &lines->items[i];
        const char *key = string_after(line->key, "sweep.");
        if (is_axis(line) && self->axis_count == OVERRIDES_MOST_KEYS) {
            return refuse(error, line->at, "over the limit of %d axes", OVERRIDES_MOST_KEYS);
        }
        if (is_axis(line)) {
            axis *added = ARRAY_PUSH(self->axes, self->axis_count);
            plan_axis *described = ARRAY_PUSH(result->axes, result->axis_count);
            *added = (axis){.line = line, .owner = owner};
            *described =
                (plan_axis){.values = json_array(), .labels = json_array(), .ordered = true};
            TRY(read_keys(added, described, &swept, error));
        } else if (key && !option_find(sweep_keys, key)) {
            return refuse(error, line->at,
                          "unknown key '%s' in [sweep]: give a full name, such as train.epochs or "
                          "command.%s, or else samples, sample_seed, search, round or each",
                          key, key);
        } else if (key && owner) {
            return refuse(error, line->at,
                          "'%s' belongs in [sweep]: every arm is searched in the same way", key);
        } else if (key) {
            (void)overrides_put(own, line);
        }
    }
    return ABLATE_OK;
}

static ablate_status read_search(sweep *self, plan *result, const overrides *own, place file,
                                 ablate_error *error) {
    json_auto_t *values = json_object();
    TRY(resolve_table(values, own, sweep_keys, "sweep.", file, error));
    self->samples = (size_t)member_int(values, "sweep.samples");
    self->seed = (uint64_t)member_int(values, "sweep.sample_seed");
    result->search = plan_search_named(member_or_empty(values, "sweep.search"), self->samples > 0);
    const assignment *round = overrides_find(own, "sweep.round");
    if (result->search == SEARCH_ADAPTIVE) {
        result->samples = self->samples;
        result->search_seed = self->seed;
        result->round = round ? (size_t)member_int(values, round->key) : USUAL_ROUND;
    }
    if (own->count == 0) {
        return ABLATE_OK;
    }
    if (!self->samples) {
        return refuse(error, own->items[0].at, "%s needs 'samples = N'",
                      string_after(own->items[0].key, "sweep."));
    }
    if (round && result->search != SEARCH_ADAPTIVE) {
        return refuse(error, round->at, "round needs 'search = adaptive'");
    }
    return self->axis_count ? ABLATE_OK
                            : refuse(error, overrides_find(own, "sweep.samples")->at,
                                     "[sweep] has 'samples' but no key to sample");
}

/* Which arms have which axes */

/* An arm's axes outrank its workload's, and those the common ones. -1: it is another's. */
static int rank_in(const space *self, const axis *line) {
    if (!line->owner) {
        return 0;
    }
    if (line->owner == self->workload) {
        return 1;
    }
    return line->owner == self->setting ? 2 : -1;
}

static bool is_replaced(const space *self, const sweep *grid, const axis *line, const char *key) {
    for (const axis *other = grid->axes; other < grid->axes + grid->axis_count; other++) {
        for (size_t k = 0; k < other->key_count && rank_in(self, other) > rank_in(self, line);
             k++) {
            if (key_replaces(other->keys[k].name, key, NULL)) {
                return true;
            }
        }
    }
    return false;
}

/* The arm's keys, and each swept one with a value: a trick's option turns it on, and a plugin that
 * an axis names brings its options. */
static overrides draft_with_axes(const space *self, const sweep *grid, const registry *plugins) {
    overrides draft = overrides_copy(&self->draft);
    AUTO(overrides) top = {0};
    for (const axis *line = grid->axes; line < grid->axes + grid->axis_count; line++) {
        AUTO(strings) values = syntax_list(line->line->value, ",");
        AUTO(strings) parts = syntax_split(values.count ? values.items[0] : "", "&");
        for (size_t k = 0; k < line->key_count && parts.count && rank_in(self, line) >= 0; k++) {
            ablate_error unused;
            if (!string_after(line->keys[k].name, "command.")) {
                (void)overrides_assign(&top, line->keys[k].name, parts.items[k % parts.count],
                                       (place){"", 0}, &unused);
            }
        }
    }
    draft_stack(&draft, &top, plugins);
    return draft;
}

/* A command's keys and keywords have no type, so their defaults tell. */
static bool takes_whole_numbers(const schema *keys, const overrides *draft, const char *key) {
    const ablate_option *option = schema_find(keys, key);
    const assignment *preset = overrides_find(draft, key);
    int64_t number = 0;
    return option && option->type != ABLATE_OPTION_KEYWORDS
               ? option->type == ABLATE_OPTION_INT || option->type == ABLATE_OPTION_INTS
               : preset && number_parse_int(preset->value, &number);
}

/* A key goes to the spaces with the best claim to it. One that none has thus goes to all, where it
 * is refused. The first pass finds each key's best claim and its type, and the second deals. */
static void deal_axes(space *self, int *best, bool *whole, bool dealing, const sweep *grid,
                      const registry *plugins) {
    AUTO(overrides) draft = draft_with_axes(self, grid, plugins);
    AUTO(schema) keys = schema_of(&draft, plugins);
    for (size_t a = 0, column = 0; a < grid->axis_count; column += grid->axes[a++].key_count) {
        const axis *line = &grid->axes[a];
        bool taken = false;
        for (size_t k = 0; k < line->key_count && rank_in(self, line) >= 0; k++) {
            const char *key = line->keys[k].name;
            const int claim = 1 + (int)schema_claim(&keys, &draft, key);
            if (claim > best[column + k]) {
                best[column + k] = claim;
                whole[column + k] = takes_whole_numbers(&keys, &draft, key);
            }
            if (dealing && (claim < best[column + k] || is_replaced(self, grid, line, key))) {
                strings_printf(&self->lacking, "%zu %s", a, key);
            } else {
                taken = dealing;
            }
        }
        if (taken) {
            *ARRAY_PUSH(self->axes, self->axis_count) = a;
        }
    }
}

static ablate_status deal_and_read_values(sweep *self, plan *result, space *spaces, size_t count,
                                          const registry *plugins, ablate_error *error) {
    size_t columns = 0;
    for (size_t a = 0; a < self->axis_count; a++) {
        columns += self->axes[a].key_count;
    }
    AUTO_FREE int *best = memory_new(columns, sizeof *best);
    AUTO_FREE bool *whole = memory_new(columns, sizeof *whole);
    for (size_t i = 0; i < 2 * count && columns; i++) {
        deal_axes(&spaces[i % count], best, whole, i >= count, self, plugins);
    }
    for (size_t a = 0, column = 0; a < self->axis_count; column += self->axes[a++].key_count) {
        TRY(read_values(&self->axes[a], result, &result->axes[a], whole + column, error));
    }
    return ABLATE_OK;
}

/* Results on different data sets cannot compete. Nor can lengths, if there is more to tune. */
static bool is_separate(const plan *result, const plan_axis *described) {
    bool length = false;
    bool more = false;
    for (const plan_axis *other = result->axes; other < result->axes + result->axis_count;
         other++) {
        bool is_length = false;
        for (size_t k = 0; k < other->keys.count; k++) {
            is_length = is_length || plan_key_is_length(other->keys.items[k]);
        }
        length = length || (is_length && other == described);
        more = more || !is_length;
    }
    bool data = false;
    for (size_t k = 0; k < described->keys.count; k++) {
        data = data || plan_key_is_dataset(described->keys.items[k]);
    }
    return data || (result->retune && length && more);
}

/* A random search samples even the separate axes, unless `each` names them. */
static ablate_status choose_crossed(sweep *self, plan *result, const assignment *each,
                                    ablate_error *error) {
    for (size_t a = 0; a < self->axis_count; a++) {
        plan_axis *described = &result->axes[a];
        described->separate = !has_interval(&self->axes[a]) && is_separate(result, described);
        self->axes[a].crossed = result->search == SEARCH_GRID ||
                                (described->separate && result->search != SEARCH_RANDOM);
        describe_levels(described, &self->axes[a]);
    }
    AUTO(strings) names = syntax_list(each ? each->value : "", ", \t");
    for (size_t i = 0; each && i < names.count; i++) {
        AUTO_FREE char *key = key_in_full(names.items[i]);
        bool found = false;
        for (size_t a = 0; a < self->axis_count; a++) {
            if (strings_contain(&result->axes[a].keys, key) && !has_interval(&self->axes[a])) {
                found = self->axes[a].crossed = result->axes[a].separate = true;
            }
        }
        if (!found) {
            return refuse(error, each->at, "each: '%.190s' is no axis with a list of values", key);
        }
    }
    return ABLATE_OK;
}

ablate_status sweep_read(sweep *self, plan *result, space *spaces, size_t space_count,
                         const experiment_file *file, ablate_error *error) {
    *self = (sweep){0};
    AUTO(overrides) own = {0};
    TRY(add_axes(self, result, &own, &file->design, NULL, error));
    for (size_t i = 0; i < file->workload_count + file->setting_count; i++) {
        const named_section *owner = i < file->workload_count
                                         ? &file->workloads[i]
                                         : &file->settings[i - file->workload_count];
        TRY(add_axes(self, result, &own, &owner->sweep, owner, error));
    }
    TRY(read_search(self, result, &own, file->at, error));
    TRY(deal_and_read_values(self, result, spaces, space_count, file->plugins, error));
    return choose_crossed(self, result, overrides_find(&own, "sweep.each"), error);
}

void sweep_free(sweep *self) {
    for (size_t a = 0; a < self->axis_count; a++) {
        for (size_t k = 0; k < self->axes[a].key_count; k++) {
            axis_key *key = &self->axes[a].keys[k];
            for (size_t i = 0; i < key->count; i++) {
                free(key->items[i].text);
            }
            free(key->items);
            free(key->name);
        }
        free(self->axes[a].keys);
    }
    free(self->axes);
}

/* A space's points */

void space_free(space *self) {
    overrides_free(&self->draft);
    strings_free(&self->lacking);
    free(self->axes);
}

bool space_takes(const space *self, size_t axis_index, const char *key) {
    AUTO_FREE char *entry = string_printf("%zu %s", axis_index, key);
    return !strings_contain(&self->lacking, entry);
}

double space_cells(const space *self, const sweep *grid) {
    double cells = 1;
    for (size_t i = 0; i < self->axis_count; i++) {
        const axis *line = &grid->axes[self->axes[i]];
        cells *= line->crossed ? (double)line->keys[0].count : 1;
    }
    return cells;
}

void space_cross(double *point, const space *self, const sweep *grid, size_t cell) {
    for (size_t i = self->axis_count; i-- > 0;) {
        const axis *line = &grid->axes[self->axes[i]];
        const size_t count = line->keys[0].count;
        if (line->crossed) {
            point[self->axes[i]] = ((double)(cell % count) + 0.5) / (double)count;
            cell /= count;
        }
    }
}

/* Returns the point's values as text. At random, each axis has a stream of its own, so another axis
 * leaves its draws alone. `sobol` has a coordinate for each of the space's axes, or is NULL. */
static char *draw_point(double *point, const space *self, const sweep *grid, const double *sobol,
                        uint64_t draw) {
    text values = {0};
    for (size_t a = 0; a < grid->axis_count; a++) {
        point[a] = NAN;
    }
    for (size_t i = 0; i < self->axis_count; i++) {
        const size_t a = self->axes[i];
        const axis *line = &grid->axes[a];
        if (line->crossed) {
            continue;
        }
        const ablate_key stream = ablate_random_key(grid->seed, line->keys[0].name);
        const uint32_t count = (uint32_t)line->keys[0].count;
        point[a] = sobol ? *sobol++
                         : (ablate_random_below(stream, 2 * draw, count) +
                            fmax(ablate_random_uniform(stream, (2 * draw) + 1), 1e-9)) /
                               count;
        for (size_t k = 0; k < line->key_count; k++) {
            AUTO_FREE char *value = axis_text(line, k, point[a]);
            text_printf(&values, "%s\n", space_takes(self, a, line->keys[k].name) ? value : "");
        }
    }
    return text_take(&values);
}

double *space_sample(size_t *count, const space *self, const sweep *grid, plan_search search) {
    double *points = memory_new(*count * grid->axis_count, sizeof *points);
    stats_sobol *sequence = search >= SEARCH_SOBOL && self->axis_count
                                ? stats_sobol_new(self->axis_count, grid->seed)
                                : NULL;
    json_auto_t *seen = json_object();
    for (uint64_t draw = 0; json_object_size(seen) < *count && draw < DRAWS_PER_POINT * *count;
         draw++) {
        AUTO_FREE char *values =
            draw_point(points + (json_object_size(seen) * grid->axis_count), self, grid,
                       sequence ? stats_sobol_next(sequence) : NULL, draw);
        (void)json_object_set_new(seen, values, json_true());
        draw = *values ? draw : DRAWS_PER_POINT * *count; /* nothing is sampled */
    }
    *count = json_object_size(seen);
    stats_sobol_free(sequence);
    return points;
}
