#include "base/qc-module.h"
#include "base/qc-registry.h"
#include "qc-gpu-launch.h"
#include "qc-vulkan.h"

/* Lavapipe silently ends a shader's loops once they have made this many iterations in all. */
#define LAVAPIPE_MAX_ITERATIONS 65535
/* The product's loop over a chunk holds one over its four slices. */
#define ITERATIONS_PER_CHUNK 6

G_DEFINE_FINAL_TYPE_WITH_CODE(QcVulkanBackend, qc_vulkan_backend, QC_TYPE_BACKEND,
                              G_IMPLEMENT_INTERFACE(QC_TYPE_FRAME_BACKEND,
                                                    qc_gpu_frame_backend_init))

static char *
open_device(QcBackend *backend, GError **error)
{
  QcVulkanBackend *self = QC_VULKAN_BACKEND(backend);

  if (!qc_vulkan_open_device(self, error) || !qc_vulkan_create_layouts(self, error))
    return NULL;

  gboolean software = self->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  self->parent.gemm_name = self->packed_dot ? "gemm-dot" : "gemm-plain";
  /* The other variants only make more blocks, which a processor does not need. */
  if (software && self->parent.variant == QC_GPU_FASTEST)
    self->parent.variant = 0;
  return g_strdup_printf("vulkan (%s%s)", self->properties.deviceName,
                         software ? ", software" : "");
}

/* A bound for one thread. Pools need none: qc_gpu_find_host_steps() leaves far shorter ones to the
 * host. */
static gint64
count_iterations(const QcStep *step)
{
  switch (step->kind) {
  case QC_STEP_CONV:
    return qc_gpu_count_chunks(step) * ITERATIONS_PER_CHUNK;
  case QC_STEP_NORM:
  case QC_STEP_QUANTIZE_ROWS:
    return step->inputs[0].shape.dims[3] / 4;
  case QC_STEP_ATTENTION: {
    /* Each 32 keys are scored twice, four floats at a time, and then mixed one by one. */
    const gint64 *keys = step->inputs[1].shape.dims;
    return qc_gpu_divide_up(keys[2], 32) * (keys[3] / 2 + 40);
  }
  default:
    return 0;
  }
}

static gboolean
supports_step(QcBackend *backend, const QcStep *step)
{
  gboolean is_lavapipe =
      g_str_has_prefix(QC_VULKAN_BACKEND(backend)->properties.deviceName, "llvmpipe");

  if (is_lavapipe && count_iterations(step) > LAVAPIPE_MAX_ITERATIONS)
    return FALSE;
  return qc_gpu_supports_step(backend, step);
}

/* Asking Vulkan would load every driver, and with a software one all of LLVM. */
static gboolean
may_have_hardware(QcBackend *backend)
{
  static const char *const nodes[] = {"/dev/dri/renderD128", "/dev/dri/renderD129",
                                      "/dev/nvidiactl"};

  for (gsize i = 0; i < G_N_ELEMENTS(nodes); i++)
    if (g_file_test(nodes[i], G_FILE_TEST_EXISTS))
      return TRUE;
  return FALSE;
}

static gboolean
is_accelerator(QcBackend *backend)
{
  const QcVulkanBackend *self = QC_VULKAN_BACKEND(backend);

  return self->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU && self->fast_dot;
}

static void
qc_vulkan_backend_finalize(GObject *object)
{
  QcVulkanBackend *self = QC_VULKAN_BACKEND(object);

  if (self->device) {
    qc_vulkan_destroy_pipelines(self);
    vkDestroyDevice(self->device, NULL);
  }
  if (self->instance)
    vkDestroyInstance(self->instance, NULL);
  for (int i = 0; i < QC_VULKAN_MAX_QUEUES; i++)
    g_mutex_clear(&self->queues[i].lock);
  g_mutex_clear(&self->pipelines_lock);
  qc_gpu_backend_clear(&self->parent);
  G_OBJECT_CLASS(qc_vulkan_backend_parent_class)->finalize(object);
}

static void
qc_vulkan_backend_class_init(QcVulkanBackendClass *klass)
{
  QcBackendClass *backend = QC_BACKEND_CLASS(klass);

  G_OBJECT_CLASS(klass)->finalize = qc_vulkan_backend_finalize;
  qc_gpu_backend_class_init(backend);
  backend->open = open_device;
  backend->supports_step = supports_step;
  backend->may_have_hardware = may_have_hardware;
  backend->is_accelerator = is_accelerator;
}

static void
qc_vulkan_backend_init(QcVulkanBackend *self)
{
  qc_gpu_backend_init(&self->parent, &qc_vulkan_device);
  for (int i = 0; i < QC_VULKAN_MAX_QUEUES; i++)
    g_mutex_init(&self->queues[i].lock);
  g_mutex_init(&self->pipelines_lock);
}

gboolean
qc_module_register_v1(GError **error)
{
  return qc_registry_add("vulkan", QC_TYPE_VULKAN_BACKEND, error);
}
