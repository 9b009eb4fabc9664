target_sources(backends_cuda PRIVATE
  blocks.cu embedding.cu head.cu head_norm.cu norm.cu product.cu rotations.cu
  transformer_ops.cu weights.cu)
target_sources(cuda_hopper PRIVATE hopper_product.cu)
