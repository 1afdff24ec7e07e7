/* Which steps run on the device, and which on the host. */
#include "qc-gpu-backend.h"
#include "qc-gpu-launch.h"

#include <math.h>

/* When one thread has more of a pool's taps to go through, the host is estimated to be quicker. */
#define MAX_SERIAL_TAPS 16384
/* The most bins in the distributions from which detectors such as YOLOv8 decode their boxes. */
#define MAX_BOX_BINS 64

QcGpuTranslate *const qc_gpu_translators[QC_N_STEP_KINDS] = {
    [QC_STEP_CONV] = qc_gpu_translate_convolution,
    [QC_STEP_DEPTHWISE] = qc_gpu_translate_depthwise,
    [QC_STEP_MAX_POOL] = qc_gpu_translate_pool,
    [QC_STEP_AVERAGE_POOL] = qc_gpu_translate_pool,
    [QC_STEP_RESIZE] = qc_gpu_translate_resize,
    [QC_STEP_ADD] = qc_gpu_translate_map,
    [QC_STEP_MUL] = qc_gpu_translate_map,
    [QC_STEP_TABLE] = qc_gpu_translate_map,
    [QC_STEP_QUANTIZE] = qc_gpu_translate_map,
    [QC_STEP_DEQUANTIZE] = qc_gpu_translate_map,
    [QC_STEP_COPY] = qc_gpu_translate_map,
    [QC_STEP_NORM] = qc_gpu_translate_norm,
    [QC_STEP_ATTENTION] = qc_gpu_translate_attention,
    [QC_STEP_SWISH] = qc_gpu_translate_map,
    [QC_STEP_QUANTIZE_ROWS] = qc_gpu_translate_quantize_rows,
};

gboolean
qc_gpu_supports_step(QcBackend *backend, const QcStep *step)
{
  /* The kernel's search needs quantized values that grow with the real ones. */
  if (step->kind == QC_STEP_QUANTIZE)
    return step->convert.scale > 0 && isfinite(step->convert.scale);
  return qc_gpu_translators[step->kind] != NULL;
}

static QcBufferKind
kind_of(const QcPlan *plan, const QcView *view)
{
  return g_array_index(plan->buffers, QcBuffer, view->buffer).kind;
}

/* The host has to copy an input into the mirror anyway. Quantized, it is a quarter of the bytes to
 * send; and a batch whose samples are gathered there is one transfer. */
static gboolean
takes_in_an_input(const QcPlan *plan, const QcStep *step)
{
  gboolean gathers = step->kind == QC_STEP_COPY && step->inputs[0].shape.rank == 1;

  return (step->kind == QC_STEP_QUANTIZE || gathers) &&
         kind_of(plan, step->inputs) == QC_BUFFER_INPUT &&
         kind_of(plan, step->outputs) == QC_BUFFER_ARENA;
}

/* The mean of such a distribution is a float 1x1 convolution with one output channel. */
static gboolean
decodes_boxes(const QcStep *step)
{
  if (step->kind != QC_STEP_CONV || step->inputs[0].dtype != QC_DTYPE_FLOAT32)
    return FALSE;

  gint64 bins = step->inputs[0].shape.dims[3];
  return bins <= MAX_BOX_BINS && qc_shape_count(qc_tensor_shape(step->conv.weights)) == bins;
}

void
qc_gpu_find_host_steps(const QcPlan *plan, guint8 *on_host)
{
  const QcStep *steps = (const QcStep *)plan->steps->data;
  guint tail = 0;

  for (guint i = 0; i < plan->steps->len; i++) {
    QcViewForm form = qc_step_get_form(&steps[i]);
    if ((form == QC_VIEWS_IMAGES || form == QC_VIEWS_HEADS) && !decodes_boxes(&steps[i]))
      tail = i + 1;
    if (takes_in_an_input(plan, &steps[i]) || qc_gpu_count_serial_taps(&steps[i]) > MAX_SERIAL_TAPS)
      on_host[i] = TRUE;
  }
  /* After the last heavy step, going back to the device costs more than is left to do. */
  for (guint i = tail + 1; i < plan->steps->len; i++)
    on_host[i] |= on_host[i - 1];
}
