#include "plan/overrides.h"

#include "base/memory.h"
#include "base/suggest.h"

#include <string.h>

enum { MOST_WARNINGS = 10 };

static text message_at(place at) {
    text message = {0};
    if (at.file) {
        text_printf(&message, at.line ? "%s:%d: " : "%s: ", at.file, at.line);
    }
    return message;
}

ablate_status refuse(ablate_error *error, place at, const char *format, ...) {
    AUTO(text) message = message_at(at);
    TEXT_ADD_ARGUMENTS(&message, format);
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s", text_string(&message));
}

void warn(strings *warnings, place at, const char *format, ...) {
    AUTO(text) message = message_at(at);
    TEXT_ADD_ARGUMENTS(&message, format);
    if (warnings->count < MOST_WARNINGS) {
        strings_add_once(warnings, text_string(&message));
    }
}

ablate_status refuse_unknown(ablate_error *error, place at, const char *what, const char *name,
                             const strings *valid) {
    AUTO_FREE char *hint = suggest_hint(name, valid);
    return refuse(error, at, "unknown %s '%.120s'%s", what, name, hint);
}

assignment *overrides_find(const overrides *self, const char *key) {
    for (size_t i = 0; i < self->count; i++) {
        if (*self->items[i].key == *key && string_equal(self->items[i].key, key)) {
            return &self->items[i];
        }
    }
    return NULL;
}

static assignment copy_of(const assignment *item) {
    assignment copy = *item;
    copy.key = string_copy(item->key);
    copy.value = string_copy(item->value);
    return copy;
}

static void release(assignment *item) {
    free(item->key);
    free(item->value);
}

assignment *overrides_put(overrides *self, const assignment *item) {
    assignment copy = copy_of(item);
    assignment *slot = overrides_find(self, item->key);
    slot = slot ? slot : ARRAY_PUSH(self->items, self->count);
    copy.declared = copy.declared || slot->declared;
    release(slot);
    *slot = copy;
    return slot;
}

assignment *overrides_set(overrides *self, const char *key, const char *value, place at) {
    return overrides_put(self, &(assignment){.key = (char *)key, .value = (char *)value, .at = at});
}

void overrides_remove(overrides *self, const char *key) {
    assignment *item = overrides_find(self, key);
    if (item) {
        release(item);
        self->count--;
        memmove(item, item + 1, (size_t)(self->items + self->count - item) * sizeof *item);
    }
}

overrides overrides_copy(const overrides *self) {
    overrides copy = {0};
    for (size_t i = 0; i < self->count; i++) {
        *ARRAY_PUSH(copy.items, copy.count) = copy_of(&self->items[i]);
    }
    return copy;
}

void overrides_free(overrides *self) {
    for (size_t i = 0; i < self->count; i++) {
        release(&self->items[i]);
    }
    free(self->items);
    *self = (overrides){0};
}

ablate_status overrides_add(overrides *self, const char *key, const char *value, place at,
                            ablate_error *error) {
    const assignment *earlier = overrides_find(self, key);
    if (earlier && !earlier->implied && at.line) {
        return refuse(error, at, "duplicate key '%s': it is also on line %d", key,
                      earlier->at.line);
    }
    if (self->count >= OVERRIDES_MOST_KEYS) {
        return refuse(error, at, "over the limit of %d keys", OVERRIDES_MOST_KEYS);
    }
    (void)overrides_set(self, key, value, at);
    return ABLATE_OK;
}

void overrides_imply_trick(overrides *self, const char *name, place at) {
    AUTO_FREE char *key = string_printf("trick.%s.enabled", name);
    if (!overrides_find(self, key)) {
        overrides_set(self, key, "true", at)->implied = true;
    }
}

ablate_status overrides_assign(overrides *self, const char *key, const char *value, place at,
                               ablate_error *error) {
    AUTO_FREE char *full = key_in_full(key);
    AUTO_FREE char *trick = key_trick_name(full);
    const char *rival = key_rival(full);
    ablate_status status = ABLATE_OK;
    if (rival && at.line && overrides_find(self, rival)) {
        status = refuse(error, at, "give either %s or %s, not both", rival, full);
    } else {
        status = overrides_add(self, full, value, at, error);
    }
    if (rival) {
        overrides_remove(self, rival);
    }
    if (trick) {
        overrides_imply_trick(self, trick, at);
    }
    return status;
}

char *key_in_full(const char *key) {
    AUTO_FREE char *lower = string_lower(string_copy(key));
    const char *rest = string_after(lower, "trick.");
    return string_printf("%s%s", lower, rest && !strchr(rest, '.') ? ".enabled" : "");
}

char *key_trick_name(const char *key) {
    const char *rest = string_after(key, "trick.");
    return rest ? string_slice(rest, strcspn(rest, ".")) : NULL;
}

bool key_is_trick_switch(const char *key) {
    const char *rest = string_after(key, "trick.");
    return rest && string_equal(rest + strcspn(rest, "."), ".enabled");
}

const char *key_rival(const char *key) {
    if (string_equal(key, "train.epochs")) {
        return "train.steps";
    }
    return string_equal(key, "train.steps") ? "train.epochs" : NULL;
}

bool key_replaces(const char *key, const char *other, const char *hidden) {
    const char *rival = key_rival(key);
    const char *group = string_after(other, "optimizer.");
    const char *option = group ? strchr(group, '.') : NULL;
    const char *of_all = string_after(key, "optimizer.*");
    const char *of_hidden = string_after(key, "optimizer.hidden");
    return string_equal(key, other) || (rival && string_equal(rival, other)) ||
           (option && of_all && string_equal(of_all, option)) ||
           (option && of_hidden && hidden && string_equal(of_hidden, option) &&
            string_after(group, hidden) == option);
}
