/* A map with a class for each pixel: as numbers, as a score for each class, or as one score for the
 * foreground. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "graph/ops/qc-array.h"
#include "results/decoders/qc-head.h"
#include "results/decoders/qc-probe.h"
#include "results/decoders/qc-table.h"

G_DECLARE_FINAL_TYPE(QcMaskDecoder, qc_mask_decoder, QC, MASK_DECODER, QcTensorDecoder)

struct _QcMaskDecoder {
  QcTensorDecoder parent;
  char *scores;
  int rank, height_axis;
  QcMask form; /* without a tensor or a size */
};

G_DEFINE_FINAL_TYPE(QcMaskDecoder, qc_mask_decoder, QC_TYPE_TENSOR_DECODER)

/* The height and the width are the neighbouring axes that have the input's proportions. */
static int
find_height_axis(QcModel *model, const QcShape *shape)
{
  const char *layout = qc_tensor_info_get_layout(qc_model_get_output(model, 0));
  int width, height;

  if (shape->rank == 3)
    return 1;
  qc_probe_input_size(model, &width, &height);

  gboolean fits_first = shape->dims[1] * width == shape->dims[2] * height;
  gboolean fits_last = shape->dims[2] * width == shape->dims[3] * height;
  if (fits_first != fits_last)
    return fits_first ? 1 : 2;
  return qc_find_height_axis(shape->dims, shape->rank, layout) == 1 ? 1 : 2;
}

static gboolean
gives_probabilities(const QcMaskDecoder *self, QcModel *model)
{
  if (!qc_option_is_auto(self->scores))
    return g_str_equal(self->scores, "probabilities");

  QcHead head = qc_head_classify(model, 0);
  if (head != QC_HEAD_UNKNOWN)
    return head == QC_HEAD_SIGMOID || head == QC_HEAD_SOFTMAX;

  const QcTensor *probed = qc_probe_output(model, 0);
  if (!probed)
    return TRUE;

  QcTable values = {.values = qc_tensor_array(probed).data, .rows = 1, .column_stride = 1};
  values.columns = qc_shape_count(qc_tensor_shape(probed));
  return qc_table_has_probabilities(&values);
}

static gboolean
configure(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  QcMaskDecoder *self = QC_MASK_DECODER(decoder);
  QcShape shape = qc_probe_output_shape(model, 0);
  gint64 count = qc_shape_count(&shape);

  if ((shape.rank != 3 && shape.rank != 4) || count < 1 || count > G_MAXINT)
    return qc_refuse_outputs(model, "a map: 1xCxHxW, 1xHxWxC or 1xHxW", error);
  self->rank = shape.rank;
  self->height_axis = find_height_axis(model, &shape);
  self->form.channels_last = self->height_axis == 1;
  self->form.channels = shape.rank == 3 ? 1 : shape.dims[self->form.channels_last ? 3 : 1];
  if (self->form.channels > QC_MASK_VOID)
    return qc_fail(error, QC_ERROR_LIMIT, "its map has %d classes; the limit is %d",
                   self->form.channels, QC_MASK_VOID);

  gboolean integers = !qc_dtype_is_float(qc_tensor_info_get_dtype(qc_model_get_output(model, 0)));
  guint n_classes = self->form.channels;
  if (self->form.channels > 1) {
    self->form.kind = QC_MASK_SCORES;
  } else if (integers || qc_head_classify(model, 0) == QC_HEAD_ARGMAX) {
    self->form.kind = QC_MASK_CLASSES;
    n_classes = 0;
  } else {
    self->form.kind = QC_MASK_FOREGROUND;
    self->form.threshold = gives_probabilities(self, model) ? 0.5F : 0;
    n_classes = 2;
  }
  qc_tensor_decoder_set_task(decoder, QC_TASK_SEGMENT, n_classes, 0);
  return TRUE;
}

static gboolean
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
       GError **error)
{
  const QcMaskDecoder *self = QC_MASK_DECODER(decoder);
  const QcShape *shape = qc_tensor_shape(outputs[0]);
  gint64 count = qc_shape_count(shape);
  QcMask mask = self->form;

  if (shape->rank == self->rank && count > 0 && count <= G_MAXINT) {
    mask.height = shape->dims[self->height_axis];
    mask.width = shape->dims[self->height_axis + 1];
  }
  if (count < 1 || (gint64)mask.height * mask.width * mask.channels != count)
    return qc_fail(error, QC_ERROR_MISMATCH, "an output is not one sample's map of %d channels",
                   mask.channels);
  mask.tensor = qc_tensor_as_floats(outputs[0], error);
  if (!mask.tensor)
    return FALSE;
  qc_results_add(results, QC_NO_CLASS, 1)->mask = mask;
  return TRUE;
}

static void
qc_mask_decoder_finalize(GObject *object)
{
  g_free(QC_MASK_DECODER(object)->scores);
  G_OBJECT_CLASS(qc_mask_decoder_parent_class)->finalize(object);
}

static void
qc_mask_decoder_class_init(QcMaskDecoderClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_mask_decoder_finalize;
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode;
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_scores_option(G_OBJECT_CLASS(klass), offsetof(QcMaskDecoder, scores));
}

static void
qc_mask_decoder_init(QcMaskDecoder *self)
{
}
