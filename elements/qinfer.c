/**
 * SECTION:element-qinfer
 * @title: qinfer
 *
 * Runs a model on raw video, and passes each frame on with the results as region-of-interest meta.
 * For each frame it also posts `qcore-results`, with `timestamp`, `running-time`, `stream-time`,
 * `generation` and the array `results`. It takes new models as qexec does.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc num-buffers=9 ! qinfer model=net.int8.onnx ! qoverlay ! fakesink
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-analytics.h"
#include "common/qc-frame-reader.h"
#include "common/qc-model-filter.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-result-meta.h"
#include "results/qc-predictor.h"

GST_DEBUG_CATEGORY_STATIC(qinfer_debug);
#define GST_CAT_DEFAULT qinfer_debug

#define MAX_RESULTS 1000

typedef enum {
  REGION_FULL_FRAME,
  REGION_ROI_LIST,
} QcInferenceRegion;

GType qc_inference_region_get_type(void);
G_DEFINE_ENUM_TYPE(QcInferenceRegion, qc_inference_region,
                   G_DEFINE_ENUM_VALUE(REGION_FULL_FRAME, "full-frame"),
                   G_DEFINE_ENUM_VALUE(REGION_ROI_LIST, "roi-list"))

/* The properties that can change while playing. Each frame works from a copy. */
typedef struct {
  QcDetectionLimits limits;
  guint top_k, interval;
  QcInferenceRegion region;
  gboolean post_messages;
} Settings;

G_DECLARE_FINAL_TYPE(QcInfer, qc_infer, QC, INFER, QcModelFilter)

struct _QcInfer {
  QcModelFilter parent;
  QcPreprocessOptions *options;
  QcDecoder decoder;
  char *decoder_name, *labels_file, *object_class;
  Settings settings;

  QcFrameReader frames;
  guint64 count;     /* of frames since the start or a flush */
  int width, height; /* of the video; atomic */
};

G_DEFINE_FINAL_TYPE(QcInfer, qc_infer, QC_TYPE_MODEL_FILTER)
GST_ELEMENT_REGISTER_DEFINE(qinfer, "qinfer", GST_RANK_NONE, qc_infer_get_type())

static void
post_warning(QcInfer *self, QcPredictor *predictor)
{
  g_autofree char *warning = qc_predictor_take_warning(predictor);

  if (warning)
    qc_element_post_warning(self, "%s", warning);
}

static char *
dup_decoder_name(QcInfer *self)
{
  g_autoptr(GEnumClass) names = g_type_class_ref(QC_TYPE_DECODER);
  g_autofree char *name = qc_element_dup_string(self, &self->decoder_name);

  return g_strdup(name && *name ? name : g_enum_get_value(names, self->decoder)->value_nick);
}

static QcPredictor *
new_predictor(QcInfer *self, QcModel *model, const QcPreprocess *description, GError **error)
{
  const QcBackendProperties *device = &QC_MODEL_FILTER(self)->device;
  g_autofree char *name = dup_decoder_name(self);
  g_autofree char *labels = qc_element_dup_string(self, &self->labels_file);
  g_autoptr(QcTensorDecoder) decoder = qc_tensor_decoder_new(model, name, error);

  if (!decoder || (labels && *labels && !qc_tensor_decoder_load_labels(decoder, labels, error)))
    return NULL;

  g_autoptr(QcPredictor) predictor = qc_predictor_new_with_decoder(
      model, description, decoder, device->backend, device->threads, error);
  if (!predictor || !qc_predictor_warm_up(predictor, g_atomic_int_get(&self->width),
                                          g_atomic_int_get(&self->height), error))
    return NULL;
  /* Whoever asks for no decoding needs no warning of that. */
  if (g_str_equal(name, "none"))
    g_free(qc_predictor_take_warning(predictor));
  post_warning(self, predictor);
  return g_steal_pointer(&predictor);
}

static GObject *
prepare(QcModelFilter *filter, QcModel *model, GObject *previous, GError **error)
{
  QcInfer *self = QC_INFER(filter);
  gboolean used_default;
  g_autoptr(QcPreprocess) settings = qc_element_read_preprocess(self, self->options, error);
  g_autoptr(QcPreprocess) description =
      settings ? qc_preprocess_resolve_for(settings, &model, 1, &used_default, error) : NULL;
  QcPredictor *predictor = description ? new_predictor(self, model, description, error) : NULL;

  if (!predictor)
    return NULL;
  GST_INFO_OBJECT(self, "pixels become %s",
                  qc_predictor_feeds_codes(predictor) ? "quantized values" : "the declared input");
  qc_element_post_preprocess(self, description, used_default);
  if (!previous)
    qc_element_post(self, "qcore-device", "device", G_TYPE_STRING,
                    qc_session_get_device(qc_predictor_get_session(predictor)), NULL);
  return G_OBJECT(predictor);
}

/* With NULL for `region`, runs on the whole frame. */
static QcResults *
predict(QcInfer *self, const QcImage *image, const QcRegion *region, const Settings *settings,
        GError **error)
{
  QcPredictor *predictor = QC_PREDICTOR(self->parent.current.prepared);
  GCancellable *flushing = qc_transform_get_cancellable(QC_TRANSFORM(self));
  QcTask task = qc_tensor_decoder_get_task(qc_predictor_get_decoder(predictor));
  QcBox box = {0};

  if (region)
    box =
        (QcBox){region->x, region->y, (double)region->x + region->w, (double)region->y + region->h};
  qc_predictor_set_pixel_aspect_ratio(predictor, self->frames.info.par_n, self->frames.info.par_d);
  g_cancellable_push_current(flushing);
  QcResults *results =
      qc_predictor_predict(predictor, image, region ? &box : NULL, &settings->limits,
                           task == QC_TASK_CLASSIFY ? settings->top_k : MAX_RESULTS, error);
  g_cancellable_pop_current(flushing);
  post_warning(self, predictor);
  return results;
}

/* Adds to `found` the results of each region. */
static gboolean
predict_all(QcInfer *self, GstBuffer *frame, const GPtrArray *regions, const Settings *settings,
            GPtrArray *found, GError **error)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_TRANSFORM_SINK_PAD(self));
  g_autoptr(QcImage) image = qc_frame_reader_read(&self->frames, frame, caps, error);

  for (guint i = 0; image && i < regions->len; i++) {
    QcResults *results = predict(self, image, regions->pdata[i], settings, error);
    if (!results)
      return FALSE;
    g_ptr_array_add(found, results);
  }
  return image != NULL;
}

/* Also appends their fields to the array `all_fields`. */
static void
attach(QcInfer *self, GstBuffer *frame, QcRegion *region, const QcResults *results,
       GValue *all_fields)
{
  for (guint i = 0; i < qc_results_get_length(results); i++) {
    GValue fields = G_VALUE_INIT;

    g_value_take_boxed(g_value_init(&fields, GST_TYPE_STRUCTURE),
                       qc_frame_add_result(frame, &self->frames.info, region,
                                           qc_results_get(results, i),
                                           self->parent.current.generation));
    gst_value_array_append_and_take_value(all_fields, &fields);
  }
}

static GPtrArray *
choose_regions(QcInfer *self, GstBuffer *frame, QcInferenceRegion wanted)
{
  g_autofree char *types = qc_element_dup_string(self, &self->object_class);

  if (wanted == REGION_ROI_LIST) {
    qc_analytics_add_missing_regions(frame);
    return qc_frame_list_regions(frame, types);
  }

  GPtrArray *whole = g_ptr_array_new();
  g_ptr_array_add(whole, NULL);
  return whole;
}

/* A mapped frame has a second reference and takes no meta, so all regions are run first. */
static gboolean
run_on_frame(QcInfer *self, GstBuffer *frame, const Settings *settings, GValue *results,
             GError **error)
{
  g_autoptr(GPtrArray) regions = choose_regions(self, frame, settings->region);
  g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func((GDestroyNotify)qc_results_unref);

  if (regions->len > 0 && !predict_all(self, frame, regions, settings, found, error))
    return FALSE;
  for (guint i = 0; i < found->len; i++)
    attach(self, frame, regions->pdata[i], found->pdata[i], results);
  qc_frame_protect_regions(frame);
  return TRUE;
}

static void
post_results(QcInfer *self, GstBuffer *frame, const GValue *results)
{
  const GstSegment *segment = &GST_BASE_TRANSFORM(self)->segment;
  GstClockTime time = GST_BUFFER_PTS(frame);
  GstClockTime running_time = GST_CLOCK_TIME_NONE, stream_time = GST_CLOCK_TIME_NONE;

  if (segment->format == GST_FORMAT_TIME) {
    running_time = gst_segment_to_running_time(segment, GST_FORMAT_TIME, time);
    stream_time = gst_segment_to_stream_time(segment, GST_FORMAT_TIME, time);
  }

  GstStructure *fields =
      gst_structure_new("qcore-results", "timestamp", G_TYPE_UINT64, time, "running-time",
                        G_TYPE_UINT64, running_time, "stream-time", G_TYPE_UINT64, stream_time,
                        "generation", G_TYPE_UINT, self->parent.current.generation, NULL);
  gst_structure_set_value(fields, "results", results);
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), fields));
}

static GstFlowReturn
transform_ip(GstBaseTransform *base, GstBuffer *frame)
{
  QcInfer *self = QC_INFER(base);
  g_auto(GValue) results = G_VALUE_INIT;
  g_autoptr(GError) error = NULL;

  GST_OBJECT_LOCK(self);
  Settings settings = self->settings;
  GST_OBJECT_UNLOCK(self);
  if (self->count++ % settings.interval != 0)
    return GST_FLOW_OK;

  GstFlowReturn flow = qc_model_filter_update(QC_MODEL_FILTER(self), frame);
  if (flow != GST_FLOW_OK)
    return flow;
  g_value_init(&results, GST_TYPE_ARRAY);
  if (!run_on_frame(self, frame, &settings, &results, &error))
    return qc_transform_fail(self, error);
  GST_LOG_OBJECT(self, "%u results at %" GST_TIME_FORMAT, gst_value_array_get_size(&results),
                 GST_TIME_ARGS(GST_BUFFER_PTS(frame)));
  qc_gst_buffer_set_generation(frame, self->parent.current.generation);
  if (settings.post_messages)
    post_results(self, frame, &results);
  return GST_FLOW_OK;
}

static gboolean
set_caps(GstBaseTransform *base, GstCaps *input, GstCaps *output)
{
  GstVideoInfo info;

  if (!gst_video_info_from_caps(&info, input))
    return FALSE;
  g_atomic_int_set(&QC_INFER(base)->width, info.width);
  g_atomic_int_set(&QC_INFER(base)->height, info.height);
  return TRUE;
}

static gboolean
sink_event(GstBaseTransform *base, GstEvent *event)
{
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
    QC_INFER(base)->count = 0;
  return GST_BASE_TRANSFORM_CLASS(qc_infer_parent_class)->sink_event(base, event);
}

/* Upstream must do its own cropping, or the model would see what the viewer does not. */
static gboolean
propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query)
{
  gboolean answered = gst_pad_peer_query(base->srcpad, query);

  qc_query_refuse_crop_meta(query);
  return answered;
}

static void
stop(QcTransform *transform)
{
  QC_INFER(transform)->count = 0;
  qc_frame_reader_clear(&QC_INFER(transform)->frames);
  QC_TRANSFORM_CLASS(qc_infer_parent_class)->stop(transform);
}

static void
add_properties(QcInferClass *klass)
{
  qc_element_class_add_field(
      klass, offsetof(QcInfer, decoder),
      g_param_spec_enum(
          "decoder", "Decoder",
          "What the outputs mean; auto goes by what the model stores, or else by their shapes",
          QC_TYPE_DECODER, QC_DECODER_AUTO, QC_PARAM_READY));
  qc_element_class_add_string(
      klass, offsetof(QcInfer, decoder_name), "decoder-name", "Decoder name",
      "In place of decoder: any registered one, perhaps with options, as in "
      "\"boxes units=pixels\"");
  qc_element_class_add_field(klass, offsetof(QcInfer, settings.top_k),
                             g_param_spec_uint("top-k", "Top k",
                                               "How many of a classifier's best classes to give", 1,
                                               MAX_RESULTS, 1, QC_PARAM_PLAYING));
  qc_element_class_add_field(klass, offsetof(QcInfer, settings.limits.min_confidence),
                             g_param_spec_double("threshold", "Threshold",
                                                 "The least confidence of a detection", 0, 1, 0.5,
                                                 QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, settings.limits.max_overlap),
      g_param_spec_double("iou-threshold", "Overlap threshold",
                          "A box that overlaps a better one of its class by more is dropped", 0, 1,
                          0.45, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, settings.interval),
      g_param_spec_uint("inference-interval", "Inference interval",
                        "Looks at one frame in this many; the others pass with no results", 1,
                        G_MAXINT, 1, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, settings.region),
      g_param_spec_enum("inference-region", "Inference region",
                        "Looks at the whole frame, or at each region that upstream has marked",
                        qc_inference_region_get_type(), REGION_FULL_FRAME, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, object_class),
      g_param_spec_string("object-class", "Object class",
                          "With roi-list, the labels of the regions to look at, with commas "
                          "between; by default, all",
                          NULL, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, settings.post_messages),
      g_param_spec_boolean("post-messages", "Post messages",
                           "Posts each frame's results as the element message qcore-results", TRUE,
                           QC_PARAM_PLAYING));
  qc_element_class_add_string(
      klass, offsetof(QcInfer, labels_file), "labels-file", "Labels file",
      "The names of the classes, one on each line; by default, those that the model stores");
}

static void
qc_infer_class_init(QcInferClass *klass)
{
  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(klass);

  GST_DEBUG_CATEGORY_INIT(qinfer_debug, "qinfer", 0, "qinfer");
  qc_element_class_describe(klass, "Video classifier and detector", "Filter/Analyzer/Video",
                            "Runs a model on frames, and attaches the classes or boxes that it "
                            "finds as region-of-interest meta");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_FRAME_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_FRAME_CAPS);
  qc_element_class_mirror(klass, offsetof(QcInfer, options), QC_TYPE_PREPROCESS_OPTIONS);
  add_properties(klass);
  base->set_caps = set_caps;
  base->sink_event = sink_event;
  base->propose_allocation = propose_allocation;
  base->transform_ip = transform_ip;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
  QC_MODEL_FILTER_CLASS(klass)->prepare = prepare;
}

static void
qc_infer_init(QcInfer *self)
{
  self->options = g_object_new(QC_TYPE_PREPROCESS_OPTIONS, NULL);
  gst_base_transform_set_qos_enabled(GST_BASE_TRANSFORM(self), TRUE);
}
