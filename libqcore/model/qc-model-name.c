#include "model/qc-model-name.h"

#include "model/qc-model-private.h"

QcModel *
qc_model_with_name(QcModel *self, const char *name)
{
  QcModel *model = qc_model_derive(self);

  g_free(model->name);
  model->name = g_strdup(name);
  g_strfreev(model->files);
  model->files = g_new0(char *, 1);
  return model;
}
