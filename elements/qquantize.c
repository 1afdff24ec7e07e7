#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "model/qc-quantizer.h"

#include <gio/gio.h>

struct _QcQuantize {
  QcStage parent;
  QcQuantizer *quantizer;
  GCancellable *stopping;
};

G_DEFINE_FINAL_TYPE(QcQuantize, qc_quantize, QC_TYPE_STAGE)

static gboolean
protect_key_file(QcStage *stage, GError **error)
{
  g_autofree char *platform = qc_element_require(stage, "platform", NULL);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(GST_ELEMENT(stage), "src");

  return !platform || !strpbrk(platform, "./") ||
         qc_gst_pad_protect_inputs(pad, (const char *[]){platform, NULL}, error);
}

static gboolean
start(QcStage *stage, GError **error)
{
  QcQuantize *self = QC_QUANTIZE(stage);
  g_autoptr(GPtrArray) params = qc_gst_params_new_quantizer();
  QcQuantizer *quantizer = qc_quantizer_new();

  /* What is left unset stays so, for the platform to decide. */
  for (guint i = 0; i < params->len; i++) {
    const char *name = g_param_spec_get_name(params->pdata[i]);
    g_auto(GValue) value = G_VALUE_INIT;

    if (qc_element_is_set(self, name)) {
      g_object_get_property(G_OBJECT(self), name, &value);
      g_object_set_property(G_OBJECT(quantizer), name, &value);
    }
  }
  g_cancellable_reset(self->stopping);
  qc_element_publish(self, &self->quantizer, quantizer);
  return qc_quantizer_check(quantizer, NULL, error) && protect_key_file(stage, error);
}

static void
stop(QcStage *stage)
{
  qc_element_publish(stage, &QC_QUANTIZE(stage)->quantizer, NULL);
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcQuantize *self = QC_QUANTIZE(stage);
  QcModel *model = qc_buffer_require_model(buffer, error);

  if (!model)
    return FALSE;
  g_cancellable_push_current(self->stopping);
  g_autoptr(QcModel) quantized = qc_quantizer_run(self->quantizer, model, error);
  g_cancellable_pop_current(self->stopping);
  if (g_cancellable_is_cancelled(self->stopping)) {
    g_clear_error(error);
    return TRUE;
  }
  if (!quantized)
    return FALSE;
  for (const char *const *warning = qc_model_get_warnings(quantized); warning && *warning;
       warning++)
    qc_element_post_warning(stage, "%s", *warning);
  qc_stage_push(stage, NULL, qc_gst_buffer_new_model(quantized), buffer);
  return TRUE;
}

static gboolean
answer(QcStage *stage, GstPad *pad, GstQuery *query)
{
  QcModel *model = qc_gst_query_parse_needs(query);
  g_autoptr(QcQuantizer) quantizer = qc_element_acquire(stage, &QC_QUANTIZE(stage)->quantizer);
  g_autoptr(GError) error = NULL;

  if (model && quantizer) {
    if (qc_quantizer_check(quantizer, model, &error))
      qc_gst_query_add_needs(query, qc_quantizer_get_needs(quantizer));
    else
      qc_gst_query_refuse_model(query, error);
  }
  return gst_pad_query_default(pad, GST_OBJECT(stage), query);
}

/* Stopping waits for the streaming thread, which effort=high can hold for minutes. */
static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    g_cancellable_cancel(QC_QUANTIZE(element)->stopping);
  return GST_ELEMENT_CLASS(qc_quantize_parent_class)->change_state(element, transition);
}

static void
finalize(GObject *object)
{
  g_object_unref(QC_QUANTIZE(object)->stopping);
  G_OBJECT_CLASS(qc_quantize_parent_class)->finalize(object);
}

static void
qc_quantize_class_init(QcQuantizeClass *klass)
{
  qc_element_class_describe(klass, "Quantizer", "Filter/Converter",
                            "Turns a model with statistics into an int8 model");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_MODEL_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_MODEL_CAPS);
  qc_element_class_add_properties(klass, qc_gst_params_new_quantizer());
  G_OBJECT_CLASS(klass)->finalize = finalize;
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  QC_STAGE_CLASS(klass)->makes_models = TRUE;
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
  QC_STAGE_CLASS(klass)->query = answer;
}

static void
qc_quantize_init(QcQuantize *self)
{
  self->stopping = g_cancellable_new();
}
