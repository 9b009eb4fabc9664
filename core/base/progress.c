#include "base/progress.h"
#include "base/number.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, USUAL_COLUMNS = 80 };
static const double redraw_s = 0.1;
static const double plain_line_s = 10;

progress progress_on(FILE *out) {
    return (progress){.out = out, .has_bar = terminal_can_redraw(out)};
}

void progress_begin(progress *self, size_t total) {
    progress_hide(self);
    self->total = total;
    self->done = self->first = 0;
    self->started_at = clock_seconds();
    self->said_at = self->expected_end = 0;
    self->latest[0] = '\0';
}

static void add_time_left(text *line, const progress *self) {
    if (self->expected_end == 0 || self->done >= self->total + self->after) {
        return;
    }
    long seconds = lround(fmax(1, self->expected_end - clock_seconds()));
    if (seconds >= 3600) {
        text_printf(line, ", %ld:%02ld:%02ld left", seconds / 3600, seconds / 60 % 60,
                    seconds % 60);
    } else {
        text_printf(line, ", %ld:%02ld left", seconds / 60, seconds % 60);
    }
}

/* A line that wraps cannot be erased. No character has more columns than bytes. */
static void fit_to_terminal(text *line, FILE *out) {
    struct winsize size = {0};
    bool known = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    size_t length = (known ? size.ws_col : USUAL_COLUMNS) - 1U;
    if (line->length <= length) {
        return;
    }
    while (length > 0 && ((unsigned char)line->data[length] & 0xc0U) == 0x80U) {
        length--;
    }
    line->length = length;
    line->data[length] = '\0';
}

static void draw(progress *self, text *line) {
    self->drawn_at = clock_seconds();
    fit_to_terminal(line, self->out);
    fprintf(self->out, "\r%s\x1b[K", line->data);
}

void progress_tick(progress *self) {
    if (!self->has_bar || self->total == 0 || clock_seconds() - self->drawn_at < redraw_s) {
        return;
    }
    AUTO(text) line = {0};
    const size_t done = self->before + self->done;
    const size_t total = self->before + self->total + self->after;
    const size_t width = *self->leader ? BAR_WIDTH / 3 : BAR_WIDTH;
    text_add_char(&line, '[');
    for (size_t i = 0; i < width; i++) {
        text_add_char(&line, i < done * width / total ? '#' : '-');
    }
    text_printf(&line, "] %zu/%zu", done, total);
    add_time_left(&line, self);
    AUTO_FREE char *latest = terminal_safe(*self->leader ? self->leader : self->latest);
    text_printf(&line, "  %s", latest);
    draw(self, &line);
}

void progress_bytes(progress *self, int64_t done, int64_t total) {
    const double now = clock_seconds();
    if (self->started_at == 0 || (size_t)done < self->done) {
        self->first = (size_t)done;
        self->started_at = self->said_at = now;
    }
    self->done = (size_t)done;
    self->total = (size_t)(done > total ? done : total);
    if (done == 0 || now - self->said_at < (self->has_bar ? redraw_s : plain_line_s)) {
        return;
    }
    self->said_at = now;
    const double rate = (double)(self->done - self->first) / (now - self->started_at);
    self->expected_end = rate > 0 ? now + (double)(self->total - self->done) / rate : 0;
    AUTO(text) line = {0};
    text_printf(&line, "  %3zu%% of %s, %s/s", 100 * self->done / self->total,
                size_print((int64_t)self->total).string, size_print((int64_t)rate).string);
    add_time_left(&line, self);
    if (self->has_bar) {
        draw(self, &line);
    } else {
        progress_say(self, "%s", line.data);
    }
}

void progress_hide(progress *self) {
    if (self->drawn_at > 0) {
        fputs("\r\x1b[K", self->out);
    }
    self->drawn_at = 0;
}

static void add_to_log(const progress *self, const char *line) {
    if (self->log) {
        AUTO_FREE char *safe = terminal_safe(line);
        text_printf(self->log, "%.3f %s\n", clock_since_1970(), safe);
    }
}

void progress_trial(progress *self, const char *description, bool lasting) {
    double elapsed = clock_seconds() - self->started_at;
    self->expected_end =
        self->started_at + (elapsed * (double)(self->total + self->after) / (double)self->done);
    snprintf(self->latest, sizeof self->latest, "%s", description);
    if (self->has_bar && !lasting) {
        add_to_log(self, description);
        return;
    }
    AUTO(text) line = {0};
    text_printf(&line, "[%zu/%zu", self->before + self->done,
                self->before + self->total + self->after);
    add_time_left(&line, self);
    progress_say(self, "%s] %s", line.data, description);
}

void progress_say(progress *self, const char *format, ...) {
    AUTO(text) line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    AUTO_FREE char *safe = terminal_safe(text_string(&line));
    add_to_log(self, text_string(&line));
    progress_hide(self);
    fprintf(self->out, "%s\n", safe);
}
