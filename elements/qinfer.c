/**
 * SECTION:element-qinfer
 * @title: qinfer
 *
 * Runs a model on raw video, and passes each frame on with the results as region-of-interest meta.
 * For each frame it also posts `qcore-results`, with `stream`, `timestamp`, `running-time`,
 * `stream-time`, `generation` and the array `results`. It takes new models as qexec does.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc num-buffers=9 ! qinfer model=net.int8.onnx ! qoverlay ! fakesink
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-bus-backlog.h"
#include "common/qc-frame-reader.h"
#include "common/qc-model-filter.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-results-message.h"
#include "common/qc-shared-predictor.h"
#include "common/qc-stream-orientation.h"
#include "common/qc-tensor-meta.h"
#include "results/qc-predictor-steps.h"

GST_DEBUG_CATEGORY_STATIC(qinfer_debug);
#define GST_CAT_DEFAULT qinfer_debug

#define MAX_BATCH_TIMEOUT_MS 60000
/* A funnel does not say when a stream ends, so the counts start afresh when there are this many. */
#define MAX_STREAMS 4096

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
  QcDecodingSettings decoding;
  guint interval;
  QcInferenceRegion region;
  gboolean post_messages;
} Settings;

G_DECLARE_FINAL_TYPE(QcInfer, qc_infer, QC, INFER, QcModelFilter)

struct _QcInfer {
  QcModelFilter parent;
  QcPreprocessOptions *options;
  QcDecoder decoder;
  char *decoder_name, *labels_file, *object_class, *instance_id;
  guint batch_size, batch_timeout;
  gboolean tensor_meta;
  Settings settings;

  QcStreamOrientation orientation;
  QcFrameReader frames;
  char *stream;       /* the id of the one that the next frame belongs to */
  GHashTable *counts; /* by a stream's id, the frames since it was last looked at */
  QcBusBacklog backlog;
  GstClockTime previous_time; /* that the previous frame took */
  const char *decoder_in_use; /* interned; atomic */
  int width, height;          /* of the video; atomic */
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

static QcTensorDecoder *
new_decoder(QcInfer *self, QcModel *model, GError **error)
{
  g_autofree char *name = dup_decoder_name(self);
  g_autofree char *labels = qc_element_dup_string(self, &self->labels_file);
  g_autoptr(QcTensorDecoder) decoder = qc_tensor_decoder_new(model, name, error);

  if (!decoder || (labels && *labels && !qc_tensor_decoder_load_labels(decoder, labels, error)))
    return NULL;
  return g_steal_pointer(&decoder);
}

/* A frame may have waited for as long as one lasts, and times vary. */
static void
report_latency(QcInfer *self, GstClockTime time, GstClockTime frame_duration)
{
  if (time > QC_NEGLIGIBLE_TIME)
    qc_model_filter_raise_latency(QC_MODEL_FILTER(self), time + time / 4 + frame_duration,
                                  time / 2);
}

static char *
dup_instance_id(QcInfer *self)
{
  g_autofree char *id = qc_element_dup_string(self, &self->instance_id);

  return id && *id ? g_steal_pointer(&id) : NULL;
}

static QcModel *
find_loaded(QcModelFilter *filter)
{
  g_autofree char *id = dup_instance_id(QC_INFER(filter));

  return id ? qc_shared_predictor_find_model(id, &filter->source) : NULL;
}

/* `id` names the instance to join or to start, and may be NULL. */
static QcPredictor *
new_predictor(QcInfer *self, QcModel *model, const QcPreprocess *description, const char *id,
              GError **error)
{
  g_autoptr(QcTensorDecoder) decoder = new_decoder(self, model, error);
  QcInstanceRequest request = {
      .name = id,
      .device = &self->parent.device,
      .batch_size = self->batch_size,
      .batch_timeout = self->batch_timeout,
      .width = g_atomic_int_get(&self->width),
      .height = g_atomic_int_get(&self->height),
  };

  return decoder ? qc_shared_predictor_new(model, description, decoder, &request, error) : NULL;
}

static GObject *
prepare(QcModelFilter *filter, QcModel *model, GObject *previous, GError **error)
{
  QcInfer *self = QC_INFER(filter);
  /* Only the model of the start is shared. */
  g_autofree char *id = previous ? NULL : dup_instance_id(self);
  g_autofree char *decoder = dup_decoder_name(self);
  gboolean used_default;
  g_autoptr(QcPreprocess) settings = qc_element_read_preprocess(self, self->options, error);
  g_autoptr(QcPreprocess) description =
      settings ? qc_preprocess_resolve_for(settings, &model, 1, &used_default, error) : NULL;
  QcPredictor *predictor = description ? new_predictor(self, model, description, id, error) : NULL;

  if (!predictor)
    return NULL;
  report_latency(self, qc_model_instance_get_run_time(qc_shared_predictor_get_instance(predictor)),
                 0);
  /* Whoever asks for the tensors, or for no decoding, needs no warning that there is none. */
  if (self->tensor_meta || g_str_equal(decoder, "none"))
    g_free(qc_predictor_take_warning(predictor));
  post_warning(self, predictor);
  g_atomic_pointer_set(&self->decoder_in_use, g_intern_string(qc_tensor_decoder_get_name(
                                                  qc_predictor_get_decoder(predictor))));
  GST_INFO_OBJECT(self, "pixels become %s",
                  qc_predictor_feeds_codes(predictor) ? "quantized values" : "the declared input");
  qc_element_post_preprocess(self, description, used_default);
  if (!previous)
    qc_element_post(self, "qcore-device", "device", G_TYPE_STRING,
                    qc_session_get_device(qc_predictor_get_session(predictor)), NULL);
  return G_OBJECT(predictor);
}

static gboolean
run(QcInfer *self, GstBuffer *frame, GArray *inferences, const Settings *settings, GError **error)
{
  QcPredictor *predictor = QC_PREDICTOR(self->parent.current.prepared);
  g_autoptr(QcImage) image =
      qc_frame_reader_read(&self->frames, GST_BASE_TRANSFORM_SINK_PAD(self), frame, error);

  if (!image)
    return FALSE;
  qc_predictor_set_pixel_aspect_ratio(predictor, self->frames.info.par_n, self->frames.info.par_d);
  qc_preprocessor_set_orientation(qc_predictor_get_preprocessor(predictor),
                                  qc_stream_orientation_get(&self->orientation));
  if (!qc_inferences_run(inferences, predictor, image, self->frames.visible, &settings->decoding,
                         qc_transform_get_cancellable(QC_TRANSFORM(self)), error))
    return FALSE;
  post_warning(self, predictor);
  return TRUE;
}

static gboolean
attach_tensors(QcInfer *self, GstBuffer *frame, const QcInference *inference, GError **error)
{
  if (inference->region)
    return qc_region_add_tensors(inference->region, inference->outputs, error);
  qc_frame_add_tensor_meta(frame, self->parent.current.model,
                           g_atomic_pointer_get(&self->decoder_in_use), inference->outputs);
  return qc_region_add_tensors(qc_frame_ensure_whole_region(frame, &self->frames.info, -1),
                               inference->outputs, error);
}

static gboolean
infer(QcInfer *self, GstBuffer *frame, const Settings *settings, GError **error)
{
  guint generation = self->parent.current.generation;
  g_autofree char *types = qc_element_dup_string(self, &self->object_class);
  g_autoptr(GArray) inferences = settings->region == REGION_FULL_FRAME
                                     ? qc_inferences_new_for_frame()
                                     : qc_inferences_new_for_regions(frame, types);

  /* A mapped frame has a second reference and takes no meta, so all regions are run first. */
  if (inferences->len > 0 && !run(self, frame, inferences, settings, error))
    return FALSE;

  g_auto(QcResultsMessage) message;
  qc_results_message_init(&message);
  for (guint i = 0; i < inferences->len; i++) {
    const QcInference *inference = &g_array_index(inferences, QcInference, i);

    qc_results_message_attach(&message, frame, &self->frames.info, inference, generation);
    if (self->tensor_meta && !attach_tensors(self, frame, inference, error))
      return FALSE;
  }
  qc_frame_protect_regions(frame);
  qc_gst_buffer_set_generation(frame, generation);
  GST_LOG_OBJECT(self, "%u results at %" GST_TIME_FORMAT,
                 gst_value_array_get_size(&message.results), GST_TIME_ARGS(GST_BUFFER_PTS(frame)));
  if (settings->post_messages && qc_bus_backlog_admit(&self->backlog, self, message.bytes))
    qc_results_message_post(&message, GST_BASE_TRANSFORM(self), frame, self->stream, generation);
  return TRUE;
}

static gboolean
is_due(QcInfer *self, guint interval)
{
  const char *stream = self->stream ? self->stream : "";
  guint count = GPOINTER_TO_UINT(g_hash_table_lookup(self->counts, stream)) % interval;

  if (g_hash_table_size(self->counts) >= MAX_STREAMS)
    g_hash_table_remove_all(self->counts);
  g_hash_table_insert(self->counts, g_strdup(stream), GUINT_TO_POINTER(count + 1));
  return count == 0;
}

static GstFlowReturn
transform_ip(GstBaseTransform *base, GstBuffer *frame)
{
  QcInfer *self = QC_INFER(base);
  g_autoptr(GError) error = NULL;

  GST_OBJECT_LOCK(self);
  Settings settings = self->settings;
  GST_OBJECT_UNLOCK(self);
  if (!is_due(self, settings.interval))
    return GST_FLOW_OK;

  GstFlowReturn flow = qc_model_filter_update(QC_MODEL_FILTER(self), frame);
  if (flow != GST_FLOW_OK)
    return flow;

  GstClockTime began = gst_util_get_timestamp();
  if (!infer(self, frame, &settings, &error))
    return qc_transform_fail(self, error);

  /* Latency never falls again, so a single slow frame does not count. */
  GstClockTime time = gst_util_get_timestamp() - began;
  report_latency(self, MIN(time, self->previous_time),
                 GST_BUFFER_DURATION_IS_VALID(frame) ? GST_BUFFER_DURATION(frame) : 0);
  self->previous_time = time;
  return GST_FLOW_OK;
}

static GstCaps *
transform_caps(GstBaseTransform *base, GstPadDirection direction, GstCaps *caps, GstCaps *filter)
{
  QcInfer *self = QC_INFER(base);
  g_autoptr(QcModel) model =
      self->tensor_meta ? qc_model_filter_dup_model(QC_MODEL_FILTER(self)) : NULL;
  g_autoptr(GstCaps) other = gst_caps_copy(caps);

  if (model && direction == GST_PAD_SINK)
    qc_caps_add_tensor_group(other, model, g_atomic_pointer_get(&self->decoder_in_use));
  for (guint i = 0; self->tensor_meta && direction == GST_PAD_SRC && i < gst_caps_get_size(other);
       i++)
    gst_structure_remove_field(gst_caps_get_structure(other, i), "tensors");
  return filter ? gst_caps_intersect_full(filter, other, GST_CAPS_INTERSECT_FIRST)
                : g_steal_pointer(&other);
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
  QcInfer *self = QC_INFER(base);
  const char *stream;

  qc_stream_orientation_follow(&self->orientation, base->sinkpad, event);
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
    g_hash_table_remove_all(self->counts);
  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START) {
    gst_event_parse_stream_start(event, &stream);
    g_free(self->stream);
    self->stream = g_utf8_make_valid(stream, -1);
  }
  return GST_BASE_TRANSFORM_CLASS(qc_infer_parent_class)->sink_event(base, event);
}

/* Crop meta is honoured but not invited: given the choice, videocrop only attaches it, and leaves
 * the regions that are already there counting from the old corner. */
static gboolean
propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query)
{
  gboolean answered = gst_pad_peer_query(base->srcpad, query);

  qc_query_refuse_crop_meta(query);
  return answered;
}

/* Two elements that start at once must not both found the same instance. */
static gboolean
start(QcTransform *transform, GError **error)
{
  static GMutex founding;
  g_autofree char *id = dup_instance_id(QC_INFER(transform));
  g_autoptr(GMutexLocker) locker = id ? g_mutex_locker_new(&founding) : NULL;

  QC_INFER(transform)->counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  return QC_TRANSFORM_CLASS(qc_infer_parent_class)->start(transform, error);
}

static void
stop(QcTransform *transform)
{
  QcInfer *self = QC_INFER(transform);

  g_clear_pointer(&self->counts, g_hash_table_unref);
  g_clear_pointer(&self->stream, g_free);
  self->backlog = (QcBusBacklog){0};
  self->previous_time = 0;
  qc_frame_reader_clear(&self->frames);
  QC_TRANSFORM_CLASS(qc_infer_parent_class)->stop(transform);
}

static void
add_sharing_properties(QcInferClass *klass)
{
  qc_element_class_add_string(
      klass, offsetof(QcInfer, instance_id), "model-instance-id", "Model instance",
      "Elements with the same name share one copy of the weights, one set of threads, and batches");
  qc_element_class_add_field(
      klass, offsetof(QcInfer, batch_size),
      g_param_spec_uint("batch-size", "Batch size",
                        "The most regions, or frames of the instance's streams, to run at once", 1,
                        QC_MAX_BATCH_SIZE, 1, QC_PARAM_READY));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, batch_timeout),
      g_param_spec_uint("batch-timeout", "Batch timeout",
                        "The longest wait for other streams' frames, in milliseconds", 0,
                        MAX_BATCH_TIMEOUT_MS, 20, QC_PARAM_READY));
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
  qc_element_class_add_field(klass, offsetof(QcInfer, settings.decoding.top_k),
                             g_param_spec_uint("top-k", "Top k",
                                               "How many of a classifier's best classes to give", 1,
                                               QC_MAX_RESULTS, 1, QC_PARAM_PLAYING));
  qc_element_class_add_field(klass, offsetof(QcInfer, settings.decoding.limits.min_confidence),
                             g_param_spec_double("threshold", "Threshold",
                                                 "The least confidence of a detection", 0, 1, 0.5,
                                                 QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, settings.decoding.limits.max_overlap),
      g_param_spec_double("iou-threshold", "Overlap threshold",
                          "A box that overlaps a better one of its class by more is dropped", 0, 1,
                          0.45, QC_PARAM_PLAYING));
  qc_element_class_add_field(
      klass, offsetof(QcInfer, settings.interval),
      g_param_spec_uint(
          "inference-interval", "Inference interval",
          "Looks at one frame in this many of each stream; the others pass with no results", 1,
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
  qc_element_class_add_orientation(klass, offsetof(QcInfer, orientation));
  add_properties(klass);
  add_sharing_properties(klass);
  qc_element_class_add_field(klass, offsetof(QcInfer, tensor_meta),
                             g_param_spec_boolean("tensor-meta", "Tensor meta",
                                                  "Attaches the model's raw outputs too", FALSE,
                                                  QC_PARAM_READY));
  base->transform_caps = transform_caps;
  base->set_caps = set_caps;
  base->sink_event = sink_event;
  base->propose_allocation = propose_allocation;
  base->transform_ip = transform_ip;
  QC_TRANSFORM_CLASS(klass)->start = start;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
  QC_MODEL_FILTER_CLASS(klass)->prepare = prepare;
  QC_MODEL_FILTER_CLASS(klass)->find_loaded = find_loaded;
}

static void
qc_infer_init(QcInfer *self)
{
  self->options = g_object_new(QC_TYPE_PREPROCESS_OPTIONS, NULL);
  gst_base_transform_set_qos_enabled(GST_BASE_TRANSFORM(self), TRUE);
}
