/* qinfer as a video filter among others. */
#include "rig.h"

#ifdef QC_HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

typedef GstVideoRegionOfInterestMeta Region;

static GstHarness *
new_infer(const char *properties)
{
  g_autofree char *text = g_strconcat("qinfer threads=1 ", properties, NULL);
  g_autoptr(GstElement) element = rig_new_element(text);

  g_object_set(element, "model", DEMO_MODEL, NULL);
  GstHarness *harness = gst_harness_new_with_element(element, "sink", "src");
  gst_harness_set_src_caps_str(harness, FRAME_CAPS);
  return harness;
}

static Region *
region_of(GstBuffer *frame)
{
  return (Region *)gst_buffer_get_meta(frame, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);
}

static const GstStructure *
class_of(Region *region)
{
  return gst_video_region_of_interest_meta_get_param(region, "classification");
}

/* Takes `frame`. */
static GstStructure *
classify(GstHarness *harness, GstBuffer *frame)
{
  g_autoptr(GstBuffer) result = gst_harness_push_and_pull(harness, frame);

  return gst_structure_copy(class_of(region_of(result)));
}

static void
test_the_same_frame_comes_out(void)
{
  g_autoptr(GstHarness) harness = new_infer("");
  g_autoptr(GstBuffer) frame = rig_new_frame(3);
  g_autoptr(GstBuffer) result = gst_harness_push_and_pull(harness, gst_buffer_ref(frame));
  g_autoptr(GstStructure) message = rig_pop_message(harness->element, "qcore-results");
  Region *region = region_of(result);

  g_assert_true(gst_buffer_peek_memory(result, 0) == gst_buffer_peek_memory(frame, 0));
  g_assert_null(region_of(frame));
  g_assert_cmpuint(GST_BUFFER_PTS(result), ==, 3 * FRAME_TIME);
  g_assert_cmpuint(GST_BUFFER_DURATION(result), ==, FRAME_TIME);
  g_assert_cmpuint(region->w, ==, SIDE);
  g_assert_true(gst_structure_has_field_typed(class_of(region), "label", G_TYPE_STRING));
  g_assert_true(gst_structure_has_field_typed(class_of(region), "label_id", G_TYPE_INT));
  g_assert_true(gst_structure_has_field_typed(class_of(region), "confidence", G_TYPE_DOUBLE));

  const GValue *first = gst_value_array_get_value(gst_structure_get_value(message, "results"), 0);
  g_assert_true(gst_structure_is_subset(gst_value_get_structure(first), class_of(region)));
  g_assert_cmpuint(g_value_get_uint64(gst_structure_get_value(message, "timestamp")), ==,
                   3 * FRAME_TIME);
}

static void
test_analytics_meta(void)
{
#ifdef QC_HAVE_ANALYTICS
  g_autoptr(GstHarness) harness = new_infer("");
  g_autoptr(GstBuffer) result = gst_harness_push_and_pull(harness, rig_new_frame(3));
  GstAnalyticsClsMtd found;
  gpointer state = NULL;

  g_assert_true(gst_analytics_relation_meta_iterate(gst_buffer_get_analytics_relation_meta(result),
                                                    &state, gst_analytics_cls_mtd_get_mtd_type(),
                                                    &found));
  g_assert_cmpstr(g_quark_to_string(gst_analytics_cls_mtd_get_quark(&found, 0)), ==,
                  gst_structure_get_string(class_of(region_of(result)), "label"));
#else
  g_test_skip("this GStreamer has no analytics library");
#endif
}

/* Grey, with the picture at `left` and `top`. The planes lie apart, and rows are padded. */
static GstBuffer *
new_yuv_frame(GstVideoFormat format, int size, int left, int top, guint number)
{
  int stride = size + 13, plane = stride * size + 7;
  guint8 *bytes = memset(g_malloc(3 * plane), 128, 3 * plane);
  GstBuffer *frame = gst_buffer_new_wrapped(bytes, 3 * plane);

  for (int y = 0; y < SIDE; y++)
    for (int x = 0; x < SIDE; x++)
      bytes[5 + (top + y) * stride + left + x] = rig_pixel(number, x, y);
  gst_buffer_add_video_meta_full(frame, GST_VIDEO_FRAME_FLAG_NONE, format, size, size,
                                 gst_video_format_get_info(format)->n_planes,
                                 (gsize[GST_VIDEO_MAX_PLANES]){5, plane, 2 * plane},
                                 (int[GST_VIDEO_MAX_PLANES]){stride, stride, stride});
  return frame;
}

static void
set_yuv_caps(GstHarness *harness, GstVideoFormat format, int size)
{
  g_autofree char *caps =
      g_strdup_printf("video/x-raw,format=%s,width=%d,height=%d,colorimetry=1:4:0:0,framerate=25/1",
                      gst_video_format_to_string(format), size, size);

  gst_harness_set_src_caps_str(harness, caps);
}

static void
test_the_format_changes_in_mid_stream(void)
{
  static const GstVideoFormat formats[] = {GST_VIDEO_FORMAT_NV12, GST_VIDEO_FORMAT_I420};
  g_autoptr(GstHarness) harness = new_infer("");
  g_autoptr(GstStructure) expected = classify(harness, rig_new_frame(4));
  g_autoptr(GstStructure) other = classify(harness, rig_new_frame(5));

  g_assert_false(gst_structure_is_equal(expected, other));
  for (guint i = 0; i < G_N_ELEMENTS(formats); i++) {
    set_yuv_caps(harness, formats[i], SIDE);
    g_autoptr(GstStructure) got = classify(harness, new_yuv_frame(formats[i], SIDE, 0, 0, 4));
    g_assert_true(gst_structure_is_equal(got, expected));

    set_yuv_caps(harness, formats[i], 61);
    g_autoptr(GstBuffer) larger =
        gst_harness_push_and_pull(harness, new_yuv_frame(formats[i], 61, 0, 0, 4));
    g_assert_cmpuint(region_of(larger)->h, ==, 61);
  }
}

static void
test_regions_from_upstream(void)
{
  g_autoptr(GstHarness) harness = new_infer("");
  g_autoptr(GstStructure) expected = classify(harness, rig_new_frame(4));
  GstBuffer *frame = new_yuv_frame(GST_VIDEO_FORMAT_NV12, 64, 31, 9, 4);

  gst_buffer_add_video_region_of_interest_meta(frame, "shirt", 31, 9, SIDE, SIDE)->id = 1;
  gst_buffer_add_video_region_of_interest_meta(frame, "dog", 0, 0, 9, 9)->id = 2;
  gst_buffer_add_video_region_of_interest_meta(frame, "coat", 60, 60, G_MAXUINT, 99)->id = 3;
  gst_buffer_add_video_region_of_interest_meta(frame, "coat", 64, 0, 9, 9)->id = 4;
  gst_util_set_object_arg(G_OBJECT(harness->element), "inference-region", "roi-list");
  g_object_set(harness->element, "object-class", "coat, shirt", NULL);
  set_yuv_caps(harness, GST_VIDEO_FORMAT_NV12, 64);

  g_autoptr(GstBuffer) result = gst_harness_push_and_pull(harness, frame);
  g_assert_true(gst_structure_is_equal(
      class_of(gst_buffer_get_video_region_of_interest_meta_id(result, 1)), expected));
  g_assert_null(class_of(gst_buffer_get_video_region_of_interest_meta_id(result, 2)));
  g_assert_nonnull(class_of(gst_buffer_get_video_region_of_interest_meta_id(result, 3)));
  g_assert_null(class_of(gst_buffer_get_video_region_of_interest_meta_id(result, 4)));
}

static GstBuffer *
with_crop(GstBuffer *frame, guint x, guint y, guint side)
{
  GstVideoCropMeta *crop = gst_buffer_add_video_crop_meta(frame);

  crop->x = x;
  crop->y = y;
  crop->width = crop->height = side;
  return frame;
}

static void
test_crop_meta(void)
{
  /* The second is read through a converter. */
  static const GstVideoFormat formats[] = {GST_VIDEO_FORMAT_NV12, GST_VIDEO_FORMAT_Y41B};
  g_autoptr(GstHarness) harness = new_infer("");
  g_autoptr(GstStructure) expected = classify(harness, rig_new_frame(4));

  for (guint i = 0; i < G_N_ELEMENTS(formats); i++)
    for (int caps_side = SIDE; caps_side <= 64; caps_side += 64 - SIDE) {
      set_yuv_caps(harness, formats[i], caps_side);
      g_autoptr(GstStructure) got =
          classify(harness, with_crop(new_yuv_frame(formats[i], 64, 31, 9, 4), 31, 9, SIDE));
      g_assert_true(gst_structure_is_equal(got, expected));
    }
  g_assert_cmpint(
      gst_harness_push(harness, with_crop(new_yuv_frame(formats[1], 64, 0, 0, 4), 40, 9, SIDE)), ==,
      GST_FLOW_ERROR);
  rig_assert_problem(harness->element, GST_MESSAGE_ERROR, "crop meta");
}

static void
test_a_plane_that_is_too_short_is_an_error(void)
{
  g_autoptr(GstHarness) harness = new_infer("");
  GstBuffer *frame = new_yuv_frame(GST_VIDEO_FORMAT_I420, SIDE, 0, 0, 4);

  gst_buffer_get_video_meta(frame)->stride[2] *= 3;
  set_yuv_caps(harness, GST_VIDEO_FORMAT_I420, SIDE);
  g_assert_cmpint(gst_harness_push(harness, frame), ==, GST_FLOW_ERROR);
  rig_assert_problem(harness->element, GST_MESSAGE_ERROR, "do not hold the V");
}

static void
test_results_survive_scaling(void)
{
  g_autoptr(GstHarness) infer = new_infer("top-k=3");
  g_autoptr(GstHarness) scale =
      gst_harness_new_parse("videoconvert ! video/x-raw,format=I420 ! videoscale ! capsfilter "
                            "caps=video/x-raw,width=56,height=56");
  g_autoptr(GstBuffer) frame = gst_harness_push_and_pull(infer, rig_new_frame(3));

  gst_harness_set_src_caps_str(scale, FRAME_CAPS);
  g_autoptr(GstBuffer) scaled = gst_harness_push_and_pull(scale, gst_buffer_ref(frame));
  g_assert_cmpuint(region_of(scaled)->w, ==, 56);
  g_assert_cmpuint(g_list_length(region_of(scaled)->params), ==, 3);
  g_assert_true(gst_structure_is_equal(class_of(region_of(scaled)), class_of(region_of(frame))));
}

/* A stock decoder's object is classified, and related to its class as DL Streamer reads that. */
static void
test_analytics_objects_from_upstream(void)
{
#ifdef QC_HAVE_ANALYTICS
  g_autoptr(GstHarness) harness = new_infer("inference-region=roi-list");
  GstBuffer *frame = rig_new_frame(3);
  GstAnalyticsRelationMeta *meta = gst_buffer_add_analytics_relation_meta(frame);
  GstAnalyticsMtd object, found;

  for (int i = 0; i < 2; i++)
    gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string("shirt"), i, 2, 20, 9, 0.5f,
                                           &object);

  g_autoptr(GstBuffer) result = gst_harness_push_and_pull(harness, frame);
  Region *region = gst_buffer_get_video_region_of_interest_meta_id(result, (int)object.id);
  g_assert_cmpuint(region->x, ==, 1);
  g_assert_true(gst_analytics_relation_meta_get_direct_related(
      gst_buffer_get_analytics_relation_meta(result), object.id, GST_ANALYTICS_REL_TYPE_CONTAIN,
      gst_analytics_cls_mtd_get_mtd_type(), NULL, &found));
  g_assert_cmpstr(g_quark_to_string(gst_analytics_cls_mtd_get_quark(&found, 0)), ==,
                  gst_structure_get_string(class_of(region), "label"));
#else
  g_test_skip("this GStreamer has no analytics library");
#endif
}

static void
test_raw_outputs(void)
{
  g_autoptr(GstHarness) harness = new_infer("tensor-meta=true");
  g_autoptr(GstBuffer) frame = gst_harness_push_and_pull(harness, rig_new_frame(3));
  g_autoptr(GstSample) sample = NULL;
  float scores[10];
  int best;

  gst_structure_get(gst_video_region_of_interest_meta_get_param(region_of(frame), "tensors"),
                    "sample", GST_TYPE_SAMPLE, &sample, NULL);
  g_assert_cmpuint(gst_buffer_extract(gst_sample_get_buffer(sample), 0, scores, sizeof scores), ==,
                   sizeof scores);
  g_assert_true(gst_structure_get_int(class_of(region_of(frame)), "label_id", &best));
  for (int i = 0; i < 10; i++)
    g_assert_true(i == best || scores[i] < scores[best]);
}

static void
test_an_unread_bus_stops_growing(void)
{
  g_autoptr(GstHarness) harness = new_infer("top-k=10");
  guint posted = 0;

  for (guint i = 0; i < 600; i++) {
    gst_buffer_unref(gst_harness_push_and_pull(harness, rig_new_frame(i)));
    /* A reader has this long to take a message. */
    if (i == 0)
      g_usleep(1100 * G_TIME_SPAN_MILLISECOND);
  }
  for (GstStructure *fields; (fields = rig_pop_message(harness->element, "qcore-results"));
       posted++)
    gst_structure_free(fields);
  g_assert_cmpuint(posted, >, 100);
  g_assert_cmpuint(posted, <, 500);

  gst_buffer_unref(gst_harness_push_and_pull(harness, rig_new_frame(600)));
  g_autoptr(GstStructure) resumed = rig_pop_message(harness->element, "qcore-results");
  g_assert_nonnull(resumed);
}

static void
test_properties_while_playing(void)
{
  g_autoptr(GstHarness) harness = new_infer("");

  g_object_set(harness->element, "inference-interval", 3, "post-messages", FALSE, NULL);
  for (guint i = 0; i < 7; i++) {
    g_autoptr(GstBuffer) result = gst_harness_push_and_pull(harness, rig_new_frame(i));
    g_assert_cmpint(region_of(result) != NULL, ==, i % 3 == 0);
  }
  g_assert_null(rig_pop_message(harness->element, "qcore-results"));
}

static void
test_late_frames_are_dropped(void)
{
  g_autoptr(GstHarness) harness = new_infer("");

  gst_harness_push_upstream_event(
      harness, gst_event_new_qos(GST_QOS_TYPE_UNDERFLOW, 2, FRAME_TIME / 2, 2 * FRAME_TIME));
  for (guint i = 0; i < 5; i++)
    gst_harness_push(harness, rig_new_frame(i));

  g_autoptr(GstBuffer) first = gst_harness_pull(harness);
  g_autoptr(GstMessage) report =
      gst_bus_pop_filtered(GST_ELEMENT_BUS(harness->element), GST_MESSAGE_QOS);
  g_assert_cmpuint(GST_BUFFER_PTS(first), >=, 3 * FRAME_TIME);
  g_assert_nonnull(report);
}

static void
test_a_short_frame_is_an_error(void)
{
  g_autoptr(GstHarness) harness = new_infer("");

  g_assert_cmpint(gst_harness_push(harness, gst_harness_create_buffer(harness, 9)), ==,
                  GST_FLOW_ERROR);
  rig_assert_problem(harness->element, GST_MESSAGE_ERROR, "28 by 28");
}

static void
test_every_property_is_described(void)
{
  GList *features = gst_registry_get_feature_list_by_plugin(gst_registry_get(), "qcore");

  g_assert_nonnull(features);
  for (const GList *link = features; link; link = link->next) {
    g_autoptr(GstElement) element =
        gst_object_ref_sink(gst_element_factory_create(link->data, NULL));
    g_autofree GParamSpec **all =
        g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &(guint){0});

    for (GParamSpec **pspec = all; *pspec; pspec++)
      g_assert_nonnull(g_param_spec_get_blurb(*pspec));
  }
  gst_plugin_feature_list_free(features);
}

int
main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/infer/same-frame", test_the_same_frame_comes_out);
  g_test_add_func("/infer/analytics-meta", test_analytics_meta);
  g_test_add_func("/infer/analytics-objects", test_analytics_objects_from_upstream);
  g_test_add_func("/infer/scaling", test_results_survive_scaling);
  g_test_add_func("/infer/raw-outputs", test_raw_outputs);
  g_test_add_func("/infer/unread-bus", test_an_unread_bus_stops_growing);
  g_test_add_func("/infer/format-changes", test_the_format_changes_in_mid_stream);
  g_test_add_func("/infer/crop-meta", test_crop_meta);
  g_test_add_func("/infer/short-plane", test_a_plane_that_is_too_short_is_an_error);
  g_test_add_func("/infer/upstream-regions", test_regions_from_upstream);
  g_test_add_func("/infer/properties-while-playing", test_properties_while_playing);
  g_test_add_func("/infer/qos", test_late_frames_are_dropped);
  g_test_add_func("/infer/short-frame", test_a_short_frame_is_an_error);
  g_test_add_func("/inspect/properties", test_every_property_is_described);
  return rig_run();
}
