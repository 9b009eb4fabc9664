#include "render/svg.h"

#include "base/escape.h"
#include "base/memory.h"
#include "base/terminal.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* The series follow Okabe and Ito's palette for colour-blind readers, darkened for thin lines. */
static const char *const palette[INK_COUNT][2] = {
    {"#ffffff", "#171b22"}, {"#f5f6f8", "#1d222b"}, {"#e3e6eb", "#2c333f"}, {"#b4bac4", "#566070"},
    {"#626b7a", "#9aa4b4"}, {"#1b212c", "#e7eaf0"}, {"#0072b2", "#5ab0ec"}, {"#d55e00", "#ff9148"},
    {"#009e73", "#35cfa0"}, {"#c2609a", "#e796c6"}, {"#c99400", "#edc544"}, {"#6f55c4", "#ab98f2"},
    {"#3fb0d6", "#9fe3f5"}, {"#7a5c44", "#c5a488"},
};

const char *ink_light(ink colour) {
    return palette[colour][0];
}

const char *ink_dark(ink colour) {
    return palette[colour][1];
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static char *shorten(const char *string) {
    char *safe = terminal_safe(string);
    if (terminal_width(safe) <= LABEL_COLUMNS) {
        return safe;
    }
    const char *head_end = safe + (LABEL_COLUMNS / 3);
    const char *tail = safe + strlen(safe) - (LABEL_COLUMNS * 2 / 3) + 1;
    while (continues_character(*head_end)) {
        head_end--;
    }
    while (continues_character(*tail)) {
        tail++;
    }
    char *shortened = string_printf("%.*s\u2026%s", (int)(head_end - safe), safe, tail);
    free(safe);
    return shortened;
}

double svg_text_width(const char *string) {
    AUTO_FREE char *shown = shorten(string);
    double width = 8 * (double)terminal_width(shown);
    for (const char *at = shown; *at; at++) {
        width -= strchr(" .,:;'|!ijlft-r()[]", *at) ? 3.4 : 0;
        width += isupper((unsigned char)*at) || strchr("mw%@", *at) ? 3 : 0;
    }
    return width;
}

void svg_text(figure *self, point at, text_style style, const char *string) {
    static const char *const anchors[] = {"", " text-anchor='middle'", " text-anchor='end'"};
    AUTO_FREE char *shown = shorten(string);
    AUTO_FREE char *escaped = escape_html(shown);
    text_printf(&self->body, "<text x='%.1f' y='%.1f' fill='%s'%s%s", at.x, at.y + 4.5,
                style.fixed_colour ? style.fixed_colour : ink_light(style.colour),
                anchors[style.anchor], style.bold ? " font-weight='bold'" : "");
    if (style.upward) {
        text_printf(&self->body, " transform='rotate(-90 %.1f %.1f)'", at.x, at.y);
    }
    text_printf(&self->body, ">%s</text>\n", escaped);
}

static bool is_drawn(point at) {
    return isfinite(at.x) && isfinite(at.y);
}

static void open_path(figure *self, const point *points, size_t count) {
    char command = 'M';
    text_add(&self->body, "<path d='");
    for (size_t i = 0; i < count; i++) {
        if (is_drawn(points[i])) {
            text_printf(&self->body, "%c%.1f %.1f", command, points[i].x, points[i].y);
            command = 'L';
        }
    }
}

void svg_polyline(figure *self, const point *points, size_t count, ink colour, double width) {
    open_path(self, points, count);
    text_printf(&self->body, "' stroke='%s' stroke-width='%g'/>\n", ink_light(colour), width);
}

void svg_line(figure *self, point from, point to, ink colour, double width) {
    if (is_drawn(from) && is_drawn(to)) {
        svg_polyline(self, (const point[]){from, to}, 2, colour, width);
    }
}

void svg_area(figure *self, const point *outline, size_t count, ink colour) {
    open_path(self, outline, count);
    text_printf(&self->body, "' fill='%s' fill-opacity='.14'/>\n", ink_light(colour));
}

void svg_box(figure *self, point corner, point size, const char *fill) {
    text_printf(&self->body, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n",
                corner.x, corner.y, size.x, size.y, fill);
}

void svg_dot(figure *self, point at, double radius, ink colour, bool filled) {
    if (is_drawn(at)) {
        text_printf(&self->body,
                    "<circle cx='%.1f' cy='%.1f' r='%g' fill='%s' stroke='%s' "
                    "stroke-width='1.5'/>\n",
                    at.x, at.y, radius, ink_light(filled ? colour : INK_PAPER), ink_light(colour));
    }
}

void svg_triangle(figure *self, point at, point towards, ink colour) {
    const point base = {at.x - (8 * towards.x), at.y - (8 * towards.y)};
    const point half = {4 * towards.y, 4 * towards.x};
    open_path(
        self,
        (const point[]){at, {base.x + half.x, base.y + half.y}, {base.x - half.x, base.y - half.y}},
        3);
    text_printf(&self->body, "' fill='%s'/>\n", ink_light(colour));
}

void svg_speck(figure *self, point at, ink colour) {
    if (is_drawn(at)) {
        text_printf(&self->body, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s' opacity='.5'/>\n",
                    at.x, at.y, ink_light(colour));
    }
}

void svg_begin_tip(figure *self, const char *format, ...) {
    AUTO(text) tip = {0};
    TEXT_ADD_ARGUMENTS(&tip, format);
    AUTO_FREE char *escaped = escape_html(text_string(&tip));
    text_printf(&self->body, "<g><title>%s</title>", escaped);
}

void svg_end_tip(figure *self) {
    text_add(&self->body, "</g>\n");
}

void figure_explain(figure *self, const char *sentence) {
    char *longer = string_printf("%s %s", self->caption, sentence);
    free(self->caption);
    self->caption = longer;
}

char *svg_document(const figure *self) {
    AUTO_FREE char *title = escape_html(self->title);
    return string_printf("<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' "
                         "viewBox='0 0 %.0f %.0f' role='img' aria-label='%s' "
                         "font-family='Helvetica, Arial, sans-serif' font-size='13' fill='none' "
                         "stroke-linecap='round' stroke-linejoin='round'>\n"
                         "<rect width='100%%' height='100%%' fill='%s'/>\n%s</svg>\n",
                         self->width, self->height, self->width, self->height, title,
                         ink_light(INK_PAPER), text_string(&self->body));
}
