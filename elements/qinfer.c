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

#include "base/qc-file.h"
#include "common/qc-analytics.h"
#include "common/qc-bus-backlog.h"
#include "common/qc-frame-reader.h"
#include "common/qc-model-filter.h"
#include "common/qc-model-instance.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-result-meta.h"
#include "common/qc-tensor-meta.h"
#include "results/qc-predictor-steps.h"

GST_DEBUG_CATEGORY_STATIC(qinfer_debug);
#define GST_CAT_DEFAULT qinfer_debug

#define MAX_RESULTS 1000
#define MAX_BATCH_TIMEOUT_MS 60000
/* A funnel does not say when a stream ends, so the counts start afresh when there are this many. */
#define MAX_STREAMS 4096
/* A sink allows 20 ms for processing by itself. */
#define NEGLIGIBLE_TIME (5 * GST_MSECOND)
#define WARM_UP_RUNS 3
/* About what a result's fields take in a message. */
#define RESULT_BYTES 1024
/* The predictor's hold on the instance that runs its session. */
#define INSTANCE_KEY "qcore-instance"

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

/* What a model gave for one region. */
typedef struct {
  QcRegion *region; /* NULL for the whole frame */
  QcImageMapping *mapping;
  GPtrArray *outputs;
  QcResults *results;
} Inference;

G_DECLARE_FINAL_TYPE(QcInfer, qc_infer, QC, INFER, QcModelFilter)

struct _QcInfer {
  QcModelFilter parent;
  QcPreprocessOptions *options;
  QcDecoder decoder;
  char *decoder_name, *labels_file, *object_class, *instance_id;
  guint batch_size, batch_timeout;
  gboolean tensor_meta;
  Settings settings;

  QcFrameReader frames;
  char *stream; /* the id of the one that the next frame belongs to */
  GHashTable
      *counts; /* for each stream's id, how many frames have come since it was last looked at */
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
  if (time > NEGLIGIBLE_TIME)
    qc_model_filter_raise_latency(QC_MODEL_FILTER(self), time + time / 4 + frame_duration,
                                  time / 2);
}

/* Finds the latency before any frame is late. The first run also makes the plan, and the thread may
 * lose the processor during any, so the fastest counts. */
static gboolean
warm_up(QcInfer *self, QcPredictor *predictor, GError **error)
{
  int width = g_atomic_int_get(&self->width), height = g_atomic_int_get(&self->height);
  GstClockTime fastest = GST_CLOCK_TIME_NONE;

  for (int run = 0; run < WARM_UP_RUNS && fastest > NEGLIGIBLE_TIME; run++) {
    GstClockTime began = gst_util_get_timestamp();
    if (!qc_predictor_warm_up(predictor, width, height, error))
      return FALSE;

    GstClockTime time = gst_util_get_timestamp() - began;
    fastest = MIN(fastest, time);
  }
  report_latency(self, fastest, 0);
  return TRUE;
}

static char *
dup_instance_id(QcInfer *self)
{
  g_autofree char *id = qc_element_dup_string(self, &self->instance_id);

  return id && *id ? g_steal_pointer(&id) : NULL;
}

/* The model of the instance to join, unless the properties name another. */
static QcModel *
find_loaded(QcModelFilter *filter)
{
  g_autofree char *id = dup_instance_id(QC_INFER(filter));
  g_autoptr(QcModelInstance) instance = id ? qc_model_instance_join(id) : NULL;
  if (!instance)
    return NULL;

  QcModel *shared = qc_model_instance_get_model(instance);
  const char *wanted =
      filter->source.object ? qc_model_get_name(filter->source.object) : filter->source.path;
  gboolean agrees = !wanted || qc_file_is_same(wanted, qc_model_get_name(shared));
  if (filter->source.object)
    agrees &= qc_model_is_quantized(filter->source.object) == qc_model_is_quantized(shared);
  return agrees ? g_object_ref(shared) : NULL;
}

/* `id` names the instance to join or to start, and may be NULL. */
static QcPredictor *
new_predictor(QcInfer *self, QcModel *model, const QcPreprocess *description, const char *id,
              GError **error)
{
  const QcBackendProperties *device = &QC_MODEL_FILTER(self)->device;
  g_autoptr(QcModelInstance) instance = id ? qc_model_instance_join(id) : NULL;
  g_autoptr(QcTensorDecoder) decoder = new_decoder(self, model, error);
  g_autoptr(QcPredictor) predictor = NULL;

  if (!decoder)
    return NULL;
  if (!instance) {
    predictor = qc_predictor_new_with_decoder(model, description, decoder, device->backend,
                                              device->threads, error);
    if (!predictor || !warm_up(self, predictor, error))
      return NULL;
    instance = qc_model_instance_new(id, model, qc_predictor_get_session(predictor),
                                     self->batch_size, self->batch_timeout);
  } else if (qc_model_instance_get_model(instance) == model) {
    predictor = qc_predictor_new_sharing(model, description, decoder,
                                         qc_model_instance_get_session(instance), error);
  } else {
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH,
                "%s: model-instance-id '%s' already runs another model, %s",
                qc_model_get_name(model), id,
                qc_model_get_name(qc_model_instance_get_model(instance)));
  }
  if (predictor)
    g_object_set_data_full(G_OBJECT(predictor), INSTANCE_KEY, g_steal_pointer(&instance),
                           (GDestroyNotify)qc_model_instance_leave);
  return g_steal_pointer(&predictor);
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

static void
clear_inference(gpointer data)
{
  Inference *inference = data;

  g_clear_pointer(&inference->mapping, qc_image_mapping_free);
  g_clear_pointer(&inference->outputs, g_ptr_array_unref);
  g_clear_pointer(&inference->results, qc_results_unref);
}

/* An Inference for the whole frame, or for each of the wanted regions that lies in it. */
static GArray *
plan_inferences(QcInfer *self, GstBuffer *frame, QcInferenceRegion wanted)
{
  GArray *inferences = g_array_new(FALSE, TRUE, sizeof(Inference));

  g_array_set_clear_func(inferences, clear_inference);
  if (wanted == REGION_FULL_FRAME)
    return g_array_set_size(inferences, 1);

  g_autofree char *types = qc_element_dup_string(self, &self->object_class);
  qc_analytics_add_missing_regions(frame, NULL);
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame, types);
  for (guint i = 0; i < regions->len; i++) {
    QcRegion *region = regions->pdata[i];
    Inference inference = {.region = region};

    if (region->w > 0 && region->h > 0 && region->x < (guint)self->width &&
        region->y < (guint)self->height)
      g_array_append_val(inferences, inference);
  }
  return inferences;
}

static QcTensor *
preprocess(QcPredictor *predictor, const QcImage *image, Inference *inference, GError **error)
{
  const QcRegion *region = inference->region;
  QcBox box = {0};

  if (region)
    box =
        (QcBox){region->x, region->y, (double)region->x + region->w, (double)region->y + region->h};
  return qc_predictor_preprocess(predictor, image, region ? &box : NULL, &inference->mapping,
                                 error);
}

static gboolean
run_batch(QcInfer *self, const QcImage *image, Inference *batch, guint count,
          const Settings *settings, GError **error)
{
  QcPredictor *predictor = QC_PREDICTOR(self->parent.current.prepared);
  g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  gboolean classifies =
      qc_tensor_decoder_get_task(qc_predictor_get_decoder(predictor)) == QC_TASK_CLASSIFY;

  for (guint i = 0; i < count; i++) {
    QcTensor *sample = preprocess(predictor, image, &batch[i], error);
    if (!sample)
      return FALSE;
    g_ptr_array_add(samples, sample);
  }

  g_autoptr(GPtrArray) outputs =
      qc_model_instance_run(g_object_get_data(G_OBJECT(predictor), INSTANCE_KEY), samples,
                            qc_transform_get_cancellable(QC_TRANSFORM(self)), error);
  for (guint i = 0; outputs && i < count; i++) {
    batch[i].outputs = g_ptr_array_ref(outputs->pdata[i]);
    batch[i].results =
        qc_predictor_decode(predictor, batch[i].outputs, batch[i].mapping, &settings->limits,
                            classifies ? settings->top_k : MAX_RESULTS, error);
    if (!batch[i].results)
      return FALSE;
  }
  return outputs != NULL;
}

static gboolean
run_all(QcInfer *self, GstBuffer *frame, GArray *inferences, const Settings *settings,
        GError **error)
{
  QcPredictor *predictor = QC_PREDICTOR(self->parent.current.prepared);
  guint batch_size =
      qc_model_instance_get_batch_size(g_object_get_data(G_OBJECT(predictor), INSTANCE_KEY));
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_TRANSFORM_SINK_PAD(self));
  g_autoptr(QcImage) image = qc_frame_reader_read(&self->frames, frame, caps, error);

  if (!image)
    return FALSE;
  qc_predictor_set_pixel_aspect_ratio(predictor, self->frames.info.par_n, self->frames.info.par_d);
  for (guint first = 0; first < inferences->len; first += batch_size)
    if (!run_batch(self, image, &g_array_index(inferences, Inference, first),
                   MIN(batch_size, inferences->len - first), settings, error))
      return FALSE;
  post_warning(self, predictor);
  return TRUE;
}

static gboolean
attach_tensors(QcInfer *self, GstBuffer *frame, const Inference *inference, GError **error)
{
  if (inference->region)
    return qc_region_add_tensors(inference->region, inference->outputs, error);
  qc_frame_add_tensor_meta(frame, self->parent.current.model,
                           g_atomic_pointer_get(&self->decoder_in_use), inference->outputs);
  return qc_region_add_tensors(qc_frame_ensure_whole_region(frame, &self->frames.info, -1),
                               inference->outputs, error);
}

/* Also appends their fields to the array `all_fields`, and returns about how many bytes those hold.
 */
static gsize
attach_results(QcInfer *self, GstBuffer *frame, const Inference *inference, GValue *all_fields)
{
  guint count = qc_results_get_length(inference->results);
  gboolean holds_outputs = FALSE;
  gsize bytes = (gsize)count * RESULT_BYTES;

  for (guint i = 0; i < count; i++) {
    QcResult *result = qc_results_get(inference->results, i);
    GValue fields = G_VALUE_INIT;

    g_value_take_boxed(g_value_init(&fields, GST_TYPE_STRUCTURE),
                       qc_frame_add_result(frame, &self->frames.info, inference->region, result,
                                           self->parent.current.generation));
    gst_value_array_append_and_take_value(all_fields, &fields);
    holds_outputs |= qc_result_has_mask(result) || qc_result_get_embedding(result);
  }
  for (guint i = 0; holds_outputs && i < inference->outputs->len; i++)
    bytes += g_bytes_get_size(qc_tensor_get_bytes(inference->outputs->pdata[i]));
  return bytes;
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

  GstStructure *fields = gst_structure_new(
      "qcore-results", "timestamp", G_TYPE_UINT64, time, "running-time", G_TYPE_UINT64,
      running_time, "stream-time", G_TYPE_UINT64, stream_time, "stream", G_TYPE_STRING,
      self->stream, "generation", G_TYPE_UINT, self->parent.current.generation, NULL);
  gst_structure_set_value(fields, "results", results);
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), fields));
}

static gboolean
infer(QcInfer *self, GstBuffer *frame, const Settings *settings, GError **error)
{
  g_autoptr(GArray) inferences = plan_inferences(self, frame, settings->region);
  g_auto(GValue) results = G_VALUE_INIT;
  gsize bytes = RESULT_BYTES;

  /* A mapped frame has a second reference and takes no meta, so all regions are run first. */
  if (inferences->len > 0 && !run_all(self, frame, inferences, settings, error))
    return FALSE;
  g_value_init(&results, GST_TYPE_ARRAY);
  for (guint i = 0; i < inferences->len; i++) {
    const Inference *inference = &g_array_index(inferences, Inference, i);

    bytes += attach_results(self, frame, inference, &results);
    if (self->tensor_meta && !attach_tensors(self, frame, inference, error))
      return FALSE;
  }
  qc_frame_protect_regions(frame);
  qc_gst_buffer_set_generation(frame, self->parent.current.generation);
  GST_LOG_OBJECT(self, "%u results at %" GST_TIME_FORMAT, gst_value_array_get_size(&results),
                 GST_TIME_ARGS(GST_BUFFER_PTS(frame)));
  if (settings->post_messages && qc_bus_backlog_admit(&self->backlog, self, bytes))
    post_results(self, frame, &results);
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

  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
    g_hash_table_remove_all(self->counts);
  if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START) {
    gst_event_parse_stream_start(event, &stream);
    g_free(self->stream);
    self->stream = g_utf8_make_valid(stream, -1);
  }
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
