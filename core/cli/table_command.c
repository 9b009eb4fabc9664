#include "analysis/results.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "cost/expenses.h"
#include "probe/placements.h"
#include "render/journals.h"
#include "render/print.h"

#include <math.h>

typedef struct table_options {
    cli_words metrics, conditions, columns;
    const char *baseline, *seeds, *target, *device;
    int format, part, goal, style;
    bool full;
    source_options source;
    int64_t rows, attempts;
    double attempt_cost, retry_budget;
} table_options;

static const char *const style_names[] = {"full", "paper", NULL};

static const ablate_option flags[] = {
    {CLI_FLAG("metric NAME[,NAME]", table_options, metrics, WORDS),
     .help = "What to tabulate, in place of the headline; a table for each"},
    {CLI_FLAG("baseline NAME", table_options, baseline, TEXT),
     .help = "The setting, or the arm of a sweep, to compare with"},
    {CLI_FLAG("seeds SEEDS", table_options, seeds, TEXT),
     .help = "Only these: a count, a range or a list"},
    {CLI_FLAG("format", table_options, format, CHOICE), .choices = grid_format_names,
     .preset = "text", .help = "How to write the tables"},
    {CLI_FLAG("part", table_options, part, CHOICE), .choices = table_part_names, .preset = "all",
     .help = "One table only; CSV holds one, by default the settings"},
    {CLI_FLAG("columns NAME[,NAME]", table_options, columns, WORDS),
     .help =
         "The columns of the table of settings, in order: mean_sd, diff, p, time, a metric, ..."},
    {CLI_FLAG("style", table_options, style, CHOICE), .choices = style_names, .preset = "full",
     .help = "paper: a short LaTeX table for one column of a page, with a caption and a label"},
    {CLI_FLAG("where KEY=VALUE", table_options, conditions, WORDS),
     .help = "Fit --part axes to these points only; also != < <= > >=, and may be repeated"},
    {CLI_FLAG("rows N", table_options, rows, INT), .min = 1, .max = 1e9,
     .help = "Show the best N settings of each arm (default: all, or 10 of a long random search)"},
    {CLI_FLAG("full", table_options, full, SWITCH),
     .help = "Show every point of a random search, under its full name"},
    {CLI_FLAG("goal", table_options, goal, CHOICE), .choices = metric_goal_names, .preset = "auto",
     .help = "Whether the first metric should be low or high"},
    {CLI_FLAG("target NUMBER", table_options, target, TEXT),
     .help = "Test whether each mean of the first metric is better than this"},
    {CLI_FLAG("device TYPE", table_options, device, TEXT),
     .help = "Whose times to compare, where several types of device were used"},
    SOURCE_FLAGS(table_options),
    {CLI_FLAG("attempts N", table_options, attempts, INT), .min = 1, .max = 1000,
     .help = "Probe records: placements that a job may try to reach --target (default: 3)"},
    {CLI_FLAG("attempt-cost MONEY", table_options, attempt_cost, REAL), .max = 1e12,
     .help = "Probe records: what it costs to start and probe one placement"},
    {CLI_FLAG("retry-budget MONEY", table_options, retry_budget, REAL), .max = 1e12,
     .help = "Probe records: the most that a job may spend on attempts"},
    {0},
};

/* A comma separates names, unless it is part of one. */
static strings list_metrics(const results *subject, cli_words given) {
    strings metrics = {0};
    for (size_t i = 0; i < given.count; i++) {
        const bool whole = strings_contain(&subject->metric_names, given.items[i]);
        AUTO(strings) names = string_split(given.items[i], whole ? "" : ",");
        strings_extend(&metrics, &names);
    }
    return metrics;
}

static ablate_status print_results(results *subject, const table_options *options,
                                   ablate_error *error) {
    double target = 0;
    if (options->target && !number_parse_real(options->target, &target)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--target: '%s' is not a number such as 94.5",
                           options->target);
    }
    if (options->seeds) {
        AUTO(seed_list) seeds = {0};
        TRY(seeds_parse_flag(&seeds, options->seeds, error));
        results_keep_seeds(subject, &seeds);
    }
    TRY(options->baseline ? baselines_choose(subject, options->baseline, error) : ABLATE_OK);
    TRY(where_apply(subject, options->conditions.items, options->conditions.count, error));
    if (options->full || print_is_data((grid_format)options->format)) {
        results_drop_labels(subject, print_is_data((grid_format)options->format));
    }
    AUTO(strings) metrics = list_metrics(subject, options->metrics);
    AUTO(strings) columns = list_metrics(subject, options->columns);
    print_request request = {
        .format = (grid_format)options->format,
        .part = options->conditions.count ? PART_AXES : (table_part)options->part,
        .metrics = metrics,
        .goal = (plan_goal)options->goal,
        .target = options->target ? &target : NULL,
        .columns = columns,
        .paper = options->style != 0,
        .device = options->device,
        .rows = options->full && !options->rows ? SIZE_MAX : (size_t)options->rows};
    request.format = request.paper && request.format == GRID_TEXT ? GRID_LATEX : request.format;
    return print_tables(stdout, subject, &request, error);
}

static ablate_status read_policy(retry_policy *policy, const table_options *options,
                                 ablate_error *error) {
    *policy = (retry_policy){FIGURE_TRAINING, NAN, options->attempts ? options->attempts : 3,
                             options->attempt_cost, options->retry_budget};
    if (options->target && !number_parse_real(options->target, &policy->threshold)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--target: '%s' is not a number such as 600",
                           options->target);
    }
    if (policy->budget > 0 && policy->attempt_cost == 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--retry-budget needs --attempt-cost");
    }
    if (options->metrics.count > 1) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--metric: a retry policy goes by one figure");
    }
    return options->metrics.count
               ? figure_find_merit(&policy->figure, options->metrics.items[0], error)
               : ABLATE_OK;
}

static ablate_status print_placements(const table_options *options, cli_words paths,
                                      ablate_error *error) {
    retry_policy policy;
    json_auto_t *records = NULL;
    TRY(read_policy(&policy, options, error));
    TRY(placements_read(&records, paths.items, paths.count, error));
    placements_print(stdout, records, &policy, options->attempts > 0, (grid_format)options->format);
    return ABLATE_OK;
}

static ablate_status print_cost(const sources *read, cli_words folders,
                                const table_options *options, ablate_error *error) {
    AUTO(price_list) prices = {0};
    TRY(prices_read(&prices, error));
    json_auto_t *runs = expenses_read_runs(folders.items, folders.count);
    grid_show(stdout, expenses_table(read, runs, &prices, options->device),
              (grid_format)options->format);
    return ABLATE_OK;
}

static ablate_status run(cli_call *call, ablate_error *error) {
    const table_options *options = call->options;
    const cli_words operands = call->operands;
    if (options->conditions.count && options->part != PART_ALL && options->part != PART_AXES) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--where is for --part axes only");
    }
    if (journals_have_part((table_part)options->part)) {
        const print_request request = {(grid_format)options->format, (table_part)options->part,
                                       .device = options->device};
        return journals_print(stdout, operands.items, operands.count, options->source.older,
                              &request, error);
    }
    for (size_t i = 0; i < operands.count; i++) {
        if (placements_found_at(operands.items[i])) {
            return print_placements(options, operands, error);
        }
    }
    const sources_request request = cli_sources_request(&options->source, operands);
    AUTO(sources) read = {0};
    TRY(cli_read_sources(&read, &request, error));
    return options->part == PART_COST ? print_cost(&read, operands, options, error)
                                      : print_results(read.results, options, error);
}

const cli_command table_command = {
    .name = "table",
    .summary = "Print the tables of run folders, of a CSV of trials, or of probe records",
    .operands = "SOURCE...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .options_size = sizeof(table_options),
    .example = "ablate table runs/demo --metric accuracy,loss --format latex\n"
               "ablate table runs/demo --style paper --columns mean_sd,loss,time\n"
               "ablate table runs/search --part axes --where train.epochs=8\n"
               "ablate table results.csv --baseline sgd\n"
               "ablate table wandb-export.csv --by optimizer,lr\n"
               "ablate table probes.jsonl --metric matmul_tflops --target 650 --attempts 3",
    .run = run,
};
