#pragma once

#include "base/qc-rounding.h"

G_BEGIN_DECLS

/**
 * QcPortRole:
 * @QC_PORT_ROLE_INPUT: an activation that the node reads
 * @QC_PORT_ROLE_WEIGHT: the weights of a convolution or matrix product
 * @QC_PORT_ROLE_BIAS: its bias
 * @QC_PORT_ROLE_OUTPUT: an activation that the node writes
 * @QC_PORT_ROLE_OTHER: a shape, an index or another constant, which is never quantized
 */
typedef enum {
  QC_PORT_ROLE_INPUT,
  QC_PORT_ROLE_WEIGHT,
  QC_PORT_ROLE_BIAS,
  QC_PORT_ROLE_OUTPUT,
  QC_PORT_ROLE_OTHER,
} QcPortRole;

/**
 * QcPortState:
 * @QC_PORT_STATE_FLOAT: left as it is
 * @QC_PORT_STATE_ACTIVE: quantized here, with a scale of its own
 * @QC_PORT_STATE_PASSIVE: quantized here, with its master's scale
 * @QC_PORT_STATE_OVERLAPPED: not quantized here, since its master does that
 * @QC_PORT_STATE_BAKED: a parameter that is stored as integers
 */
typedef enum {
  QC_PORT_STATE_FLOAT,
  QC_PORT_STATE_ACTIVE,
  QC_PORT_STATE_PASSIVE,
  QC_PORT_STATE_OVERLAPPED,
  QC_PORT_STATE_BAKED,
} QcPortState;

#define QC_TYPE_PORT_ROLE (qc_port_role_get_type())
#define QC_TYPE_PORT_STATE (qc_port_state_get_type())
#define QC_TYPE_PORT_CONFIG (qc_port_config_get_type())
QC_API GType qc_port_role_get_type(void);
QC_API GType qc_port_state_get_type(void);
QC_API
G_DECLARE_FINAL_TYPE(QcPortConfig, qc_port_config, QC, PORT_CONFIG, GObject)

QC_API const char *qc_port_config_get_node(QcPortConfig *self);
QC_API const char *qc_port_config_get_operator(QcPortConfig *self);
QC_API const char *qc_port_config_get_form(QcPortConfig *self);
QC_API const char *qc_port_config_get_tensor(QcPortConfig *self);
QC_API QcPortRole qc_port_config_get_role(QcPortConfig *self);
QC_API QcPortState qc_port_config_get_state(QcPortConfig *self);
QC_API QcPortConfig *qc_port_config_get_master(QcPortConfig *self);
QC_API int qc_port_config_get_axis(QcPortConfig *self);
QC_API const float *qc_port_config_get_scales(QcPortConfig *self, gsize *count);
QC_API const gint32 *qc_port_config_get_zero_points(QcPortConfig *self, gsize *count);

G_END_DECLS
