#pragma once

#include "graph/ops/qc-ops.h"
#include "onnx/qc-onnx.h"
#include "onnx/qc-onnx.pb-c.h"

/* The version of the standard operators, or an error if qcore does not know it. */
gboolean qc_onnx_read_opset(const QcOnnx__Model *model, int *opset, GError **error);
/* NULL for an operator that is not in the table. */
const QcOp *qc_onnx_find_op(const QcOnnx__Node *node);
/* Fails with a list of all the operators that are not in the table. */
gboolean qc_onnx_check_operators(const QcOnnx__Model *model, GError **error);

GMappedFile *qc_onnx_map_file(const char *path, GError **error);

/* Takes the elements out of `message`, or reads them from beside the model. `files` maps locations
 * to the GMappedFile that has been opened for them. */
QcTensor *qc_onnx_take_tensor(QcOnnx__Tensor *message, const char *model_path, GHashTable *files,
                              GError **error);
