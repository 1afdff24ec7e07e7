#pragma once

#include "graph/ops/qc-ops.h"
#include "onnx/qc-onnx.h"
#include "onnx/qc-onnx.pb-c.h"

/* The version of the standard operators, or an error if qcore does not know it. */
gboolean qc_onnx_read_opset(const QcOnnx__Model *model, int *opset, GError **error);
/* Fails on a graph that is past a limit, before any of it is built. */
gboolean qc_onnx_check_limits(const QcOnnx__Graph *graph, GError **error);
gboolean qc_onnx_check_node_limits(const QcOnnx__Node *node, GError **error);
/* The table's entry, or else an opaque one. */
const QcOp *qc_onnx_find_op(const QcOnnx__Model *model, const QcOnnx__Node *node, GError **error);

/* Takes the elements out of `message`, or reads them from beside the model. The set `files` gains
 * the path of each file that is read. */
QcTensor *qc_onnx_take_tensor(QcOnnx__Tensor *message, const char *model_path, GHashTable *files,
                              GError **error);
