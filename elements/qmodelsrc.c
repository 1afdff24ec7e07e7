/**
 * SECTION:element-qmodelsrc
 * @title: qmodelsrc
 *
 * Gives one buffer, which refers to a model. With `calibration`, the model carries those
 * statistics. The preprocessing, decoder and labels are only recorded in it.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qmodelsrc location=net.onnx calibration=net.qcal ! qquantize ! qexport
 * location=q.onnx
 * ]|
 */
#include "qc-elements.h"

#include <glob.h>

#include "common/qc-decoder-support.h"
#include "common/qc-model-support.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-source.h"

GST_DEBUG_CATEGORY_STATIC(qmodelsrc_debug);
#define GST_CAT_DEFAULT qmodelsrc_debug

G_DECLARE_FINAL_TYPE(QcModelSrc, qc_model_src, QC, MODEL_SRC, QcSource)

struct _QcModelSrc {
  QcSource parent;
  QcModelProperties source;
  QcDecoderProperties meaning;
  char *calibration;
  QcPreprocessOptions *options;

  QcModel *model;
};

G_DEFINE_FINAL_TYPE(QcModelSrc, qc_model_src, QC_TYPE_SOURCE)
GST_ELEMENT_REGISTER_DEFINE(qmodelsrc, "qmodelsrc", GST_RANK_NONE, qc_model_src_get_type())

static gboolean
replace_model(QcModelSrc *self, QcModel *model)
{
  g_clear_object(&self->model);
  self->model = model;
  return model != NULL;
}

static gboolean
protect_matches(QcModelSrc *self, const char *const *patterns, GError **error)
{
  gboolean safe = qc_gst_pad_protect_inputs(GST_BASE_SRC_PAD(self), patterns, error);

  for (guint i = 0; safe && patterns[i]; i++) {
    glob_t matches;
    if (glob(patterns[i], 0, NULL, &matches) == 0)
      safe =
          qc_gst_pad_protect_inputs(GST_BASE_SRC_PAD(self), (const char **)matches.gl_pathv, error);
    globfree(&matches);
  }
  return safe;
}

static gboolean
add_statistics(QcModelSrc *self, const char *calibration, GError **error)
{
  g_auto(GStrv) patterns = qc_gst_paths_split(calibration);
  g_autoptr(QcStatistics) statistics = protect_matches(self, (const char **)patterns, error)
                                           ? qc_statistics_load((const char **)patterns, error)
                                           : NULL;

  if (!statistics)
    return FALSE;
  if (replace_model(self, qc_model_with_statistics(self->model, statistics, error)))
    return TRUE;
  g_prefix_error(error, "%s: ", calibration);
  return FALSE;
}

static gboolean
add_preprocess(QcModelSrc *self, const char *calibration, GError **error)
{
  g_autoptr(QcPreprocess) settings = qc_element_read_preprocess(self, self->options, error);
  if (!settings || qc_preprocess_is_empty(settings))
    return settings != NULL;

  g_autoptr(QcPreprocess) wanted =
      qc_preprocess_resolve_for(settings, &self->model, 1, NULL, error);
  QcStatistics *statistics = qc_model_get_statistics(self->model);
  const QcPreprocess *recorded = statistics ? qc_statistics_get_preprocess(statistics) : NULL;
  if (!wanted)
    return FALSE;
  if (!recorded || qc_preprocess_equal(recorded, wanted))
    return replace_model(self, qc_model_with_preprocess(self->model, wanted));

  g_autofree char *then = qc_preprocess_to_string(recorded), *now = qc_preprocess_to_string(wanted);
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "%s: was calibrated with the preprocessing '%s', not '%s'; calibrate again",
                 calibration ? calibration : qc_model_get_name(self->model), then, now);
}

static gboolean
start(QcSource *source, guint64 *length, GError **error)
{
  QcModelSrc *self = QC_MODEL_SRC(source);

  *length = 1;
  self->model = qc_element_load_model(self, &self->source, "location", error);
  if (!self->model ||
      !replace_model(self, qc_element_store_decoder(self, &self->meaning, self->model, error)))
    return FALSE;
  if (self->calibration && !add_statistics(self, self->calibration, error))
    return FALSE;
  GST_DEBUG_OBJECT(self, "loaded %s", qc_model_get_name(self->model));
  return add_preprocess(self, self->calibration, error) &&
         qc_pad_ask_needs(GST_BASE_SRC_PAD(self), self->model, NULL, error);
}

static void
stop(QcSource *source)
{
  g_clear_object(&QC_MODEL_SRC(source)->model);
}

static GstBuffer *
read_model(QcSource *source, guint64 index, GError **error)
{
  return qc_gst_buffer_new_model(QC_MODEL_SRC(source)->model);
}

static void
qc_model_src_class_init(QcModelSrcClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qmodelsrc_debug, "qmodelsrc", 0, "qmodelsrc");
  qc_element_class_describe(klass, "Model source", "Source/File",
                            "Reads a model, and adds saved statistics and preprocessing settings");
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_MODEL_CAPS);
  qc_element_class_add_model(klass, offsetof(QcModelSrc, source), "location", "The model to read",
                             QC_PARAM_READY);
  qc_element_class_add_string(klass, offsetof(QcModelSrc, calibration), "calibration",
                              "Calibration",
                              "Paths or globs of .qcal files, with commas; they are merged");
  qc_element_class_add_decoder(klass, offsetof(QcModelSrc, meaning));
  qc_element_class_mirror(klass, offsetof(QcModelSrc, options), QC_TYPE_PREPROCESS_OPTIONS);
  QC_SOURCE_CLASS(klass)->start = start;
  QC_SOURCE_CLASS(klass)->stop = stop;
  QC_SOURCE_CLASS(klass)->read = read_model;
}

static void
qc_model_src_init(QcModelSrc *self)
{
  self->options = g_object_new(QC_TYPE_PREPROCESS_OPTIONS, NULL);
}
