target_sources(backends_cuda PRIVATE linalg_ops.cu solvers.cu)
