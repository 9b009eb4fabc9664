#include "cost/cost_tables.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "cost/expenses.h"
#include "render/journals.h"

static grid *view_cost(const sources *read, const sources_request *request, const char *device) {
    json_auto_t *runs = expenses_read_runs(request->paths, request->path_count);
    if (json_array_size(runs) == 0) {
        return NULL;
    }
    AUTO(price_list) prices = {0};
    ablate_error error;
    grid *table = prices_read(&prices, &error) ? NULL : expenses_table(read, runs, &prices, device);
    if (!table) {
        terminal_say("The page has no costs: %s", error.message);
    }
    return table;
}

cost_tables cost_tables_gather(const sources *read, const sources_request *request,
                               const char *device) {
    static const table_part parts[] = {PART_COST, PART_PHASES, PART_ENERGY, PART_TIMING};
    cost_tables self = {(grid **)memory_new(COUNT_OF(parts) + 1, sizeof(void *))};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        grid *table = parts[i] == PART_COST
                          ? view_cost(read, request, device)
                          : journals_table(parts[i], request->paths, request->path_count,
                                           request->older, device);
        if (table) {
            self.tables[self.count++] = table;
        }
    }
    return self;
}

void cost_tables_free(cost_tables *self) {
    for (size_t i = 0; i < self->count; i++) {
        grid_free(self->tables[i]);
    }
    free((void *)self->tables);
}
