#include "plan/command.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/suggest.h"
#include "loader/option.h"
#include "plan/syntax.h"

#include <fnmatch.h>
#include <string.h>

#define PREFIX "command."
/* What differs from trial to trial stands in a word as a control character, which no value holds.
 */
#define SEED_MARK "\x01"
#define OUT_MARK "\x02"
#define SETTING_MARK "\x03"

enum { COMMAND_LONGEST_LINE = 100000 };

static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789-.";

static bool is_reserved(const char *name) {
    return string_equal(name, "run") || string_equal(name, "depends") ||
           string_equal(name, "timeout");
}

/* The length of the key's name at `at`, or 0. */
static size_t name_length(const char *at) {
    return strchr("0123456789-.", *at) ? 0 : strspn(at, NAME_CHARACTERS);
}

/* A command's keys have no declared type, so the text tells. Quotes keep it as text, unless the
 * typed value would be spelled the same. */
static json_t *typed_value(const assignment *item) {
    AUTO_FREE char *written = syntax_unquote(item->value);
    bool truth = false;
    json_t *value = json_of_number(written);
    value = !value && number_parse_bool(written, &truth) ? json_boolean(truth) : value;
    AUTO_FREE char *spelling = option_value_text(value);
    if (!value || (!string_equal(written, item->value) && !string_equal(written, spelling))) {
        json_decref(value);
        value = json_string(written);
    }
    return value;
}

char *command_value_text(const assignment *item) {
    json_auto_t *value = typed_value(item);
    return json_is_boolean(value) ? option_value_text(value) : syntax_unquote(item->value);
}

/* As written, but for yes, no, on and off. */
static char *passed_text(const assignment *item) {
    return string_equal_fold(item->value, "true") || string_equal_fold(item->value, "false")
               ? string_copy(item->value)
               : command_value_text(item);
}

char *command_switch_text(const char *written, bool on) {
    static const char *const pairs[][2] = {
        {"false", "true"}, {"False", "True"}, {"FALSE", "TRUE"}, {"no", "yes"}, {"No", "Yes"},
        {"NO", "YES"},     {"off", "on"},     {"Off", "On"},     {"OFF", "ON"}, {"0", "1"}};
    AUTO_FREE char *bare = syntax_unquote(written);
    size_t found = 0;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        found = string_equal(bare, pairs[i][0]) || string_equal(bare, pairs[i][1]) ? i : found;
    }
    const char *quote = string_equal(bare, written) ? "" : "'";
    return string_printf("%s%s%s", quote, pairs[found][on], quote);
}

typedef struct filler {
    const overrides *draft;
    const assignment *run;
    strings used; /* full keys */
    bool in_condition;
    bool dropped_text; /* a condition in this word was not met */
    ablate_error *error;
} filler;

static strings placeholder_names(const overrides *draft, bool declared_only) {
    strings names = {0};
    for (size_t i = 0; i < draft->count; i++) {
        const char *name = string_after(draft->items[i].key, PREFIX);
        if (name && !is_reserved(name) && (draft->items[i].declared || !declared_only)) {
            strings_add(&names, name);
        }
    }
    return names;
}

static ablate_status refuse_placeholder(const filler *self, const char *name) {
    AUTO(strings) names = placeholder_names(self->draft, false);
    strings_extend(&names, &(strings){(char *[]){"seed", "out", "setting"}, 3});
    AUTO_FREE char *hint = suggest_hint(name, &names);
    return refuse(
        self->error, self->run->at,
        "command.run: the placeholder {%.80s} has no key in [command] (write {{%.80s}} for "
        "the text itself)%s",
        name, name, hint);
}

/* `${HOME}` is left to whatever program understands it. */
static ablate_status add_placeholder(text *word, filler *self, const char *name,
                                     bool after_dollar) {
    AUTO_FREE char *key = string_lower(string_printf(PREFIX "%s", name));
    const assignment *item = overrides_find(self->draft, key);
    strings_add_once(&self->used, key);
    if (string_equal(key, PREFIX "seed")) {
        text_add(word, SEED_MARK);
    } else if (item && !is_reserved(key + strlen(PREFIX))) {
        AUTO_FREE char *value = passed_text(item);
        text_add(word, value);
    } else if (after_dollar) {
        text_printf(word, "{%s}", name);
    } else if (string_equal(key, PREFIX "out")) {
        text_add(word, OUT_MARK);
    } else if (string_equal(key, PREFIX "setting")) {
        text_add(word, SETTING_MARK);
    } else {
        return refuse_placeholder(self, name);
    }
    return ABLATE_OK;
}

/* `{amp?--amp}`, or `{!amp?--no-amp}`. */
typedef struct condition {
    const assignment *item; /* NULL: the text is no condition */
    bool negated;
    const char *start, *end; /* of the text that it gives; `end` is NULL if it has none */
} condition;

static ablate_status read_condition(condition *found, filler *self, const char *at) {
    const bool negated = string_after(at, "{!") != NULL;
    const size_t length = *at == '{' ? name_length(at + 1 + negated) : 0;
    *found = (condition){0};
    if (!length || at[1 + negated + length] != '?') {
        return ABLATE_OK;
    }
    AUTO_FREE char *key = string_lower(string_printf(PREFIX "%.*s", (int)length, at + 1 + negated));
    *found = (condition){overrides_find(self->draft, key), negated, at + negated + length + 2};
    int depth = 1;
    for (const char *next = found->start; *next && !found->end; next++) {
        depth += (*next == '{') - (*next == '}');
        found->end = depth == 0 ? next : NULL;
    }
    if (!found->item) {
        return *found->start == '-' ? refuse_placeholder(self, key + strlen(PREFIX)) : ABLATE_OK;
    }
    strings_add_once(&self->used, key);
    return found->end ? ABLATE_OK
                      : refuse(self->error, self->run->at,
                               "command.run: '%.80s' lacks its '}' within the word; write "
                               "{KEY?--flag=value}, or one {KEY?...} for each word",
                               at);
}

static ablate_status fill_word(text *word, filler *self, const char *pattern);

static ablate_status add_condition(text *word, filler *self, const condition *found) {
    AUTO_FREE char *value = syntax_unquote(found->item->value);
    bool truth = false;
    if (!number_parse_bool(value, &truth)) {
        return refuse(self->error, found->item->at,
                      "%s: 'run' tests it with '?', so it takes true or false, not '%.80s'",
                      found->item->key, value);
    }
    if (self->in_condition) {
        return refuse(self->error, self->run->at, "command.run: one {KEY?...} cannot hold another");
    }
    AUTO_FREE char *given = string_slice(found->start, (size_t)(found->end - found->start));
    AUTO(text) filled = {0};
    self->in_condition = true;
    TRY(fill_word(&filled, self, given));
    self->in_condition = false;
    text_add(word, truth != found->negated ? text_string(&filled) : "");
    self->dropped_text = self->dropped_text || truth == found->negated;
    return ABLATE_OK;
}

/* Only a name in braces is a placeholder, so JSON in a command line needs no escapes. */
static ablate_status fill_word(text *word, filler *self, const char *pattern) {
    for (const char *at = pattern; *at;) {
        const size_t length = *at == '{' ? name_length(at + 1) : 0;
        const size_t doubled = string_after(at, "{{") ? name_length(at + 2) : 0;
        const bool after_dollar = at > pattern && at[-1] == '$';
        condition found = {0};
        TRY(after_dollar ? ABLATE_OK : read_condition(&found, self, at));
        if (found.item && found.end) {
            TRY(add_condition(word, self, &found));
            at = found.end + 1;
        } else if (doubled && string_after(at + 2 + doubled, "}}")) {
            text_add_bytes(word, at + 1, doubled + 2);
            at += doubled + 4;
        } else if (length && at[1 + length] == '}') {
            AUTO_FREE char *name = string_slice(at + 1, length);
            TRY(add_placeholder(word, self, name, after_dollar));
            at += length + 2;
        } else {
            text_add_char(word, *at++);
        }
        if (word->length > COMMAND_LONGEST_LINE) {
            return refuse(self->error, self->run->at, "command.run is over the limit of %d bytes",
                          COMMAND_LONGEST_LINE);
        }
    }
    return ABLATE_OK;
}

/* No shell reads the line, so such a word would reach the program as it is. Quotes say that it
 * should. */
static char *find_shell_word(const char *line) {
    AUTO(strings) words = syntax_split(line, " \t");
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (fnmatch("@([|&>`]*|<|[12]>*|*;|?(*=)~/*|*$?({)[A-Z_\\(]*)", word, FNM_EXTMATCH) == 0 &&
            !strpbrk(word, "'\"")) {
            return string_copy(word);
        }
    }
    return NULL;
}

static bool is_assignment(const char *word) {
    const size_t length = name_length(word);
    return length > 0 && word[length] == '=';
}

static ablate_status fill_words(plan_setting *setting, filler *self) {
    AUTO_FREE char *line = syntax_unquote(self->run->value);
    AUTO(strings) patterns = {0};
    if (!syntax_words(&patterns, line)) {
        return refuse(self->error, self->run->at, "command.run has a quote that is not closed");
    }
    if (patterns.count && is_assignment(patterns.items[0])) {
        return refuse(
            self->error, self->run->at,
            "command.run: no shell reads this line; to set a variable, write 'env %.80s ...'",
            patterns.items[0]);
    }
    setting->command->shell_word = find_shell_word(line);
    (void)json_object_set_new(setting->config, PREFIX "run", json_string(line));
    AUTO(text) filled = {0};
    for (size_t i = 0; i < patterns.count && *patterns.items[0]; i++) {
        const size_t start = filled.length;
        self->dropped_text = false;
        TRY(fill_word(&filled, self, patterns.items[i]));
        if (filled.length > start || !self->dropped_text) {
            strings_add(&setting->command->words, text_string(&filled) + start);
        }
        members_append(setting->definition, PREFIX "run", json_string(patterns.items[i]));
    }
    return setting->command->words.count
               ? ABLATE_OK
               : refuse(self->error, self->run->at, "command.run names no program");
}

/* As in `0.1;fast`, which would reach the program whole. */
static bool has_glued_comment(const char *value) {
    const size_t length = strcspn(value, ";#");
    AUTO_FREE char *start = string_slice(value, length);
    double real = 0;
    bool truth = false;
    const bool typed = number_parse_real(start, &real) || number_parse_bool(start, &truth);
    return typed && value[length];
}

static ablate_status check_key(const assignment *item, const char *name, const filler *self) {
    if (string_equal(name, "seed")) {
        return refuse(self->error, item->at,
                      "command.seed cannot be set: {seed} comes from 'seeds' in [experiment]");
    }
    if (!*name || name[name_length(name)]) {
        return refuse(self->error, item->at,
                      "'%s': a command's key starts with a letter, and has only letters, digits, "
                      "'_', '-' and '.'",
                      item->key);
    }
    if (has_decimal_comma(item->value)) {
        return refuse(self->error, item->at,
                      "%s: '%.80s' seems to have a decimal comma; write decimals with a point "
                      "(0.24), or put text in quotes",
                      item->key, item->value);
    }
    if (has_glued_comment(item->value)) {
        return refuse(self->error, item->at,
                      "%s: in '%.80s', a comment needs a space before it, and text needs quotes",
                      item->key, item->value);
    }
    if (item->declared || strings_contain(&self->used, item->key) || string_equal(name, "serve")) {
        return ABLATE_OK;
    }
    AUTO(strings) names = placeholder_names(self->draft, true);
    strings_extend(&names, &(strings){(char *[]){"run", "depends", "timeout", "serve"}, 4});
    const char *nearest = suggest_nearest(name, &names);
    AUTO_FREE char *hint = nearest ? string_printf("; did you mean '" PREFIX "%s'?", nearest)
                                   : suggest_hint(name, &names);
    return refuse(self->error, item->at, "unknown key '%s'%s", item->key, hint);
}

static void add_value(plan_setting *setting, const assignment *item) {
    json_auto_t *value = typed_value(item);
    AUTO_FREE char *passed = passed_text(item);
    AUTO_FREE char *usual = option_value_text(value);
    (void)json_object_set(setting->config, item->key, value);
    /* The program gets the text, and to it 1.10 may not be 1.1. */
    (void)json_object_set_new(setting->definition, item->key,
                              string_equal(passed, usual) ? json_incref(value)
                                                          : json_string(passed));
}

static void add_depends(plan_setting *setting, const char *value) {
    /* One pair of quotes may hold a whole list, or one path with spaces. */
    AUTO(strings) globs =
        strchr(value, ',') ? syntax_list(value, ", \t") : syntax_split(value, " \t");
    for (size_t i = 0; i < globs.count; i++) {
        strings_adopt(&setting->command->depends, syntax_unquote(globs.items[i]));
    }
}

static ablate_status add_key(plan_setting *setting, strings *unused, const assignment *item,
                             const filler *self) {
    const char *name = string_after(item->key, PREFIX);
    if (!name) {
        return item->droppable || string_after(item->key, "experiment.")
                   ? ABLATE_OK
                   : refuse(self->error, item->at,
                            "'%.190s' would have no effect: with a [command], every key is "
                            "command.NAME",
                            item->key);
    }
    if (string_equal(name, "depends")) {
        add_depends(setting, item->value);
    }
    json_t *served = setting->command->served_keys;
    const bool is_switch = string_equal(name, "serve") && !strings_contain(&self->used, item->key);
    const bool used = served || is_switch || strings_contain(&self->used, item->key);
    if (item == self->run || (item->droppable && !used && !is_reserved(name))) {
        return ABLATE_OK;
    }
    add_value(setting, item);
    if (is_reserved(name)) {
        (void)json_object_del(setting->definition, item->key);
        return ABLATE_OK;
    }
    if (!used) {
        strings_add(unused, item->key);
        strings_add(&setting->command->unused, item->key);
    }
    if (!is_switch) {
        (void)json_object_set(served, name, json_object_get(setting->config, item->key));
    }
    return check_key(item, name, self);
}

/* Where the line has {serve}, the key is the user's own. */
static ablate_status read_serve(plan_command *command, const filler *self) {
    const assignment *item = overrides_find(self->draft, PREFIX "serve");
    if (!item || strings_contain(&self->used, item->key)) {
        return ABLATE_OK;
    }
    AUTO_FREE char *value = syntax_unquote(item->value);
    bool truth = false;
    if (!number_parse_bool(value, &truth)) {
        return refuse(self->error, item->at, "command.serve takes true or false, not '%.80s'",
                      value);
    }
    command->served_keys = truth ? json_object() : NULL;
    return ABLATE_OK;
}

ablate_status command_resolve(plan_setting *setting, strings *unused, const overrides *draft,
                              ablate_error *error) {
    filler self = {.draft = draft, .run = overrides_find(draft, PREFIX "run"), .error = error};
    setting->command = memory_new(1, sizeof *setting->command);
    setting->config = json_object();
    setting->definition = json_object();
    ablate_status status = fill_words(setting, &self);
    status = status ? status : read_serve(setting->command, &self);
    for (size_t i = 0; i < draft->count && status == ABLATE_OK; i++) {
        status = add_key(setting, unused, &draft->items[i], &self);
    }
    if (!strings_contain(&self.used, PREFIX "seed") && !setting->command->served_keys) {
        strings_add(unused, PREFIX "seed");
    }
    strings_free(&self.used);
    return status;
}

void command_free(plan_command *command) {
    if (command) {
        strings_free(&command->words);
        strings_free(&command->depends);
        strings_free(&command->unused);
        json_decref(command->served_keys);
        free(command->shell_word);
        free(command);
    }
}

static bool has_mark(const plan_command *command, const char *marks) {
    bool found = false;
    for (size_t i = 0; i < command->words.count && !found; i++) {
        found = strpbrk(command->words.items[i], marks) != NULL;
    }
    return found;
}

void command_take_name(plan_setting *setting) {
    if (setting->command && has_mark(setting->command, SETTING_MARK)) {
        (void)json_object_set_new(setting->definition, "setting", json_string(setting->name));
    }
}

/* A setting with a line of its own need not use every key, as long as another does. */
static bool reaches_a_program(const plan *self, const char *key) {
    bool found = false;
    for (size_t i = 0; i < self->setting_count && !found; i++) {
        const plan_setting *each = &self->settings[i];
        found =
            each->command && json_object_get(each->config, key) &&
            (!strings_contain(&each->command->unused, key) || json_object_get(each->changes, key));
    }
    return found;
}

void command_warn(plan *self) {
    AUTO(strings) judged = {0};
    for (size_t i = 0; i < self->setting_count; i++) {
        const plan_command *command = self->settings[i].command;
        for (size_t k = 0; command && k < command->unused.count; k++) {
            const char *key = command->unused.items[k];
            if (strings_contain(&judged, key)) {
                continue;
            }
            strings_add(&judged, key);
            if (!reaches_a_program(self, key)) {
                warn(&self->warnings, NOWHERE,
                     "%s does not reach the program: write {%s} in 'run', or remove the key", key,
                     key + strlen(PREFIX));
            }
        }
        if (command && command->shell_word) {
            warn(&self->warnings, NOWHERE,
                 "no shell reads 'run', so the program gets %.80s as a plain word; write run = sh "
                 "-c '...' for a shell, or quote the word",
                 command->shell_word);
        }
        if (command && command->served_keys && has_mark(command, SEED_MARK OUT_MARK)) {
            warn(&self->warnings, NOWHERE,
                 "with {seed} or {out} in 'run', a served program starts anew for each trial; it "
                 "gets both among its keys");
        }
    }
}

strings plan_command_words(const plan_setting *setting, uint64_t seed, const char *out) {
    strings words = {0};
    for (size_t i = 0; i < setting->command->words.count; i++) {
        text word = {0};
        for (const char *at = setting->command->words.items[i]; *at; at++) {
            if (*at == *SEED_MARK) {
                text_printf(&word, "%llu", (unsigned long long)seed);
            } else if (*at == *OUT_MARK || *at == *SETTING_MARK) {
                text_add(&word, *at == *OUT_MARK ? out : setting->name);
            } else {
                text_add_char(&word, *at);
            }
        }
        strings_adopt(&words, text_take(&word));
    }
    return words;
}
