/* The op tables. Their contracts are in <ablate/ops/...>. */
#ifndef ABLATE_CPU_FAMILIES_H
#define ABLATE_CPU_FAMILIES_H

#include <ablate/ops/convnet.h>
#include <ablate/ops/graph.h>
#include <ablate/ops/image.h>
#include <ablate/ops/ladder.h>
#include <ablate/ops/linalg.h>
#include <ablate/ops/replica.h>
#include <ablate/ops/tensor.h>
#include <ablate/ops/transformer.h>

extern const ablate_tensor_ops cpu_tensor_ops;
extern const ablate_linalg_ops cpu_linalg_ops;
extern const ablate_replica_ops cpu_replica_ops;
extern const ablate_image_ops cpu_image_ops;
extern const ablate_graph_ops cpu_graph_ops;
extern const ablate_convnet_ops cpu_convnet_ops;
extern const ablate_ladder_ops cpu_ladder_ops;
extern const ablate_transformer_ops cpu_transformer_ops;

#endif
