target_sources(backends_cuda PRIVATE choice.cu filter_gradient.cu filters.cu narrow.cu tiled.cu)
