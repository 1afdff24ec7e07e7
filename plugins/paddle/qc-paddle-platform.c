/* Paddle quantizes each layer's input and weights, and leaves everything else in float. */
#include "qc-paddle.h"

#include "qc-paddle-weights.h"

struct _PdPlatform {
  QcPlatform parent;
};

G_DEFINE_FINAL_TYPE(PdPlatform, pd_platform, QC_TYPE_PLATFORM)

static void
configure(QcPlatform *self, QcPortConfig *port)
{
  QcPortRole role = qc_port_config_get_role(port);
  gboolean is_clamp = qc_op_find(qc_port_config_get_operator(port))->kind == QC_OP_CLAMP;

  /* The files hold biases as floats. If those are multiples of the sums' scale, Paddle's kernels
   * and qcore's agree. */
  if (role == QC_PORT_ROLE_BIAS)
    g_object_set(port, "state", QC_PORT_STATE_ACTIVE, "bits", 32, "symmetric", TRUE, NULL);
  if (is_clamp || (role != QC_PORT_ROLE_INPUT && role != QC_PORT_ROLE_WEIGHT))
    return;
  g_object_set(port, "state", QC_PORT_STATE_ACTIVE, "bits", 8, "min", -PD_QUANTIZED_MAX, "max",
               PD_QUANTIZED_MAX, "symmetric", TRUE, "per-channel", role == QC_PORT_ROLE_WEIGHT,
               NULL);
}

static void
pd_platform_class_init(PdPlatformClass *klass)
{
  QC_PLATFORM_CLASS(klass)->configure = configure;
}

/* With the clamps listed, calibration passes over the tensors ahead of them. */
static void
pd_platform_init(PdPlatform *self)
{
  g_object_set(self, "operators", "Conv,Gemm,MatMul,Relu,Clip", "fusable", "Relu,Clip", NULL);
}
