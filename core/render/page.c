#include "render/figures.h"

#include "base/escape.h"
#include "base/file.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>
#include <string.h>

enum { MOST_SECTIONS = TOPIC_COUNT + 4, MOST_ROWS_OF_A_GROUP = 1000 };

report report_new(const results *all, const print_request *request) {
    report self = {all};
    for (size_t k = 0; k <= all->other_count; k++) {
        const results *folder = k ? all->others[k - 1] : all;
        *ARRAY_PUSH(self.workloads, self.folder_count) = print_workloads(folder, request, 0);
        for (size_t i = 0; i < results_section_count(folder); i++) {
            comparisons *part = ARRAY_PUSH(self.parts, self.part_count);
            *part = print_comparisons(
                folder->plan->workload_count ? results_of_section(folder, i) : folder, request, 0);
            part->most_rows = MOST_ROWS_OF_A_GROUP;
        }
    }
    return self;
}

void report_free(report *self) {
    for (size_t i = 0; i < self->part_count; i++) {
        results *view = (results *)self->parts[i].results;
        comparisons_free(&self->parts[i]);
        results_free(view->plan->workload_count ? view : NULL);
    }
    for (size_t i = 0; i < self->folder_count; i++) {
        workload_list_free(&self->workloads[i]);
    }
    free(self->parts);
    free(self->workloads);
}

typedef struct page {
    FILE *out;
    const report *shown;
    const figures *drawn;
    grid *const *costs;
    grid *failures; /* or NULL */
} page;

typedef struct section {
    const char *id, *heading;
    void (*print)(page *self); /* NULL: the figures of `topic` */
    figure_topic topic;
    bool empty; /* `print` has nothing to print */
} section;

/* For light and dark screens, and for paper. */
static const char style_rules[] =
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;max-width:1000px;padding:40px 20px 64px;background:var(--page);"
    "color:var(--text);font:15px/1.5 system-ui,-apple-system,'Segoe UI',Helvetica,sans-serif}\n"
    "h1{margin:0;font-size:32px;letter-spacing:-.02em;line-height:1.2}\n"
    "h2{margin:44px 0 14px;font-size:20px;letter-spacing:-.01em}\n"
    "h3{margin:0 0 10px;font-size:15px}\n"
    "h1,h3,p{overflow-wrap:anywhere}\n"
    "a{color:var(--link);text-decoration:none}a:hover{text-decoration:underline}\n"
    "header p{margin:6px 0;color:var(--muted)}\n"
    "nav{display:flex;flex-wrap:wrap;gap:4px 20px;margin-top:20px}\n"
    ".tiles{display:flex;flex-wrap:wrap;gap:12px;margin:22px 0 0}\n"
    ".tiles div{flex:1 1 auto;min-width:0;padding:12px 16px}\n"
    ".tiles .wide{flex:2 1 auto}\n"
    ".tiles dt{color:var(--muted);font-size:13px;overflow-wrap:anywhere}\n"
    ".tiles dd{margin:0;font-size:24px;font-weight:600}\n"
    ".tiles div,.card{background:var(--paper);border:1px solid var(--grid);border-radius:10px}\n"
    ".card{margin:0 0 16px;padding:18px 20px}\n"
    ".save{float:right;margin-left:16px;font-size:13px}\n"
    ".scroll{clear:both;max-height:740px;overflow:auto}\n"
    "svg{display:block;width:100%;min-width:620px;height:auto}\n"
    ".note,figcaption{margin:8px 0 0;color:var(--muted);font-size:13px}\n"
    ".note+.note{margin-top:2px}\n"
    "table{width:100%;border-collapse:collapse;font-size:13.5px;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:5px 8px;text-align:left;vertical-align:top}\n"
    "th{position:sticky;top:0;background:var(--paper);box-shadow:0 1px var(--grid);"
    "color:var(--muted);font-weight:500;white-space:nowrap}\n"
    "tr:nth-child(even){background:var(--stripe)}\n"
    "td:first-child,#tables td{white-space:nowrap}\n"
    "#tables td:first-child{white-space:normal;min-width:16em}\n"
    "#tables td:last-child{white-space:normal}\n"
    "#bill table{font-size:12.5px}#bill th,#bill td{padding:5px 6px}\n"
    "#bill h3::first-letter{text-transform:uppercase}\n"
    ".n{text-align:right;white-space:nowrap}\n"
    ".scroll::-webkit-scrollbar{width:10px;height:10px}\n"
    ".scroll::-webkit-scrollbar-thumb{border-radius:5px;background:var(--grid)}\n"
    "summary{margin-bottom:14px;color:var(--link);cursor:pointer}\n"
    "@media print{body{padding:0;background:none}nav,.save{display:none}h2{break-after:avoid}"
    ".scroll{max-height:none;overflow:visible}svg{min-width:0}.card{break-inside:avoid}}\n";

static void print_colours(FILE *out, const char *scheme, const char *(*colour)(ink),
                          const char *ground) {
    (void)fprintf(out,
                  ":root{color-scheme:%s;--page:%s;--paper:%s;--stripe:%s;--grid:%s;--muted:%s;"
                  "--text:%s;--link:%s}\n",
                  scheme, ground, colour(INK_PAPER), colour(INK_STRIPE), colour(INK_GRID),
                  colour(INK_MUTED), colour(INK_TEXT), colour(INK_SERIES));
}

static void print_style(FILE *out) {
    print_colours(out, "light", ink_light, "#f8f9fb");
    (void)fputs(style_rules, out);
    (void)fputs("@media screen and (prefers-color-scheme:dark){\n", out);
    print_colours(out, "dark", ink_dark, "#0f1217");
    for (int i = 0; i < INK_COUNT; i++) {
        const char *light = ink_light((ink)i);
        const char *dark = ink_dark((ink)i);
        (void)fprintf(out, "[fill='%s']{fill:%s}[stroke='%s']{stroke:%s}\n", light, dark, light,
                      dark);
    }
    (void)fputs("}\n", out);
}

/* All text goes through here. */
static void print_text(FILE *out, const char *before, const char *string, const char *after) {
    AUTO_FREE char *escaped = escape_html(string);
    (void)fprintf(out, "%s%s%s", before, escaped, after);
}

static void print_download(FILE *out, const char *name, const char *document) {
    (void)fprintf(out, "<a class='save' download='%s.svg' href=\"data:image/svg+xml,", name);
    for (const unsigned char *at = (const unsigned char *)document; *at; at++) {
        if (*at < ' ' || *at > '~' || strchr("%#&\"<>?", *at)) {
            (void)fprintf(out, "%%%02X", *at);
        } else {
            (void)fputc(*at, out);
        }
    }
    (void)fputs("\">Save as SVG</a>\n", out);
}

static void print_figures(FILE *out, const figure_list *list) {
    for (const figure *shown = list->items; shown < list->items + list->count; shown++) {
        AUTO_FREE char *document = svg_document(shown);
        (void)fputs("<figure class='card'>\n", out);
        print_download(out, shown->name, document);
        print_text(out, "<h3>", shown->title, "</h3>\n");
        (void)fprintf(out, "<div class='scroll' tabindex='0'>%s</div>\n", document);
        print_text(out, "<figcaption>", shown->caption, "</figcaption></figure>\n");
    }
}

static void print_card(FILE *out, const grid *table) {
    (void)fputs("<div class='card'>\n", out);
    grid_print_html(out, table);
    (void)fputs("</div>\n", out);
}

/* Takes over `table`, which may be NULL. */
static void print_table(FILE *out, grid *table) {
    if (table) {
        print_card(out, table);
        grid_free(table);
    }
}

/* What a sweep comes to, ahead of its many rows. */
static void print_sweep_tables(FILE *out, const comparisons *found) {
    AUTO(axis_effects) fits = axis_effects_estimate(found);
    for (size_t i = 0; i < fits.count; i++) {
        if (axis_effects_tell_anything(&fits.items[i])) {
            print_table(out, view_axes(found, &fits.items[i]));
        }
    }
    for (size_t i = 0; i < found->main.count; i++) {
        if (winner_needs_values(found, &found->main.rows[i])) {
            print_table(out, winner_grid(found, &found->main.rows[i]));
        }
    }
}

static void print_part(page *self, const comparisons *found) {
    if (found->results->sampled) {
        print_sweep_tables(self->out, found);
    }
    if (!found->results->is_other) {
        print_table(self->out, view_settings(found, &found->main, &(settings_style){0}));
    }
    print_table(self->out, view_effects(found));
    print_table(self->out, view_selection(found));
    if (found->fresh.count > 0) {
        grid *retuned = view_retuned(found);
        print_table(self->out,
                    retuned ? retuned : view_settings(found, &found->fresh, &(settings_style){0}));
    }
}

static void print_all_tables(page *self) {
    const report *shown = self->shown;
    for (const workload_list *list = shown->workloads;
         list < shown->workloads + shown->folder_count; list++) {
        print_table(self->out,
                    view_workloads(list, list->count ? list->items[0].view->plan->name : NULL,
                                   false, false));
        for (size_t i = 0; i < list->count; i++) {
            print_table(self->out, view_speedup(&list->items[i], false));
        }
    }
    for (size_t i = 0; i < shown->part_count; i++) {
        print_part(self, &shown->parts[i]);
    }
}

static void print_cost_tables(page *self) {
    for (grid *const *table = self->costs; *table; table++) {
        print_card(self->out, *table);
    }
}

static void print_failures(page *self) {
    print_table(self->out, self->failures);
    self->failures = NULL;
}

static void print_provenance(page *self) {
    const results *subject = self->shown->all;
    print_table(self->out, view_machines(subject));
    print_table(self->out, view_changes(subject));
    grid *common = view_common_keys(subject);
    grid *digests = view_sources(subject);
    if (common || digests) {
        (void)fputs("<details><summary>The rest of the configuration, the code and the data"
                    "</summary>\n",
                    self->out);
        print_table(self->out, common);
        print_table(self->out, digests);
        (void)fputs("</details>\n", self->out);
    }
}

/* Takes over `value`. */
static void print_tile(FILE *out, const char *label, char *value, bool wide) {
    print_text(out, wide ? "<div class='wide'><dt>" : "<div><dt>", label, "</dt>");
    print_text(out, "<dd>", value, "</dd></div>\n");
    free(value);
}

/* The one row that the others are compared with. */
static void print_reference_tile(FILE *out, const comparisons *found) {
    const comparison_row *reference = NULL;
    size_t references = 0;
    for (const comparison_row *row = found->main.rows; row < found->main.rows + found->main.count;
         row++) {
        if (row->comparison.versus == NO_SETTING && isfinite(row->sample->summary.mean)) {
            reference = row;
            references++;
        }
    }
    if (references != 1) {
        return;
    }
    const stats_estimate mean = stats_mean(reference->sample->summary);
    const int decimals = decimals_for(&(double){mean.se}, 1, fabs(mean.value));
    const bool has_error = mean.se > 0;
    AUTO_FREE char *label =
        string_printf("%s%s: mean%s", reference->rank.best ? "best (flattered by the pick), " : "",
                      reference->setting->label, has_error ? " \u00b1 se" : "");
    print_tile(out, label, show_spread(mean.value, has_error ? mean.se : NAN, decimals), true);
}

static void print_tiles(FILE *out, const report *shown) {
    const trial_list trials = all_trials(shown->all);
    size_t failed = 0;
    for (size_t i = 0; i < trials.count; i++) {
        failed += trials.items[i]->status != TRIAL_OK;
    }
    free((void *)trials.items);
    size_t compared = 0;
    size_t resolved = 0;
    size_t settings = 0;
    for (size_t k = 0; k < results_section_count(shown->all); k++) {
        const comparison_list *list = &shown->parts[k].main;
        for (size_t i = 0; i < list->count; i++, settings++) {
            compared += !isnan(list->rows[i].comparison.p_holm);
            resolved += comparison_resolved(&list->rows[i].comparison);
        }
    }
    const size_t pending = results_pending_trials(shown->all);
    (void)fputs("<dl class='tiles'>\n", out);
    if (shown->all->workloads.count == 1) {
        print_reference_tile(out, &shown->parts[0]);
    }
    if (compared) {
        print_tile(out, "differences resolved", string_printf("%zu of %zu", resolved, compared),
                   false);
    }
    print_tile(out, "settings", string_printf("%zu", settings), false);
    print_tile(out, "trials", string_printf("%zu", trials.count), false);
    print_tile(out, "failed", string_printf("%zu", failed), false);
    if (pending) {
        print_tile(out, "still to run", string_printf("%zu", pending), false);
    }
    (void)fputs("</dl>\n", out);
}

/* A sweep without a baseline opens with its landscape, and anything else with its effects. */
static size_t choose_sections(section *chosen, const page *self) {
    const section effects = {"effects", "Effects", .topic = TOPIC_EFFECTS};
    const section sweep = {"sweep", "Sweep", .topic = TOPIC_SWEEP};
    const bool effects_first = !self->shown->all->against_best;
    const section all[MOST_SECTIONS] = {
        {"workloads", "Workloads", .topic = TOPIC_WORKLOADS},
        {"speedup", "Speed-up", .topic = TOPIC_SPEEDUP},
        effects_first ? effects : sweep,
        effects_first ? sweep : effects,
        {"tables", "Tables", print_all_tables},
        {"seeds", "Seeds", .topic = TOPIC_SEEDS},
        {"time", "Time", .topic = TOPIC_TIME},
        {"curves", "Learning curves", .topic = TOPIC_CURVES},
        {"bill", "The bill", print_cost_tables, .empty = !*self->costs},
        {"failures", "Failures", print_failures, .empty = !self->failures},
        {"runs", "What was run where", print_provenance},
    };
    size_t count = 0;
    for (const section *part = all; part < all + MOST_SECTIONS; part++) {
        if (part->print ? !part->empty : self->drawn->of[part->topic].count > 0) {
            chosen[count++] = *part;
        }
    }
    return count;
}

static void print_page(page *self, const char *name) {
    FILE *out = self->out;
    section sections[MOST_SECTIONS];
    const size_t count = choose_sections(sections, self);
    (void)fputs("<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
                "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
                "<meta http-equiv='Content-Security-Policy' "
                "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
                out);
    print_text(out, "<title>", name, " \u00b7 ablate</title>\n<style>\n");
    print_style(out);
    print_text(out, "</style>\n<header>\n<h1>", name, "</h1>\n");
    AUTO_FREE char *described =
        self->shown->all->plan->workload_count > 1
            ? string_printf("%zu workloads", self->shown->all->workloads.count)
            : describe_metric(self->shown->parts[0].metric);
    print_text(out, "<p>", described, "</p>\n");
    print_tiles(out, self->shown);
    (void)fputs("<nav>\n", out);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(out, "<a href='#%s'>%s</a>\n", sections[i].id, sections[i].heading);
    }
    (void)fputs("</nav>\n</header>\n<main>\n", out);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(out, "<section id='%s'>\n<h2>%s</h2>\n", sections[i].id, sections[i].heading);
        if (sections[i].print) {
            sections[i].print(self);
        } else {
            print_figures(out, &self->drawn->of[sections[i].topic]);
        }
        (void)fputs("</section>\n", out);
    }
    (void)fputs("</main>\n</html>\n", out);
}

ablate_status page_save(const char *path, const report *shown, const figures *drawn,
                        grid *const *costs, const char *name, ablate_error *error) {
    text content = {0};
    FILE *out = open_memstream(&content.data, &content.length);
    if (!out) {
        return ablate_fail(error, ABLATE_FAILED, "%s: out of memory", path);
    }
    const char *planned = shown->all->title;
    print_page(&(page){out, shown, drawn, costs, view_failures(shown->all)},
               planned ? planned : name);
    const ablate_status status = fclose(out) == 0
                                     ? file_write(path, &content, error)
                                     : ablate_fail(error, ABLATE_FAILED, "%s: out of memory", path);
    text_free(&content);
    return status;
}
