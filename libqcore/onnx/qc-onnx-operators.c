/* A file's opsets and operators. */
#include "graph/qc-opaque.h"
#include "graph/qc-passes.h"
#include "onnx/qc-onnx-private.h"

static gboolean
is_standard(const char *domain)
{
  return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

/* 0 when the model does not import the domain. */
static gint64
find_version(const QcOnnx__Model *model, const char *domain)
{
  for (gsize i = 0; i < model->n_opsets; i++) {
    const char *listed = model->opsets[i]->domain;
    if (is_standard(domain) ? is_standard(listed) : g_strcmp0(listed, domain) == 0)
      return model->opsets[i]->version;
  }
  return 0;
}

gboolean
qc_onnx_read_opset(const QcOnnx__Model *model, int *opset, GError **error)
{
  gint64 version = find_version(model, NULL);

  if (version == 0)
    return qc_invalid(error, "it names no ONNX opset; it may be cut short");
  if (version < QC_OLDEST_OPSET || version > QC_NEWEST_OPSET)
    return qc_unsupported(error, "it has opset %" G_GINT64_FORMAT "; only %d to %d are supported",
                          version, QC_OLDEST_OPSET, QC_NEWEST_OPSET);
  *opset = version;
  return TRUE;
}

const QcOp *
qc_onnx_find_op(const QcOnnx__Model *model, const QcOnnx__Node *node, GError **error)
{
  const char *domain = is_standard(node->domain) ? "" : node->domain;
  g_autofree char *name = g_strconcat(domain, *domain ? "." : "", node->op, NULL);
  const QcOp *op = qc_op_find(name);

  if (!op && g_utf8_validate(name, -1, NULL))
    op = qc_op_intern_opaque(&(QcOpName){domain, node->op, find_version(model, domain)});
  if (!op)
    g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "operator '%.80s' is not supported", name);
  return op;
}
