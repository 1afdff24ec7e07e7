#include "runtime/qc-backend.h"

G_DEFINE_ABSTRACT_TYPE(QcBackend, qc_backend, G_TYPE_OBJECT)

static void
qc_backend_class_init(QcBackendClass *klass)
{
}

static void
qc_backend_init(QcBackend *self)
{
}
