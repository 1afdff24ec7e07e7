/* Samples that a device makes from video frames, against the processor's. */
#include "runtime/qc-frame-backend.h"
#include "suite.h"

#include <string.h>

#define ONE_OF(...) one_of((const char *const[]){__VA_ARGS__, NULL})

/* NV12, I420, YUY2, 4:4:4, P010, and I420 in the low ten bits. */
static const QcYuvFrame formats[] = {
    {.components = {{0, 0, 1}, {1, 0, 2}, {1, 1, 2}},
     .across.factor = 2,
     .down.factor = 2,
     .depth = 8},
    {.components = {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}},
     .across.factor = 2,
     .down.factor = 2,
     .depth = 8},
    {.components = {{0, 0, 2}, {0, 1, 4}, {0, 3, 4}},
     .across.factor = 2,
     .down.factor = 1,
     .depth = 8},
    {.components = {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}},
     .across.factor = 1,
     .down.factor = 1,
     .depth = 8},
    {.components = {{0, 0, 1}, {1, 0, 2}, {1, 1, 2}},
     .across.factor = 2,
     .down.factor = 2,
     .depth = 10},
    {.components = {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}},
     .across.factor = 2,
     .down.factor = 2,
     .depth = 10,
     .unused_high_bits = 6},
};

static const char *
one_of(const char *const *words)
{
  return words[random_between(0, (int)g_strv_length((char **)words) - 1)];
}

static QcImage *
make_frame(int width, int height)
{
  QcYuvFrame frame = formats[random_between(0, G_N_ELEMENTS(formats) - 1)];
  gsize stride = 2 * (width + random_between(2, 9)), size = stride * height;
  guint8 *data = g_malloc(3 * size);
  g_autoptr(GBytes) owner = g_bytes_new_take(data, 3 * size);

  random_fill(data, 3 * size, QC_DTYPE_UINT8);
  for (int i = 0; i < 3; i++)
    frame.planes[i] = (QcYuvPlane){data + i * size, stride, size};
  frame.across.cosited = random_between(0, 1);
  frame.coding = (QcYuvCoding){0.2126, 0.0722, random_between(0, 1)};
  return qc_image_new_yuv(&frame, width, height, owner, NULL);
}

static QcPreprocessor *
make_preprocessor(void)
{
  int width = random_between(1, 40), height = random_between(1, 40);
  const char *resize = ONE_OF("stretch", "crop crop-from=48", "letterbox", "letterbox-top-left");
  const char *filter = ONE_OF("nearest", "bilinear", "bicubic", "lanczos", "linear-cv");
  const char *channels = ONE_OF("3", "3 bgr=true", "1"), *layout = ONE_OF("nchw", "nhwc");
  g_autofree char *text = g_strdup_printf(
      "width=%d height=%d resize=%s filter=%s channels=%s layout=%s dtype=%s pad=114", width,
      height, resize, filter, channels, layout, ONE_OF("uint8", "int8"));
  g_autoptr(GError) error = NULL;
  g_autoptr(QcPreprocess) description = qc_preprocess_parse(text, &error);
  QcPreprocessor *preprocessor = description ? qc_preprocessor_new(description, &error) : NULL;
  int turn = random_between(0, 7);

  g_assert_no_error(error);
  qc_preprocessor_set_orientation(preprocessor, (QcOrientation){turn % 2, turn / 2 % 2, turn / 4});
  return preprocessor;
}

/* It gives its input back. */
static QcExecutor *
prepare_copy(gsize size)
{
  g_autoptr(QcPlan) plan = qc_plan_new(NULL);
  QcStep *step = qc_plan_add_step(plan, QC_STEP_COPY, 1, 1);
  QcBuffer buffers[] = {{.kind = QC_BUFFER_INPUT, .size = size},
                        {.kind = QC_BUFFER_OUTPUT, .size = size}};

  g_array_append_vals(plan->buffers, buffers, 2);
  step->inputs[0] = step->outputs[0] = (QcView){0, QC_DTYPE_UINT8, 0, {1, {size}}, {1}};
  step->outputs[0].buffer = 1;
  return prepare(tested, plan, 1);
}

/* Frames of several sizes, so that the room for them has to grow. */
static gboolean
case_conforms(void)
{
  const QcFrameBackendInterface *device = QC_FRAME_BACKEND_GET_IFACE(tested);
  g_autoptr(QcPreprocessor) preprocessor = make_preprocessor();
  g_autoptr(QcExecutor) executor = NULL;

  for (int i = 0; i < 3; i++) {
    int left = random_between(0, 3), top = random_between(0, 3);
    int width = random_between(1, 90), height = random_between(1, 70);
    QcImageArea area = {left, top, width, height};
    g_autoptr(QcImage) frame = make_frame(left + width + i, top + height + i);
    g_autoptr(QcImageMapping) mapping = NULL;
    g_autoptr(QcImageMapping) same_mapping = NULL;
    g_autoptr(QcTensor) expected =
        qc_preprocessor_run_on_area(preprocessor, frame, area, &mapping, NULL);
    g_autoptr(QcTensor) pending =
        qc_preprocessor_defer(preprocessor, frame, area, &same_mapping, NULL);
    const QcFrameRecipe *recipe = qc_sample_get_recipe(pending);
    gsize size;
    gconstpointer bytes = g_bytes_get_data(qc_tensor_get_bytes(expected), &size);
    g_autofree gpointer actual = g_malloc(size);

    executor = executor ? executor : prepare_copy(size);
    g_assert_true(device->prepare_frames(executor, &recipe));
    g_assert_true(device->run_frames(executor, &recipe, &actual, NULL));
    if (memcmp(bytes, actual, size) != 0)
      return FALSE;
  }
  return TRUE;
}

void
test_frames(void)
{
  if (!QC_IS_FRAME_BACKEND(tested)) {
    g_test_skip("the backend leaves frames to the CPU");
    return;
  }
  for (guint seed = 1; seed <= count_cases() && !g_test_failed(); seed++) {
    random_seed(seed);
    if (!case_conforms())
      g_test_fail_printf("the sample of seed %u differs from the CPU's", seed);
  }
}
