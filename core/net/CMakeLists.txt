ablate_add_library(net PUBLIC ablate_loader)
