/* Buffers and caps as other people's elements make them. */
#include <gst/check/gstharness.h>
#include <gst/video/video.h>

#include "base/qc-error.h"
#include "qcore-gst.h"

GST_PLUGIN_STATIC_DECLARE(qcore);

static GPtrArray *
read_tensors(const char *fields, gsize size, GError **error)
{
  g_autofree char *text = g_strconcat(QC_GST_TENSORS_CAPS ",", fields, NULL);
  g_autoptr(GstCaps) caps = gst_caps_from_string(text);
  g_autoptr(GstBuffer) buffer = gst_buffer_new_wrapped(g_malloc0(size), size);

  return qc_gst_buffer_get_tensors(buffer, caps, error);
}

static void
assert_dims(const QcTensor *tensor, const gint64 *expected, gsize expected_rank)
{
  gsize rank;
  const gint64 *dims = qc_tensor_get_dims(tensor, &rank);

  g_assert_cmpmem(dims, rank * sizeof *dims, expected, expected_rank * sizeof *expected);
}

static void
test_nnstreamer_spellings(void)
{
  g_autoptr(GPtrArray) two = read_tensors("types=uint8.float32,dimensions=3:5:1.2", 23, NULL);
  g_autoptr(GPtrArray) untyped = read_tensors("types=int8,dimensions=1000", 1000, NULL);

  g_assert_cmpuint(two->len, ==, 2);
  assert_dims(two->pdata[0], (gint64[]){1, 5, 3}, 3);
  g_assert_cmpint(qc_tensor_get_dtype(two->pdata[1]), ==, QC_DTYPE_FLOAT32);
  assert_dims(untyped->pdata[0], (gint64[]){1000}, 1);
}

static void
test_caps_that_do_not_fit(void)
{
  static const char *const cases[] = {
      "num_tensors=1",
      "types=uint8,dimensions=3:3",
      "types=uint8,dimensions=2:2",
      "types=quaternion,dimensions=8:1",
      "types=uint8.uint8,dimensions=8:1",
      "types=float64,dimensions=2147483647:2147483647:2147483647",
  };

  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GError) error = NULL;
    g_assert_null(read_tensors(cases[i], 8, &error));
    g_assert_error(error, QC_ERROR, QC_ERROR_INVALID_DATA);
  }
}

static void
test_paths_with_commas(void)
{
  const char *paths[] = {"a,b.npy", "c\\", "\\,", NULL};
  g_autofree char *text = qc_gst_paths_join(paths);
  g_auto(GStrv) again = qc_gst_paths_split(text);

  g_assert_cmpstrv(again, paths);
}

static GstHarness *
new_grey_preprocessor(void)
{
  GstHarness *harness = gst_harness_new_parse("qpreprocess resize=none channels=1 dtype=uint8");

  gst_harness_set_src_caps_str(harness, "video/x-raw,format=GRAY8,width=2,height=2,framerate=30/1");
  return harness;
}

static void
test_a_frame_with_its_own_stride(void)
{
  static const guint8 memory[] = {9, 1, 2, 9, 9, 9, 3, 4, 9, 9, 9}, pixels[] = {1, 2, 3, 4};
  GstHarness *harness = new_grey_preprocessor();
  GstBuffer *frame = gst_buffer_new_memdup(memory, sizeof memory);

  gst_buffer_add_video_meta_full(frame, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_GRAY8, 2, 2, 1,
                                 (gsize[GST_VIDEO_MAX_PLANES]){1}, (int[GST_VIDEO_MAX_PLANES]){5});
  GST_BUFFER_PTS(frame) = GST_SECOND;

  g_autoptr(GstBuffer) sample = gst_harness_push_and_pull(harness, frame);
  g_assert_cmpuint(gst_buffer_get_size(sample), ==, sizeof pixels);
  g_assert_cmpint(gst_buffer_memcmp(sample, 0, pixels, sizeof pixels), ==, 0);
  g_assert_cmpuint(GST_BUFFER_PTS(sample), ==, GST_SECOND);
  gst_harness_teardown(harness);
}

static void
test_a_short_frame_fails_the_stream(void)
{
  GstHarness *harness = new_grey_preprocessor();
  gboolean failed = FALSE;

  for (gsize size = 3; size <= 8; size += 5)
    g_assert_cmpint(gst_harness_push(harness, gst_harness_create_buffer(harness, size)), ==,
                    GST_FLOW_ERROR);
  for (GstEvent *event; (event = gst_harness_try_pull_event(harness)); gst_event_unref(event))
    failed |= qc_gst_event_is_failed(event);
  g_assert_true(failed);
  g_assert_cmpuint(gst_harness_buffers_received(harness), ==, 0);
  gst_harness_teardown(harness);
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_setenv("GST_REGISTRY_DISABLE", "yes", TRUE);
  gst_init(NULL, NULL);
  GST_PLUGIN_STATIC_REGISTER(qcore);

  g_test_add_func("/tensors/nnstreamer-spellings", test_nnstreamer_spellings);
  g_test_add_func("/tensors/caps-that-do-not-fit", test_caps_that_do_not_fit);
  g_test_add_func("/text/paths-with-commas", test_paths_with_commas);
  g_test_add_func("/preprocess/own-stride", test_a_frame_with_its_own_stride);
  g_test_add_func("/preprocess/short-frame", test_a_short_frame_fails_the_stream);
  return g_test_run();
}
