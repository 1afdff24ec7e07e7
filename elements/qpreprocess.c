#include "qc-elements.h"

#include "common/qc-frame-picker.h"
#include "common/qc-frame-reader.h"
#include "common/qc-model-support.h"
#include "common/qc-preprocess-support.h"
#include "image/qc-preprocessor.h"

struct _QcPreprocessStage {
  QcStage parent;
  QcPreprocess *settings;
  QcPreprocess *description; /* NULL until the models downstream are known */
  QcPreprocessor *preprocessor;
  QcFrameReader frames;
  QcFramePicker picker;
  gboolean live;
  guint64 seen, count; /* frames that came, and that were used */
  int limit;
};

G_DEFINE_FINAL_TYPE(QcPreprocessStage, qc_preprocess_stage, QC_TYPE_STAGE)

static gboolean
configure(QcPreprocessStage *self, QcModel *const *models, guint n_models, GError **error)
{
  gboolean used_default;

  self->description =
      qc_preprocess_resolve_for(self->settings, models, n_models, &used_default, error);
  self->preprocessor = self->description ? qc_preprocessor_new(self->description, error) : NULL;
  if (!self->preprocessor)
    return FALSE;
  qc_element_post_preprocess(self, self->description, used_default);
  return TRUE;
}

/* An application may link the consumers after the start, so finding none is final only later. */
static gboolean
configure_from_downstream(QcPreprocessStage *self, gboolean final, GError **error)
{
  g_autoptr(GPtrArray) models = qc_pad_ask_consumers(qc_stage_get_src_pad(QC_STAGE(self)));

  return (models->len == 0 && !final) ||
         configure(self, (QcModel **)models->pdata, models->len, error);
}

static gboolean
start(QcStage *stage, GError **error)
{
  QcPreprocessStage *self = QC_PREPROCESS_STAGE(stage);

  self->seen = self->count = 0;
  self->picker = (QcFramePicker){0};
  g_object_get(self, "num-buffers", &self->limit, "frames", &self->picker.wanted, NULL);
  self->settings = qc_element_read_preprocess(self, error);
  if (!self->settings)
    return FALSE;
  if (!qc_element_is_set(self, "model") && !qc_element_is_set(self, "model-object"))
    return configure_from_downstream(self, FALSE, error);

  g_autoptr(QcModel) model = qc_element_load_model(self, "model", error);
  return model && configure(self, &model, 1, error);
}

static void
stop(QcStage *stage)
{
  QcPreprocessStage *self = QC_PREPROCESS_STAGE(stage);

  g_clear_pointer(&self->settings, qc_preprocess_unref);
  g_clear_pointer(&self->description, qc_preprocess_unref);
  g_clear_object(&self->preprocessor);
  qc_frame_reader_clear(&self->frames);
}

static gboolean
picks(QcPreprocessStage *self, GstBuffer *frame)
{
  g_autoptr(GstPad) sink_pad = gst_element_get_static_pad(GST_ELEMENT(self), "sink");

  if (self->seen++ == 0 && self->picker.wanted > 0)
    self->live = qc_stage_is_live(QC_STAGE(self));
  return qc_frame_picker_picks(&self->picker, sink_pad, self->live, frame);
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcPreprocessStage *self = QC_PREPROCESS_STAGE(stage);

  if (self->limit >= 0 && self->count >= (guint64)self->limit) {
    qc_stage_refuse(stage, GST_FLOW_EOS);
    return TRUE;
  }
  if (!picks(self, buffer))
    return TRUE;
  if (!self->preprocessor && !configure_from_downstream(self, TRUE, error))
    return FALSE;
  if (self->count == 0)
    gst_pad_push_event(qc_stage_get_src_pad(stage), qc_gst_event_new_preprocess(self->description));

  g_autoptr(QcImage) image = qc_frame_reader_read(&self->frames, buffer, caps, error);
  g_autoptr(QcTensor) sample = image ? qc_preprocessor_run(self->preprocessor, image, error) : NULL;
  if (!sample)
    return qc_blame_sample(buffer, error);

  g_autoptr(GstCaps) tensor_caps = qc_gst_caps_new_tensors(&sample, 1);
  GstBuffer *output = qc_gst_buffer_new_tensors(&sample, 1);
  /* This stands for a video frame; what an image's buffer says replaces it. */
  qc_gst_buffer_set_sample(output, NULL, self->seen - 1, -1);
  self->count++;
  qc_stage_push(stage, tensor_caps, output, buffer);
  return TRUE;
}

static void
qc_preprocess_stage_class_init(QcPreprocessStageClass *klass)
{
  qc_element_class_describe(klass, "Image preprocessor", "Filter/Converter/Video",
                            "Resizes and normalises frames into the tensors that a model takes");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_FRAME_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_TENSORS_CAPS);
  qc_element_class_add_preprocess(klass);
  qc_element_class_add_model(klass, "model",
                             "The model to prepare for; by default, those downstream");
  qc_element_class_add_property(
      klass, g_param_spec_int("num-buffers", "Number of buffers",
                              "Ends the stream after this many frames; -1 takes them all", -1,
                              G_MAXINT, -1, QC_PARAM_FLAGS));
  qc_element_class_add_property(
      klass, g_param_spec_uint("frames", "Frames",
                               "Takes about this many frames, spread evenly over a video, or two a "
                               "second from a live source; 0 takes every frame",
                               0, G_MAXINT, 0, QC_PARAM_FLAGS));
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
}

static void
qc_preprocess_stage_init(QcPreprocessStage *self)
{
}
