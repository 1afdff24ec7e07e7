/* The base of formats that hold only scales, which another tool applies to a float model. They go
 * to the location; or to the config location, and then the location gets that float model. */
#pragma once

#include "model/qc-exporter.h"
#include "quantize/qc-scheme.h"

#define QC_TYPE_SCALES_EXPORTER (qc_scales_exporter_get_type())
G_DECLARE_DERIVABLE_TYPE(QcScalesExporter, qc_scales_exporter, QC, SCALES_EXPORTER, QcExporter)

struct _QcScalesExporterClass {
  QcExporterClass parent_class;

  const char *platform; /* whose configs always fit */
  /* Takes that one's place where the float model is written too. Optional. */
  const char *platform_with_float_model;
  gboolean centres; /* the activations of a float model that it writes; see qc-centring.h */
  /* What the format needs and `port` lacks, to follow "needs"; or NULL. Optional. */
  const char *(*find_lack)(const QcScheme *scheme, QcPortConfig *port);
  gboolean (*render)(QcScalesExporter *self, const QcScheme *scheme, const char *path,
                     GString *contents, GError **error);
};

/* Whether the scales belong to a float model with other weights than the user's. */
gboolean qc_scheme_needs_own_float_model(const QcScheme *scheme);

/* For `find_lack`: unless a port is float, its integers must be signed bytes, with a zero point of
 * 0 if `symmetric`, and with one scale if it is an activation's. Biases are the target's business.
 */
const char *qc_port_lacks_int8(const QcPortConfig *port, gboolean symmetric);

/* Whether the port's tensor is a quantized activation. */
gboolean qc_port_has_activation_scale(const QcPortConfig *port);

/* The scheme of the last node of those that are fused with `node`, which may be its own. */
const QcNodeScheme *qc_scheme_find_fused_end(const QcScheme *scheme, const QcNode *node);
