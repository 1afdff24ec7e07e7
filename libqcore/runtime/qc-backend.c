#include "runtime/qc-backend.h"

#include "base/qc-error.h"
#include "base/qc-registry.h"
#include "runtime/qc-frame-backend.h"
#include "runtime/qc-step.h"

G_DEFINE_ABSTRACT_TYPE(QcBackend, qc_backend, G_TYPE_OBJECT)
G_DEFINE_INTERFACE(QcFrameBackend, qc_frame_backend, QC_TYPE_BACKEND)

static void
qc_frame_backend_default_init(QcFrameBackendInterface *interface)
{
}

static gboolean
supports_baseline(QcBackend *self, const QcStep *step)
{
  return qc_step_is_baseline(step);
}

static void
qc_backend_class_init(QcBackendClass *klass)
{
  klass->supports_step = supports_baseline;
}

static void
qc_backend_init(QcBackend *self)
{
}

QcBackend *
qc_backend_new(const char *name, GError **error)
{
  g_auto(GStrv) parts = g_strsplit(name, ":", 2);
  g_autoptr(GObject) backend = qc_registry_create(QC_TYPE_BACKEND, *name ? parts[0] : name, error);
  guint64 device;

  if (!backend || !*name || !parts[1])
    return (QcBackend *)g_steal_pointer(&backend);
  if (!g_object_class_find_property(G_OBJECT_GET_CLASS(backend), "device")) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "backend '%s' has no devices to choose from", parts[0]);
    return NULL;
  }
  if (!g_ascii_string_to_unsigned(parts[1], 10, 0, G_MAXINT, &device, NULL)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "in backend '%s', the device must be a number, counted from 0", name);
    return NULL;
  }
  g_object_set(backend, "device", (int)device, NULL);
  return (QcBackend *)g_steal_pointer(&backend);
}

guint8 *
qc_backend_list_host_steps(QcBackend *self, const QcPlan *plan)
{
  QcBackendClass *klass = QC_BACKEND_GET_CLASS(self);
  guint8 *on_host = g_malloc(plan->steps->len + 1);

  for (guint i = 0; i < plan->steps->len; i++)
    on_host[i] =
        !klass->is_gpu || !klass->supports_step(self, &g_array_index(plan->steps, QcStep, i));
  if (klass->find_host_steps)
    klass->find_host_steps(plan, on_host);
  return on_host;
}
