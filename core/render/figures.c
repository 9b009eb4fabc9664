#include "render/figures.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "render/views.h"

#include <string.h>

figure *figure_add(figure_list *list, char *name, char *title, char *caption) {
    figure *added = ARRAY_PUSH(list->items, list->count);
    added->name = name;
    added->title = title;
    added->caption = caption;
    return added;
}

static int by_mean(const void *left, const void *right, void *context) {
    return comparisons_order_by_mean(*(const comparison_row *const *)left,
                                     *(const comparison_row *const *)right, context);
}

const comparison_row **rank_rows(const comparison_list *list) {
    const comparison_row **rows = (const comparison_row **)memory_new(list->count, sizeof(void *));
    for (size_t i = 0; i < list->count; i++) {
        rows[i] = &list->rows[i];
    }
    if (list->analysis.results->against_best && list->analysis.stage == STAGE_MAIN) {
        qsort_r((void *)rows, list->count, sizeof(void *), by_mean, (void *)&list->analysis);
    }
    return rows;
}

/* The merged results have a further folder's settings, but not its design. */
static figures draw_part(const comparisons *found, const char *const *folders) {
    figures self = {0};
    const bool first = !found->results->is_other;
    if (first) {
        plot_differences(&self.of[TOPIC_EFFECTS], &found->main);
        plot_seeds(&self.of[TOPIC_SEEDS], &found->main);
        plot_time(&self.of[TOPIC_TIME], found);
        plot_learning_curves(&self.of[TOPIC_CURVES], found, folders);
    }
    plot_factorial(&self.of[TOPIC_EFFECTS], found);
    plot_differences(&self.of[TOPIC_EFFECTS], &found->fresh);
    plot_heat_maps(&self.of[TOPIC_SWEEP], found);
    plot_search_progress(&self.of[TOPIC_SWEEP], found);
    plot_sweep_curves(&self.of[TOPIC_SWEEP], found);
    plot_seeds(&self.of[TOPIC_SEEDS], &found->fresh);
    return self;
}

figures figures_draw(const report *shown, const char *const *folders) {
    figures self = {0};
    for (size_t i = 0; i < shown->folder_count; i++) {
        plot_workloads(&self.of[TOPIC_WORKLOADS], &shown->workloads[i]);
        for (size_t j = 0; j < shown->workloads[i].count; j++) {
            plot_speedup(&self.of[TOPIC_SPEEDUP], &shown->workloads[i].items[j]);
        }
    }
    for (size_t i = 0; i < shown->part_count; i++) {
        const figures own = draw_part(&shown->parts[i], folders);
        for (int topic = 0; topic < TOPIC_COUNT; topic++) {
            for (size_t j = 0; j < own.of[topic].count; j++) {
                const figure drawn = own.of[topic].items[j];
                figure *added = ARRAY_PUSH(self.of[topic].items, self.of[topic].count);
                *added = drawn;
                added->name =
                    i ? string_printf("%s.%zu", drawn.name, i + 1) : string_copy(drawn.name);
                added->title = view_title(&shown->parts[i], drawn.title);
                free(drawn.name);
                free(drawn.title);
            }
            free(own.of[topic].items);
        }
    }
    return self;
}

void figures_free(figures *self) {
    for (const figure_list *list = self->of; list < self->of + TOPIC_COUNT; list++) {
        for (size_t i = 0; i < list->count; i++) {
            free(list->items[i].name);
            free(list->items[i].title);
            free(list->items[i].caption);
            text_free(&list->items[i].body);
        }
        free(list->items);
    }
}

ablate_status figures_save(const figures *self, const char *folder, ablate_error *error) {
    for (const figure_list *list = self->of; list < self->of + TOPIC_COUNT; list++) {
        for (size_t i = 0; i < list->count; i++) {
            AUTO_FREE char *path = string_printf("%s/%s.svg", folder, list->items[i].name);
            AUTO_FREE char *document = svg_document(&list->items[i]);
            TRY(file_write(path, &(text){document, strlen(document)}, error));
        }
    }
    return ABLATE_OK;
}
