/* Scores 1xNxC with corners 1xNx4, as SSD and its kin give them. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "results/decoders/qc-probe.h"
#include "results/decoders/qc-table.h"

static gboolean
is_named(QcModel *model, guint output, const char *part)
{
  g_autofree char *name =
      g_ascii_strdown(qc_tensor_info_get_name(qc_model_get_output(model, output)), -1);

  return strstr(name, part) != NULL;
}

gboolean
qc_find_scores_and_boxes(QcModel *model, guint *scores, guint *boxes)
{
  QcShape first = qc_probe_output_shape(model, 0), second = qc_probe_output_shape(model, 1);

  if (first.rank != 3 || second.rank != 3 || first.dims[0] != 1 || first.dims[1] != second.dims[1])
    return FALSE;

  /* With four classes, only a name tells the two apart. */
  gboolean boxes_first = first.dims[2] == 4 && (second.dims[2] != 4 || is_named(model, 0, "box"));
  gint64 n_classes = boxes_first ? second.dims[2] : first.dims[2];

  *boxes = boxes_first ? 0 : 1;
  *scores = boxes_first ? 1 : 0;
  return (boxes_first || second.dims[2] == 4) && n_classes > 0 && n_classes <= G_MAXINT;
}

G_DECLARE_FINAL_TYPE(QcBoxesDecoder, qc_boxes_decoder, QC, BOXES_DECODER, QcTensorDecoder)

struct _QcBoxesDecoder {
  QcTensorDecoder parent;
  char *units, *background;
  guint scores_output, boxes_output;
  gboolean fractions;
};

G_DEFINE_FINAL_TYPE(QcBoxesDecoder, qc_boxes_decoder, QC_TYPE_TENSOR_DECODER)

static gboolean
configure(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  QcBoxesDecoder *self = QC_BOXES_DECODER(decoder);

  if (!qc_find_scores_and_boxes(model, &self->scores_output, &self->boxes_output))
    return qc_refuse_outputs(model, "scores 1xNxC with boxes 1xNx4", error);

  QcTable scores = qc_table_of(qc_probe_output(model, self->scores_output), FALSE);
  QcTable boxes = qc_table_of(qc_probe_output(model, self->boxes_output), FALSE);
  if (!qc_table_has_probabilities(&scores))
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "its boxes' scores are not from 0 to 1; the decoder detr takes logits");

  /* A softmax needs a class for "nothing here". Scores of independent classes need none. */
  gboolean has_background = qc_option_is_auto(self->background)
                                ? qc_table_rows_sum_to_one(&scores)
                                : g_str_equal(self->background, "first");
  self->fractions = qc_option_is_auto(self->units) ? !qc_table_has_pixels(&boxes)
                                                   : g_str_equal(self->units, "fractions");
  qc_tensor_decoder_set_task(decoder, QC_TASK_DETECT,
                             qc_probe_output_shape(model, self->scores_output).dims[2],
                             has_background);
  return TRUE;
}

static gboolean
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
       GError **error)
{
  QcBoxesDecoder *self = QC_BOXES_DECODER(decoder);
  guint n_classes = qc_tensor_decoder_get_n_classes(decoder);
  guint first_class = qc_tensor_decoder_get_first_class(decoder);
  g_autoptr(QcTensor) score_floats = NULL, box_floats = NULL;
  QcTable scores, boxes;

  if (!qc_table_read(&scores, outputs[self->scores_output], FALSE, n_classes, &score_floats,
                     error) ||
      !qc_table_read(&boxes, outputs[self->boxes_output], FALSE, 4, &box_floats, error))
    return FALSE;
  scores = qc_table_columns(&scores, first_class, n_classes);
  for (gint64 row = 0; row < MIN(scores.rows, boxes.rows); row++) {
    float score;
    int best = qc_table_best(&scores, row, &score);

    if (score >= results->threshold)
      qc_table_read_box(&boxes, row, FALSE, self->fractions,
                        qc_results_add(results, first_class + best, score));
  }
  qc_results_suppress_overlaps(results);
  return TRUE;
}

static void
qc_boxes_decoder_finalize(GObject *object)
{
  g_free(QC_BOXES_DECODER(object)->units);
  g_free(QC_BOXES_DECODER(object)->background);
  G_OBJECT_CLASS(qc_boxes_decoder_parent_class)->finalize(object);
}

static void
qc_boxes_decoder_class_init(QcBoxesDecoderClass *klass)
{
  static const char *const backgrounds[] = {"auto", "first", "none", NULL};
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  object_class->finalize = qc_boxes_decoder_finalize;
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode;
  qc_class_use_fields(object_class);
  qc_install_units_option(object_class, offsetof(QcBoxesDecoder, units));
  qc_install_field(object_class,
                   qc_param_spec_choice("background", "Background",
                                        "The class that means no object", backgrounds, "auto",
                                        QC_FIELD_FLAGS),
                   offsetof(QcBoxesDecoder, background));
}

static void
qc_boxes_decoder_init(QcBoxesDecoder *self)
{
}
