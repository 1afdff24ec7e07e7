/* A quantized graph is a QcGraph whose values carry their own `quantization`, in place of
 * QuantizeLinear and DequantizeLinear nodes (QDQ). It has the nodes and names of the float graph.
 *
 * - A float32 activation with parameters is quantized as it is produced, for all of its readers.
 * - An Identity whose output has parameters quantizes a tensor for only some of its readers, or
 *   requantizes it.
 * - A constant with parameters holds the integers.
 *
 * QuantizeLinear and DequantizeLinear remain only where the graph takes, returns or computes on the
 * integers themselves, or where their parameters are not constant. qgraph/qc-fusion.h groups the
 * nodes into operators with their fused activations. Shape inference and the passes need QDQ. */
#pragma once

#include "graph/qc-builder.h"

G_BEGIN_DECLS

/* A copy of a QDQ graph, whose shapes are inferred, as a quantized graph. */
QC_API QcGraph *qc_graph_lift(const QcGraph *qdq, GError **error);
/* The reverse: a copy in standard ONNX, with its shapes inferred. A quantized tensor NAME goes on
 * as NAME_quantized and NAME_dequantized. */
QC_API QcGraph *qc_graph_write_qdq(const QcGraph *quantized, GError **error);

/* `params` may be NULL. */
QC_API void qc_value_set_quantization(QcValue *value, QcQuantParams *params);
/* Adds an Identity that quantizes `value`, and returns its output, which nothing reads yet. */
QC_API QcValue *qc_graph_add_requantize(QcGraph *graph, QcValue *value, QcQuantParams *params);
/* The tensor that such an Identity reads; any other value itself. */
QC_API QcValue *qc_value_skip_requantize(const QcValue *value);
/* The real elements of a constant, which may be quantized. */
QC_API QcTensor *qc_value_dequantize_constant(const QcValue *value, GError **error);

/* Whether a QDQ graph has any quantized tensor. */
gboolean qc_graph_has_qdq(const QcGraph *qdq);
/* As qc_graph_lift(), but only the activations that integer kernels take get parameters. The rest
 * keep the nodes that spell them out, which then run in float. Values that `keep` names stay as
 * they are; it may be NULL. */
QcGraph *qc_graph_lift_for_kernels(const QcGraph *qdq, GHashTable *keep, GError **error);
/* Whether integer kernels take an activation with these parameters. */
gboolean qc_quant_params_suit_kernels(const QcQuantParams *params);

G_END_DECLS
