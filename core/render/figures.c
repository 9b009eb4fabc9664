#include "render/figures.h"

#include "base/file.h"
#include "base/memory.h"
#include "render/cells.h"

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
    if (list->analysis.results->against_best) {
        qsort_r((void *)rows, list->count, sizeof(void *), by_mean, (void *)&list->analysis);
    }
    return rows;
}

figures figures_draw(const comparisons *found, const char *const *folders) {
    figures self = {0};
    plot_differences(&self.of[TOPIC_EFFECTS], &found->main);
    plot_factorial(&self.of[TOPIC_EFFECTS], found);
    plot_differences(&self.of[TOPIC_EFFECTS], &found->fresh);
    plot_heat_maps(&self.of[TOPIC_SWEEP], found);
    plot_sweep_curves(&self.of[TOPIC_SWEEP], found);
    plot_seeds(&self.of[TOPIC_SEEDS], &found->main);
    plot_seeds(&self.of[TOPIC_SEEDS], &found->fresh);
    plot_time(&self.of[TOPIC_TIME], found);
    plot_learning_curves(&self.of[TOPIC_CURVES], found, folders);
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
    ablate_status status = ABLATE_OK;
    for (const figure_list *list = self->of; list < self->of + TOPIC_COUNT; list++) {
        for (size_t i = 0; i < list->count && status == ABLATE_OK; i++) {
            char *path = string_printf("%s/%s.svg", folder, list->items[i].name);
            char *document = svg_document(&list->items[i]);
            text content = {0};
            text_add(&content, document);
            status = file_write(path, &content, error);
            text_free(&content);
            free(document);
            free(path);
        }
    }
    return status;
}
