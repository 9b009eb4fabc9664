target_sources(backends_cuda PRIVATE compile.cu convolver.cu custom.cu elementwise.cu ends.cu
  graph_ops.cu layer.cu linear.cu norms.cu pass.cu patches.cu pools.cu rows.cu stem_and_head.cu sums.cu)
