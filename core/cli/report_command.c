#include "analysis/baselines.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/sources.h"
#include "cost/cost_tables.h"
#include "render/page.h"
#include "render/print.h"

typedef struct report_options {
    const char *out, *svg, *metric, *baseline, *device;
    int goal;
    source_options source;
} report_options;

static const ablate_option flags[] = {
    {CLI_FLAG("out FILE", report_options, out, TEXT),
     .help = "The page (default: report.html in the first folder, or NAME.html beside a CSV)"},
    {CLI_FLAG("svg DIR", report_options, svg, TEXT),
     .help = "Also write each figure there, as effects.svg, seeds.svg and so on"},
    {CLI_FLAG("metric NAME", report_options, metric, TEXT),
     .help = "What to show, in place of the headline"},
    {CLI_FLAG("baseline NAME", report_options, baseline, TEXT),
     .help = "The setting, or the arm of a sweep, to compare with"},
    {CLI_FLAG("goal", report_options, goal, CHOICE), .choices = metric_goal_names, .preset = "auto",
     .help = "Whether the metric should be low or high"},
    {CLI_FLAG("device TYPE", report_options, device, TEXT),
     .help = "Whose trials count if the metric is a time, and there are several types"},
    SOURCE_FLAGS(report_options),
    {0},
};

static char *choose_path(const char *out, const char *source) {
    if (out && !file_is_folder(out)) {
        return string_copy(out);
    }
    if (out || file_is_folder(source)) {
        return path_join(out ? out : source, "report.html");
    }
    if (!file_is_regular(source)) {
        return string_copy("report.html");
    }
    char *folder = path_folder(source);
    char *stem = path_stem(source);
    char *path = string_printf("%s/%s.html", folder, stem);
    free(stem);
    free(folder);
    return path;
}

static ablate_status check_path(const char *path, const sources_request *source,
                                ablate_error *error) {
    ablate_status status =
        *path ? ABLATE_OK : ablate_fail(error, ABLATE_BAD_INPUT, "--out is empty");
    char *target = path_absolute(path);
    for (size_t i = 0; i < source->path_count && status == ABLATE_OK; i++) {
        char *read = path_absolute(source->paths[i]);
        if (string_equal(read, target)) {
            status =
                ablate_fail(error, ABLATE_BAD_INPUT,
                            "%s: the page would replace its source; name another with --out", path);
        }
        free(read);
    }
    free(target);
    return status;
}

static ablate_status write_report(const char *path, const report *shown, const cost_tables *spent,
                                  const report_options *options, const sources_request *source,
                                  ablate_error *error) {
    strings folders = {0};
    for (size_t i = 0; i < source->path_count; i++) {
        strings_add(&folders, source->paths[i]);
    }
    figures drawn = figures_draw(shown, (const char *const *)folders.items);
    char *name = path_stem(string_equal(source->paths[0], "-") ? "results" : source->paths[0]);
    ablate_status status = page_save(path, shown, &drawn, spent->tables, name, error);
    if (status == ABLATE_OK && options->svg) {
        status = figures_save(&drawn, *options->svg ? options->svg : ".", error);
    }
    if (status == ABLATE_OK) {
        char *safe = terminal_safe(path);
        (void)puts(safe);
        free(safe);
    }
    free(name);
    figures_free(&drawn);
    strings_free(&folders);
    return status;
}

static ablate_status make_report(const sources *read, const sources_request *source,
                                 const report_options *options, ablate_error *error) {
    results *subject = read->results;
    print_request request = {.goal = (plan_goal)options->goal, .device = options->device};
    if (options->metric) {
        strings_add(&request.metrics, options->metric);
    }
    char *path = choose_path(options->out, source->paths[0]);
    ablate_status status = check_path(path, source, error);
    if (status == ABLATE_OK && options->baseline) {
        status = baselines_choose(subject, options->baseline, error);
    }
    if (status == ABLATE_OK) {
        status = print_check_request(subject, &request, error);
    }
    if (status == ABLATE_OK) {
        report shown = report_new(subject, &request);
        cost_tables spent = cost_tables_gather(read, source, options->device, stderr);
        status = write_report(path, &shown, &spent, options, source, error);
        cost_tables_free(&spent);
        report_free(&shown);
    }
    free(path);
    strings_free(&request.metrics);
    return status;
}

static int run(const void *parsed, cli_words operands) {
    const report_options *options = parsed;
    const sources_request request = cli_sources_request(&options->source, operands);
    ablate_error error;
    sources read;
    ablate_status status = cli_read_sources(&read, &request, &error);
    if (status == ABLATE_OK) {

        status = make_report(&read, &request, options, &error);
    }
    sources_free(&read);
    return cli_finish(status, &error);
}

const cli_command report_command = {
    .name = "report",
    .summary = "Write one HTML page with the figures and tables of run folders, or of a CSV",
    .operands = "SOURCE...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .options_size = sizeof(report_options),
    .example = "ablate report runs/demo\n"
               "ablate report runs/demo --metric loss --svg paper/figures",
    .run = run,
};
