/* The methods and settings that do not depend on the device. */
#include "qc-gpu-backend.h"

#include "base/qc-error.h"

enum {
  PROP_DEVICE = 1,
};

static void
set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  ((QcGpuBackend *)object)->device_number = g_value_get_int(value);
}

void
qc_gpu_backend_class_init(QcBackendClass *klass)
{
  G_OBJECT_CLASS(klass)->set_property = set_property;
  g_object_class_install_property(
      G_OBJECT_CLASS(klass), PROP_DEVICE,
      g_param_spec_int("device", "Device", "Its number, from 0; -1 leaves it to the backend", -1,
                       G_MAXINT, -1, G_PARAM_WRITABLE | G_PARAM_STATIC_STRINGS));
  klass->is_gpu = TRUE;
  klass->prepare = qc_gpu_executor_new;
  klass->supports_step = qc_gpu_supports_step;
  klass->find_host_steps = qc_gpu_find_host_steps;
  klass->read_scan = qc_gpu_read_scan;
}

void
qc_gpu_backend_init(QcGpuBackend *self, const QcGpuDevice *device)
{
  self->device = device;
  self->device_number = -1;
  self->variant = QC_GPU_FASTEST;
  self->choices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_mutex_init(&self->choices_lock);
}

void
qc_gpu_backend_clear(QcGpuBackend *self)
{
  g_hash_table_unref(self->choices);
  g_mutex_clear(&self->choices_lock);
}

gboolean
qc_gpu_backend_read_environment(QcGpuBackend *self, const char *variable, const char *word,
                                gboolean *capped, GError **error)
{
  const char *cap = g_getenv(variable), *variant = g_getenv("QCORE_GPU_VARIANT");
  guint64 number;

  *capped = cap && *cap;
  if (*capped && !g_str_equal(cap, word))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s is '%s'; it can only be '%s'", variable, cap,
                   word);
  if (!variant || !*variant)
    return TRUE;
  if (!g_ascii_string_to_unsigned(variant, 10, 0, G_MAXINT, &number, NULL))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "QCORE_GPU_VARIANT is '%s'; it must be a number, from 0", variant);
  self->variant = (int)number;
  return TRUE;
}
