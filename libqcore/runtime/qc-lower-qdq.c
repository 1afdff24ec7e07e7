#include "runtime/qc-layer.h"
#include "runtime/qc-lowering.h"

#include <math.h>

gboolean
qc_affine_equal(QcAffine a, QcAffine b)
{
  return a.scale == b.scale && a.zero_point == b.zero_point;
}

static gboolean
is_scalar(const QcTensor *tensor, QcDType dtype)
{
  return tensor && qc_tensor_get_dtype(tensor) == dtype &&
         qc_shape_count(qc_tensor_shape(tensor)) == 1;
}

gboolean
qc_node_get_affine(const QcNode *node, QcAffine *affine)
{
  gboolean quantizes = node->op->kind == QC_OP_QUANTIZE;

  if (!quantizes && node->op->kind != QC_OP_DEQUANTIZE)
    return FALSE;

  QcDType codes = (quantizes ? node->outputs : node->inputs)[0]->dtype;
  QcDType reals = (quantizes ? node->inputs : node->outputs)[0]->dtype;
  QcTensor *scale = qc_node_constant(node, 1), *zero_point = qc_node_constant(node, 2);
  if ((codes != QC_DTYPE_UINT8 && codes != QC_DTYPE_INT8) || reals != QC_DTYPE_FLOAT32 ||
      !is_scalar(scale, QC_DTYPE_FLOAT32) ||
      (qc_node_input(node, 2) && !is_scalar(zero_point, codes)))
    return FALSE;

  guint8 stored = zero_point ? *(guint8 *)qc_tensor_array(zero_point).data : 0;
  affine->scale = *(float *)qc_tensor_array(scale).data;
  affine->zero_point = codes == QC_DTYPE_INT8 ? stored ^ 0x80 : stored;
  return isnormal(affine->scale) && affine->scale > 0;
}

QcNode *
qc_lowering_sole_consumer(QcLowering *self, const QcValue *value)
{
  if (value->consumers->len != 1 || qc_graph_is_output(self->graph, value) ||
      (self->observed && g_hash_table_contains(self->observed, value->name)))
    return NULL;
  return value->consumers->pdata[0];
}

guint8
qc_sink_quantize(const QcSink *sink, float value)
{
  float code = nearbyintf(value / sink->affine.scale) + (float)sink->affine.zero_point;

  return fminf(fmaxf(code, sink->saturation.min), sink->saturation.max);
}

QcSink
qc_lowering_find_sink(QcLowering *self, QcValue *value, gboolean quantize)
{
  QcSink sink = {.value = value, .clamp = {-INFINITY, INFINITY}};
  QcNode *next = qc_lowering_sole_consumer(self, value);
  QcClamp clamp;

  if (next && next->op->kind == QC_OP_CLAMP && value->dtype == QC_DTYPE_FLOAT32 &&
      qc_node_get_clamp(next, &clamp.min, &clamp.max) && clamp.min <= clamp.max) {
    sink = (QcSink){.value = next->outputs[0], .clamp_node = next, .clamp = clamp};
    next = qc_lowering_sole_consumer(self, sink.value);
  }
  if (quantize && next && next->op->kind == QC_OP_QUANTIZE &&
      qc_node_get_affine(next, &sink.affine)) {
    sink.quantize_node = next;
    sink.value = next->outputs[0];
    sink.saturation = (QcSaturation){sink.affine.zero_point, 0, 255};
    sink.saturation.min = qc_sink_quantize(&sink, sink.clamp.min);
    sink.saturation.max = qc_sink_quantize(&sink, sink.clamp.max);
  }
  return sink;
}

gboolean
qc_sink_keeps_codes(const QcSink *sink, QcAffine affine)
{
  return sink->quantize_node && qc_affine_equal(sink->affine, affine) &&
         sink->saturation.min == 0 && sink->saturation.max == 255;
}

void
qc_lowering_take_sink(QcLowering *self, const QcSink *sink, gboolean integer)
{
  qc_lowering_mark(self, sink->clamp_node, integer);
  qc_lowering_mark(self, sink->quantize_node, TRUE);
}

static gboolean
feeds_image_step(const QcValue *codes)
{
  for (guint i = 0; i < codes->consumers->len; i++) {
    const QcValue *real = ((QcNode *)codes->consumers->pdata[i])->outputs[0];
    for (guint j = 0; real && j < real->consumers->len; j++) {
      QcOpKind kind = ((QcNode *)real->consumers->pdata[j])->op->kind;
      if (kind == QC_OP_CONV || kind == QC_OP_CONV_TRANSPOSE)
        return TRUE;
    }
  }
  return FALSE;
}

gboolean
qc_lower_quantize(QcLowering *self)
{
  QcSink sink = {.value = self->node->outputs[0], .quantize_node = self->node};

  if (!qc_node_get_affine(self->node, &sink.affine))
    return FALSE;
  sink.saturation = (QcSaturation){sink.affine.zero_point, 0, 255};

  QcOperand input = qc_lowering_operand(self, self->node->inputs[0]);
  QcView codes = input.view;
  if (!input.encoded || !qc_sink_keeps_codes(&sink, input.affine)) {
    QcOrder order = feeds_image_step(sink.value) ? qc_order_channels_last(codes.shape.rank)
                                                 : qc_order_of(&codes);
    codes = qc_lowering_place(self, sink.value, order);
    qc_lowering_convert(self, &input, &codes, &sink);
  }
  qc_lowering_bind(self, sink.value, (QcOperand){.view = codes});
  return TRUE;
}

gboolean
qc_lower_dequantize(QcLowering *self)
{
  QcAffine affine;

  if (!qc_node_get_affine(self->node, &affine))
    return FALSE;
  QcView codes = qc_lowering_operand(self, self->node->inputs[0]).view;
  qc_lowering_bind(self, self->node->outputs[0], (QcOperand){codes, TRUE, affine});
  return TRUE;
}

QcTensor *
qc_node_fold(const QcNode *node, GError **error)
{
  g_autofree QcArray *inputs = g_new0(QcArray, node->n_inputs);
  g_autoptr(QcTensor) result =
      qc_tensor_alloc(node->outputs[0]->dtype, &node->outputs[0]->shape, error);

  if (!result)
    return NULL;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i])
      inputs[i] = qc_tensor_array(node->inputs[i]->constant);
  QcArray output = qc_tensor_array(result);
  return node->op->run(node, inputs, &output, error) ? g_steal_pointer(&result) : NULL;
}

static gboolean
converts_constant(const QcNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && !node->inputs[i]->constant)
      return FALSE;
  return node->op->kind == QC_OP_QUANTIZE || node->op->kind == QC_OP_DEQUANTIZE;
}

/* Leaves a conversion of constants only where it gives a layer its integer weights or bias. */
gboolean
qc_lowering_fold_constants(QcGraph *graph, GError **error)
{
  for (guint i = 0; i < graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i];
    for (guint port = 0; port < node->n_inputs; port++) {
      const QcNode *producer = node->inputs[port] ? node->inputs[port]->producer : NULL;
      if (!producer || !converts_constant(producer) || (port > 0 && qc_op_has_weights(node->op)))
        continue;

      g_autoptr(QcTensor) folded = qc_node_fold(producer, error);
      if (!folded)
        return FALSE;
      qc_node_set_input(node, port, qc_graph_add_constant(graph, node->inputs[port]->name, folded));
    }
  }
  return qc_graph_tidy(graph, error);
}
