#include <ablate/trick.h>

#ifdef OTHER_ABI
#undef ABLATE_ABI_MAJOR
#define ABLATE_ABI_MAJOR 7
#endif

#ifdef NO_SYMBOL
#define ENTRY another_name
#else
#define ENTRY ablate_entry
#endif

typedef struct sample {
    double strength;
} sample;

static const ablate_option options[] = {
    {ABLATE_OPTION(sample, strength, REAL), .preset = "0.5", .max = 2, .help = "How much_so"},
    {0},
};

static const ablate_trick hooks = {.priority = 3};

ABLATE_EXPORT const ablate_plugin ENTRY = {
    ABLATE_TRICK(hooks),
    .name = "sample",
    .summary = "A trick from outside",
    .options = options,
    .state_size = sizeof(sample),
};
