/* The decoders of one vector: class scores, and an embedding. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "results/decoders/qc-head.h"
#include "results/decoders/qc-probe.h"
#include "results/decoders/qc-table.h"
#include "results/qc-scores.h"

#include <math.h>

int
qc_find_vector_output(QcModel *model)
{
  int found = -1;

  for (guint i = 0; i < qc_model_get_n_outputs(model); i++) {
    QcShape shape = qc_probe_output_shape(model, i);
    QcDType dtype = qc_tensor_info_get_dtype(qc_model_get_output(model, i));
    gint64 count = qc_shape_count(&shape);
    int long_axes = 0;

    for (int axis = 0; axis < shape.rank; axis++)
      long_axes += shape.dims[axis] != 1;
    if (long_axes > 1)
      return -1;
    /* Wide integers are indices, as ArgMax and TopK give them. */
    if (found < 0 && count > 1 && count <= G_MAXINT && dtype != QC_DTYPE_INT64 &&
        dtype != QC_DTYPE_INT32)
      found = i;
  }
  return found;
}

G_DECLARE_FINAL_TYPE(QcClassesDecoder, qc_classes_decoder, QC, CLASSES_DECODER, QcTensorDecoder)

struct _QcClassesDecoder {
  QcTensorDecoder parent;
  char *scores;
  int output;
  gboolean logits;
};

G_DEFINE_FINAL_TYPE(QcClassesDecoder, qc_classes_decoder, QC_TYPE_TENSOR_DECODER)

static gboolean
gives_logits(QcModel *model, guint output)
{
  QcHead head = qc_head_classify(model, output);

  if (head != QC_HEAD_UNKNOWN)
    return head != QC_HEAD_SOFTMAX && head != QC_HEAD_SIGMOID;

  const QcTensor *probed = qc_probe_output(model, output);
  if (!probed)
    return TRUE;

  QcTable scores = {.values = qc_tensor_array(probed).data, .rows = 1, .column_stride = 1};
  QcShape shape = qc_probe_output_shape(model, output);
  scores.columns = MIN(qc_shape_count(&shape), qc_shape_count(qc_tensor_shape(probed)));
  return !qc_table_has_probabilities(&scores) || !qc_table_rows_sum_to_one(&scores);
}

static gboolean
configure_classes(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  QcClassesDecoder *self = QC_CLASSES_DECODER(decoder);

  self->output = qc_find_vector_output(model);
  if (self->output < 0)
    return qc_refuse_outputs(model, "class scores", error);
  if (qc_option_is_auto(self->scores))
    self->logits = gives_logits(model, self->output);
  else
    self->logits = g_str_equal(self->scores, "logits");

  QcShape shape = qc_probe_output_shape(model, self->output);
  qc_tensor_decoder_set_task(decoder, QC_TASK_CLASSIFY, qc_shape_count(&shape), 0);
  return TRUE;
}

static gboolean
decode_classes(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
               GError **error)
{
  QcClassesDecoder *self = QC_CLASSES_DECODER(decoder);
  guint count = qc_tensor_decoder_get_n_classes(decoder);
  g_autoptr(QcTensor) floats = qc_tensor_as_floats(outputs[self->output], error);

  if (!floats)
    return FALSE;
  if (qc_shape_count(qc_tensor_shape(floats)) != count)
    return qc_fail(error, QC_ERROR_MISMATCH, "an output is not one sample's %u scores", count);

  const float *scores = qc_tensor_array(floats).data;
  double top = -INFINITY, sum = 0;
  for (guint i = 0; i < count; i++)
    top = MAX(scores[i], top); /* with fmax(), GCC 12 for AArch64 crashes */
  for (guint i = 0; i < count; i++)
    sum += exp(scores[i] - top);
  if (isnan(sum))
    return TRUE;

  guint wanted = MIN(results->max_results, count);
  g_autofree gint64 *best = g_new(gint64, wanted);
  qc_scores_rank(floats, wanted, best);
  for (guint i = 0; i < wanted; i++)
    qc_results_add(results, best[i],
                   self->logits ? exp(scores[best[i]] - top) / sum : scores[best[i]]);
  return TRUE;
}

static void
qc_classes_decoder_finalize(GObject *object)
{
  g_free(QC_CLASSES_DECODER(object)->scores);
  G_OBJECT_CLASS(qc_classes_decoder_parent_class)->finalize(object);
}

static void
qc_classes_decoder_class_init(QcClassesDecoderClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_classes_decoder_finalize;
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure_classes;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode_classes;
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_scores_option(G_OBJECT_CLASS(klass), offsetof(QcClassesDecoder, scores));
}

static void
qc_classes_decoder_init(QcClassesDecoder *self)
{
}

G_DECLARE_FINAL_TYPE(QcEmbeddingDecoder, qc_embedding_decoder, QC, EMBEDDING_DECODER,
                     QcTensorDecoder)

struct _QcEmbeddingDecoder {
  QcTensorDecoder parent;
  guint output;
};

G_DEFINE_FINAL_TYPE(QcEmbeddingDecoder, qc_embedding_decoder, QC_TYPE_TENSOR_DECODER)

/* A transformer gives its tokens first, and the vector for the whole image after them. */
static gboolean
configure_embedding(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  for (guint i = 0; i < qc_model_get_n_outputs(model); i++) {
    QcShape shape = qc_probe_output_shape(model, i);

    for (int axis = 0; axis < shape.rank; axis++)
      if (shape.dims[axis] > 1 && shape.dims[axis] == qc_shape_count(&shape)) {
        QC_EMBEDDING_DECODER(decoder)->output = i;
        qc_tensor_decoder_set_task(decoder, QC_TASK_EMBED, 0, 0);
        return TRUE;
      }
  }
  return qc_refuse_outputs(model, "a vector", error);
}

static gboolean
decode_embedding(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
                 GError **error)
{
  qc_result_set_embedding(qc_results_add(results, QC_NO_CLASS, 1),
                          outputs[QC_EMBEDDING_DECODER(decoder)->output]);
  return TRUE;
}

static void
qc_embedding_decoder_class_init(QcEmbeddingDecoderClass *klass)
{
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure_embedding;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode_embedding;
}

static void
qc_embedding_decoder_init(QcEmbeddingDecoder *self)
{
}
