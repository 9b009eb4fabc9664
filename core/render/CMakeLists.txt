ablate_add_library(render PUBLIC ablate_analysis )
