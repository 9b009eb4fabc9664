target_sources(backends_cpu PRIVATE
  attention.c convolution.c elementwise.c ends.c graph.c linear.c norm.c pooling.c)
