/* The calibration cache of TensorRT 10 and older: a header, then each activation's scale. */
#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "model/formats/qc-formats.h"

#define DEFAULT_HEADER "TRT-8601-EntropyCalibration2"

struct _QcTensorrtExporter {
  QcScalesExporter parent;
  char *header;
};

G_DEFINE_FINAL_TYPE(QcTensorrtExporter, qc_tensorrt_exporter, QC_TYPE_SCALES_EXPORTER)

static const char *
find_lack(const QcScheme *scheme, QcPortConfig *port)
{
  if (!qc_port_has_activation_scale(port))
    return NULL;
  return qc_port_lacks_int8(port, TRUE) || port->grid.max != G_MAXINT8
             ? "symmetric 8-bit activations with one scale each"
             : NULL;
}

static gboolean
check(QcExporter *exporter, QcModel *model, const char *location, const char *config_location,
      GError **error)
{
  const char *header = QC_TENSORRT_EXPORTER(exporter)->header;

  /* TensorRT would take any other header for a stale cache, and calibrate afresh. */
  if (header && g_regex_match_simple("^TRT-[0-9]+-[A-Za-z0-9]+\\z", header, 0, 0))
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_OPTION,
                 "%s: option 'header' is '%s', but must be like " DEFAULT_HEADER, location,
                 header ? header : "");
}

static gboolean
render(QcScalesExporter *exporter, const QcScheme *scheme, const char *path, GString *text,
       GError **error)
{
  g_autoptr(GHashTable) written = g_hash_table_new(NULL, NULL);

  g_string_append_printf(text, "%s\n", QC_TENSORRT_EXPORTER(exporter)->header);
  for (guint i = 0; i < scheme->ports->len; i++) {
    QcPortConfig *port = scheme->ports->pdata[i];
    guint32 bits;
    if (!qc_port_has_activation_scale(port) || !g_hash_table_add(written, (gpointer)port->value))
      continue;
    if (strpbrk(port->value->name, "\r\n"))
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "the name of tensor '%s' has a line break, which a cache cannot hold",
                     port->value->name);
    memcpy(&bits, qc_port_config_root(port)->scales, sizeof bits);
    g_string_append_printf(text, "%s: %08x\n", port->value->name, bits);
  }
  return TRUE;
}

static const char *
get_extension(QcExporter *self)
{
  return ".cache";
}

static void
finalize(GObject *object)
{
  g_free(QC_TENSORRT_EXPORTER(object)->header);
  G_OBJECT_CLASS(qc_tensorrt_exporter_parent_class)->finalize(object);
}

static void
qc_tensorrt_exporter_class_init(QcTensorrtExporterClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = finalize;
  qc_class_use_fields(G_OBJECT_CLASS(klass));
  qc_install_field(
      G_OBJECT_CLASS(klass),
      g_param_spec_string("header", NULL,
                          "The first line, with your TensorRT's version and calibrator",
                          DEFAULT_HEADER, QC_FIELD_FLAGS | G_PARAM_CONSTRUCT),
      offsetof(QcTensorrtExporter, header));
  QC_EXPORTER_CLASS(klass)->check = check;
  QC_EXPORTER_CLASS(klass)->get_extension = get_extension;
  QC_SCALES_EXPORTER_CLASS(klass)->platform = "tensorrt";
  QC_SCALES_EXPORTER_CLASS(klass)->find_lack = find_lack;
  QC_SCALES_EXPORTER_CLASS(klass)->render = render;
}

static void
qc_tensorrt_exporter_init(QcTensorrtExporter *self)
{
}
