target_sources(backends_cuda PRIVATE direct.cu filter_gradient.cu filters.cu tiled.cu)
