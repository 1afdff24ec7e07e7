/* Logits 1xNxC with centres and sizes 1xNx4 in fractions. No suppression is needed. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-properties.h"
#include "results/decoders/qc-probe.h"
#include "results/decoders/qc-table.h"

#include <math.h>

G_DECLARE_FINAL_TYPE(QcDetrDecoder, qc_detr_decoder, QC, DETR_DECODER, QcTensorDecoder)

struct _QcDetrDecoder {
  QcTensorDecoder parent;
  char *background;
  guint logits_output, boxes_output;
  gboolean softmax; /* over the classes and a last one for "no object"; or else a sigmoid each */
};

G_DEFINE_FINAL_TYPE(QcDetrDecoder, qc_detr_decoder, QC_TYPE_TENSOR_DECODER)

/* A blank image has no objects. Models with a sigmoid, such as RT-DETR, say so with low logits
 * throughout, and DETR itself with a high one for "no object". */
static gboolean
uses_softmax(QcModel *model, guint output)
{
  QcTable logits = qc_table_of(qc_probe_output(model, output), FALSE);
  gint64 n_low = 0;

  for (gint64 row = 0; row < logits.rows; row++) {
    float best;

    qc_table_best(&logits, row, &best);
    n_low += best < 0;
  }
  return 2 * n_low <= logits.rows;
}

static gboolean
configure(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  QcDetrDecoder *self = QC_DETR_DECODER(decoder);

  if (!qc_find_scores_and_boxes(model, &self->logits_output, &self->boxes_output))
    return qc_refuse_outputs(model, "DETR's logits 1xNxC with boxes 1xNx4", error);

  guint columns = qc_probe_output_shape(model, self->logits_output).dims[2];
  self->softmax = qc_option_is_auto(self->background) ? uses_softmax(model, self->logits_output)
                                                      : g_str_equal(self->background, "last");
  self->softmax = self->softmax && columns > 1;
  qc_tensor_decoder_set_task(decoder, QC_TASK_DETECT, columns - self->softmax, 0);
  return TRUE;
}

static void
add_by_softmax(const QcTable *logits, const QcTable *boxes, gint64 row, QcResults *results)
{
  QcTable objects = qc_table_columns(logits, 0, logits->columns - 1);
  float top;
  int best = qc_table_best(&objects, row, &top);
  double sum = 0;

  for (gint64 column = 0; column < logits->columns; column++)
    sum += exp((double)qc_table_at(logits, row, column) - top);
  qc_table_read_box(boxes, row, TRUE, TRUE, qc_results_add(results, best, 1 / sum));
}

static void
add_by_sigmoid(const QcTable *logits, const QcTable *boxes, gint64 row, QcResults *results)
{
  for (int column = 0; column < logits->columns; column++) {
    double score = 1 / (1 + exp(-(double)qc_table_at(logits, row, column)));

    if (score >= results->threshold)
      qc_table_read_box(boxes, row, TRUE, TRUE, qc_results_add(results, column, score));
  }
}

static gboolean
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
       GError **error)
{
  QcDetrDecoder *self = QC_DETR_DECODER(decoder);
  guint columns = qc_tensor_decoder_get_n_classes(decoder) + self->softmax;
  g_autoptr(QcTensor) logit_floats = NULL, box_floats = NULL;
  QcTable logits, boxes;

  if (!qc_table_read(&logits, outputs[self->logits_output], FALSE, columns, &logit_floats, error) ||
      !qc_table_read(&boxes, outputs[self->boxes_output], FALSE, 4, &box_floats, error))
    return FALSE;
  for (gint64 row = 0; row < MIN(logits.rows, boxes.rows); row++)
    if (self->softmax)
      add_by_softmax(&logits, &boxes, row, results);
    else
      add_by_sigmoid(&logits, &boxes, row, results);
  return TRUE;
}

static void
qc_detr_decoder_finalize(GObject *object)
{
  g_free(QC_DETR_DECODER(object)->background);
  G_OBJECT_CLASS(qc_detr_decoder_parent_class)->finalize(object);
}

static void
qc_detr_decoder_class_init(QcDetrDecoderClass *klass)
{
  static const char *const backgrounds[] = {"auto", "last", "none", NULL};
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  object_class->finalize = qc_detr_decoder_finalize;
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode;
  qc_class_use_fields(object_class);
  qc_install_field(object_class,
                   qc_param_spec_choice("background", "Background",
                                        "The class that means no object", backgrounds, "auto",
                                        QC_FIELD_FLAGS),
                   offsetof(QcDetrDecoder, background));
}

static void
qc_detr_decoder_init(QcDetrDecoder *self)
{
}
