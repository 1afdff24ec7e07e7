#include "qc-elements.h"

#include "common/qc-frame-reader.h"
#include "common/qc-model-slot.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-regions.h"
#include "results/qc-predictor.h"

struct _QcInfer {
  GstBaseTransform parent;
  QcModelSlot *slot;
  QcLoadedModel current;
  QcFrameReader frames;
  guint64 count;     /* of frames since the start or a flush */
  int width, height; /* of the video; atomic */
};

G_DEFINE_FINAL_TYPE(QcInfer, qc_infer, GST_TYPE_BASE_TRANSFORM)

typedef enum {
  REGION_FULL_FRAME,
  REGION_ROI_LIST,
} QcInferenceRegion;

GType qc_inference_region_get_type(void);
G_DEFINE_ENUM_TYPE(QcInferenceRegion, qc_inference_region,
                   G_DEFINE_ENUM_VALUE(REGION_FULL_FRAME, "full-frame"),
                   G_DEFINE_ENUM_VALUE(REGION_ROI_LIST, "roi-list"))

static QcPredictor *
new_predictor(QcInfer *self, QcModel *model, const QcPreprocess *description, GError **error)
{
  g_autofree char *backend = NULL, *labels = NULL;
  QcDecoder decoder;
  guint threads;

  g_object_get(self, "backend", &backend, "threads", &threads, "decoder", &decoder, "labels-file",
               &labels, NULL);
  g_autoptr(QcPredictor) predictor =
      qc_predictor_new(model, description, decoder, backend, threads, error);
  if (!predictor || (labels && *labels && !qc_predictor_load_labels(predictor, labels, error)) ||
      !qc_predictor_warm_up(predictor, g_atomic_int_get(&self->width),
                            g_atomic_int_get(&self->height), error))
    return NULL;
  return g_steal_pointer(&predictor);
}

static GObject *
prepare(GstElement *element, QcModel *model, GObject *previous, GError **error)
{
  gboolean used_default;
  g_autoptr(QcPreprocess) settings = qc_element_read_preprocess(element, error);
  g_autoptr(QcPreprocess) description =
      settings ? qc_preprocess_resolve_for(settings, &model, 1, &used_default, error) : NULL;
  QcPredictor *predictor =
      description ? new_predictor(QC_INFER(element), model, description, error) : NULL;

  if (!predictor)
    return NULL;
  GST_INFO_OBJECT(element, "pixels become %s",
                  qc_predictor_feeds_codes(predictor) ? "quantized codes" : "the declared input");
  qc_element_post_preprocess(element, description, used_default);
  if (!previous)
    qc_element_post(element, "qcore-device", "device", G_TYPE_STRING,
                    qc_session_get_device(qc_predictor_get_session(predictor)), NULL);
  return G_OBJECT(predictor);
}

/* Looks at one region, or with NULL at the whole frame. */
static GArray *
predict(QcInfer *self, const QcImage *image, const GstVideoRegionOfInterestMeta *region,
        GError **error)
{
  QcDetectionLimits limits;
  QcBox box = {0};

  if (region)
    box =
        (QcBox){region->x, region->y, (double)region->x + region->w, (double)region->y + region->h};
  g_object_get(self, "threshold", &limits.min_confidence, "iou-threshold", &limits.max_overlap,
               NULL);
  return qc_predictor_run(QC_PREDICTOR(self->current.runner), image, region ? &box : NULL, &limits,
                          error);
}

/* Adds to `found` an array of predictions for each region. */
static gboolean
predict_all(QcInfer *self, GstBuffer *frame, const GPtrArray *regions, GPtrArray *found,
            GError **error)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_TRANSFORM_SINK_PAD(self));
  g_autoptr(QcImage) image = qc_frame_reader_read(&self->frames, frame, caps, error);

  for (guint i = 0; image && i < regions->len; i++) {
    GArray *predictions = predict(self, image, regions->pdata[i], error);
    if (!predictions)
      return FALSE;
    g_ptr_array_add(found, predictions);
  }
  return image != NULL;
}

/* Also appends to the array `results`. */
static void
attach(QcInfer *self, GstBuffer *frame, GstVideoRegionOfInterestMeta *region,
       const GArray *predictions, GValue *results)
{
  for (guint i = 0; i < predictions->len; i++) {
    GValue result = G_VALUE_INIT;

    g_value_take_boxed(g_value_init(&result, GST_TYPE_STRUCTURE),
                       qc_frame_add_prediction(frame, &self->frames.info, region,
                                               &g_array_index(predictions, QcPrediction, i),
                                               self->current.generation));
    gst_value_array_append_and_take_value(results, &result);
  }
}

static GPtrArray *
choose_regions(QcInfer *self, GstBuffer *frame)
{
  g_autofree char *types = NULL;
  QcInferenceRegion wanted;

  g_object_get(self, "inference-region", &wanted, "object-class", &types, NULL);
  if (wanted == REGION_ROI_LIST)
    return qc_frame_list_regions(frame, types);

  GPtrArray *whole = g_ptr_array_new();
  g_ptr_array_add(whole, NULL);
  return whole;
}

/* A mapped frame has a second reference and takes no meta, so all the looking comes first. */
static gboolean
look_at(QcInfer *self, GstBuffer *frame, GValue *results, GError **error)
{
  g_autoptr(GPtrArray) regions = choose_regions(self, frame);
  g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

  if (regions->len > 0 && !predict_all(self, frame, regions, found, error))
    return FALSE;
  for (guint i = 0; i < found->len; i++)
    attach(self, frame, regions->pdata[i], found->pdata[i], results);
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
                        "generation", G_TYPE_UINT, self->current.generation, NULL);
  gst_structure_set_value(fields, "results", results);
  gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), fields));
}

static GstFlowReturn
transform(GstBaseTransform *base, GstBuffer *frame)
{
  QcInfer *self = QC_INFER(base);
  g_auto(GValue) results = G_VALUE_INIT;
  g_autoptr(GError) error = NULL;
  gboolean post_messages;
  guint interval;

  g_object_get(self, "inference-interval", &interval, "post-messages", &post_messages, NULL);
  if (self->count++ % interval != 0)
    return GST_FLOW_OK;
  if (!qc_model_slot_update(self->slot, &self->current, frame, &error) && !error)
    return GST_FLOW_FLUSHING;
  if (error || !look_at(self, frame, g_value_init(&results, GST_TYPE_ARRAY), &error)) {
    qc_element_post_error(self, error);
    return GST_FLOW_ERROR;
  }
  GST_LOG_OBJECT(self, "%u results at %" GST_TIME_FORMAT, gst_value_array_get_size(&results),
                 GST_TIME_ARGS(GST_BUFFER_PTS(frame)));
  qc_gst_buffer_set_generation(frame, self->current.generation);
  if (post_messages)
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
  gboolean answered =
      GST_BASE_TRANSFORM_CLASS(qc_infer_parent_class)->propose_allocation(base, decided, query);

  qc_query_refuse_crop_meta(query);
  return answered;
}

static gboolean
start(GstElement *element, GError **error)
{
  QC_INFER(element)->count = 0;
  return qc_model_slot_start(QC_INFER(element)->slot, error);
}

static void
stop(GstElement *element)
{
  QcInfer *self = QC_INFER(element);

  qc_model_slot_stop(self->slot);
  qc_loaded_model_clear(&self->current);
  qc_frame_reader_clear(&self->frames);
}

static GstStateChangeReturn
change_state(GstElement *element, GstStateChange transition)
{
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
    qc_model_slot_unblock(QC_INFER(element)->slot);
  return qc_element_change_state(element, transition, GST_ELEMENT_CLASS(qc_infer_parent_class),
                                 start, stop);
}

static void
add_properties(QcInferClass *klass)
{
  GParamSpec *properties[] = {
      g_param_spec_enum(
          "decoder", "Decoder",
          "What the outputs are: class scores; boxes, which is scores 1xNxC (after a "
          "softmax, class 0 is the background) with corners 1xNx4; or YOLOv8's 1x(4+C)xN",
          QC_TYPE_DECODER, QC_DECODER_AUTO, QC_PARAM_FLAGS),
      g_param_spec_double("threshold", "Threshold", "The least confidence of a detection", 0, 1,
                          0.5, QC_PARAM_PLAYING),
      g_param_spec_double("iou-threshold", "Overlap threshold",
                          "A box that overlaps a better one of its class by more is dropped", 0, 1,
                          0.45, QC_PARAM_PLAYING),
      g_param_spec_uint("inference-interval", "Inference interval",
                        "Looks at one frame in this many; the others pass with no results", 1,
                        G_MAXINT, 1, QC_PARAM_PLAYING),
      g_param_spec_enum("inference-region", "Inference region",
                        "Looks at the whole frame, or at each region that upstream has marked",
                        qc_inference_region_get_type(), REGION_FULL_FRAME, QC_PARAM_PLAYING),
      g_param_spec_string("object-class", "Object class",
                          "With roi-list, the labels of the regions to look at, with commas "
                          "between; by default, all",
                          NULL, QC_PARAM_PLAYING),
      g_param_spec_boolean("post-messages", "Post messages",
                           "Posts each frame's results as the element message qcore-results", TRUE,
                           QC_PARAM_PLAYING),
  };

  for (guint i = 0; i < G_N_ELEMENTS(properties); i++)
    qc_element_class_add_property(klass, properties[i]);
  qc_element_class_add_string(klass, "labels-file", "Labels file",
                              "The names of the classes, one on each line");
}

static void
qc_infer_class_init(QcInferClass *klass)
{
  GstBaseTransformClass *base = GST_BASE_TRANSFORM_CLASS(klass);

  qc_element_class_describe(klass, "Video classifier and detector", "Filter/Analyzer/Video",
                            "Runs a model on frames, and attaches the classes or boxes that it "
                            "finds as region-of-interest meta");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_FRAME_CAPS);
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_FRAME_CAPS);
  qc_element_class_add_model_slot(klass);
  qc_element_class_add_preprocess(klass);
  add_properties(klass);
  GST_ELEMENT_CLASS(klass)->change_state = change_state;
  base->set_caps = set_caps;
  base->sink_event = sink_event;
  base->propose_allocation = propose_allocation;
  base->transform_ip = transform;
}

static void
qc_infer_init(QcInfer *self)
{
  self->slot = qc_model_slot_attach(self, prepare);
  gst_base_transform_set_qos_enabled(GST_BASE_TRANSFORM(self), TRUE);
}
