#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "quantize/qc-port-config-private.h"

G_DEFINE_ENUM_TYPE(QcPortRole, qc_port_role, G_DEFINE_ENUM_VALUE(QC_PORT_ROLE_INPUT, "input"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_ROLE_WEIGHT, "weight"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_ROLE_BIAS, "bias"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_ROLE_OUTPUT, "output"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_ROLE_OTHER, "other"))

G_DEFINE_ENUM_TYPE(QcPortState, qc_port_state, G_DEFINE_ENUM_VALUE(QC_PORT_STATE_FLOAT, "float"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_STATE_ACTIVE, "active"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_STATE_PASSIVE, "passive"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_STATE_OVERLAPPED, "overlapped"),
                   G_DEFINE_ENUM_VALUE(QC_PORT_STATE_BAKED, "baked"))

/**
 * QcPortConfig:
 *
 * How one input or output of one node is quantized. A platform sets the properties; the quantizer
 * then links the configs and gives them scales. Those of a finished model must not be changed.
 */
G_DEFINE_FINAL_TYPE(QcPortConfig, qc_port_config, G_TYPE_OBJECT)

static void
qc_port_config_finalize(GObject *object)
{
  QcPortConfig *self = QC_PORT_CONFIG(object);

  g_clear_object(&self->master);
  g_clear_pointer(&self->constant, qc_tensor_unref);
  g_clear_pointer(&self->graph, qc_graph_unref);
  g_free(self->method);
  g_free(self->scales);
  g_free(self->zero_points);
  G_OBJECT_CLASS(qc_port_config_parent_class)->finalize(object);
}

static void
qc_port_config_class_init(QcPortConfigClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  qc_class_use_fields(object_class);
  object_class->finalize = qc_port_config_finalize;
  qc_install_field(object_class,
                   g_param_spec_enum("state", NULL, "A platform chooses float or active",
                                     QC_TYPE_PORT_STATE, QC_PORT_STATE_FLOAT, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, state));
  qc_install_field(
      object_class,
      g_param_spec_int("bits", NULL, "2 to 16, or 32 for a bias", 2, 32, 8, QC_FIELD_FLAGS),
      offsetof(QcPortConfig, grid.bits));
  qc_install_field(object_class,
                   g_param_spec_int("min", NULL,
                                    "The smallest integer; with max 0 too, what the bits hold",
                                    G_MININT32, G_MAXINT32, 0, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, grid.min));
  qc_install_field(object_class,
                   g_param_spec_int("max", NULL, "The largest integer", G_MININT32, G_MAXINT32, 0,
                                    QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, grid.max));
  qc_install_field(object_class,
                   g_param_spec_boolean("symmetric", NULL, "Whether real 0 is the middle integer",
                                        FALSE, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, grid.symmetric));
  qc_install_field(object_class,
                   g_param_spec_boolean("per-channel", NULL, "Whether each channel has a scale",
                                        FALSE, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, grid.per_channel));
  qc_install_field(object_class,
                   g_param_spec_boolean("power-of-two", NULL,
                                        "Whether scales are rounded up to powers of two", FALSE,
                                        QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, grid.power_of_two));
  qc_install_field(object_class,
                   g_param_spec_boolean(
                       "safe-pairs", NULL,
                       "Whether the int8 weights of neighbouring inputs sum to at most 128 in size",
                       FALSE, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, safe_pairs));
  qc_install_field(object_class,
                   g_param_spec_enum("rounding", NULL, "The rounding rule", QC_TYPE_ROUNDING,
                                     QC_ROUNDING_HALF_EVEN, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, grid.rounding));
  qc_install_field(object_class,
                   g_param_spec_string("method", NULL,
                                       "What chooses an activation's range unless the user does",
                                       NULL, QC_FIELD_FLAGS),
                   offsetof(QcPortConfig, method));
}

static void
qc_port_config_init(QcPortConfig *self)
{
  self->grid.bits = 8;
  self->axis = -1;
}

QcPortConfig *
qc_port_config_new(QcGraph *graph, const QcNode *node, const QcValue *value, QcPortRole role)
{
  QcPortConfig *self = g_object_new(QC_TYPE_PORT_CONFIG, NULL);

  self->graph = graph ? qc_graph_ref(graph) : NULL;
  self->node = node;
  self->value = value;
  self->role = role;
  if (role == QC_PORT_ROLE_BIAS)
    self->grid.bits = 32;
  return self;
}

gboolean
qc_port_config_validate(QcPortConfig *self, GError **error)
{
  QcGrid *grid = &self->grid;
  gboolean is_bias = self->role == QC_PORT_ROLE_BIAS;

  if (self->state == QC_PORT_STATE_FLOAT)
    return TRUE;
  if (self->state != QC_PORT_STATE_ACTIVE)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "key 'state' must be float or active; the quantizer derives the others");
  if (grid->bits > 16 && !(is_bias && grid->bits == 32))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "key 'bits' is %d, but must be 2 to 16, or 32 for a bias", grid->bits);

  gboolean implied = grid->min == 0 && grid->max == 0;
  gboolean is_signed = implied ? grid->symmetric || is_bias : grid->min < 0;
  gint64 levels = G_GINT64_CONSTANT(1) << grid->bits, lowest = is_signed ? -levels / 2 : 0;
  if (implied) {
    grid->min = lowest;
    grid->max = lowest + levels - 1;
  }
  if (is_bias && !is_signed)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "key 'min' is %d, but a bias must be signed",
                   grid->min);
  if (grid->min < lowest || grid->max >= lowest + levels)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "keys 'min' and 'max' are %d and %d, which %d bits cannot hold", grid->min,
                   grid->max, grid->bits);
  if (grid->max <= 0 || (gint64)grid->max - grid->min < 2)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "key 'max' is %d, but must be positive and at least 2 above 'min', which is %d",
                   grid->max, grid->min);
  return TRUE;
}

QcPortConfig *
qc_port_config_root(QcPortConfig *self)
{
  while (self->master)
    self = self->master;
  return self;
}

gboolean
qc_port_config_quantizes(const QcPortConfig *self)
{
  return self && (self->state == QC_PORT_STATE_ACTIVE || self->state == QC_PORT_STATE_PASSIVE);
}

void
qc_port_config_follow(QcPortConfig *self, QcPortConfig *master, QcPortState state)
{
  self->state = state;
  self->grid = master->grid;
  g_set_object(&self->master, master);
}

void
qc_port_config_reserve_scales(QcPortConfig *self, gsize count, int axis)
{
  self->n_scales = count;
  self->axis = axis;
  self->scales = g_renew(float, self->scales, count);
  self->zero_points = g_renew(gint32, self->zero_points, count);
}

void
qc_port_config_take_scales(QcPortConfig *self, const QcQuantParams *params)
{
  g_clear_object(&self->master);
  qc_port_config_reserve_scales(self, params->n_scales, params->axis);
  memcpy(self->scales, params->scales, params->n_scales * sizeof *self->scales);
  memcpy(self->zero_points, params->zero_points, params->n_scales * sizeof *self->zero_points);
}

/**
 * qc_port_config_get_node:
 * @self: a config
 *
 * Returns: (nullable): the node's name
 */
const char *
qc_port_config_get_node(QcPortConfig *self)
{
  return self->node ? self->node->name : NULL;
}

/**
 * qc_port_config_get_operator:
 * @self: a config
 *
 * Returns: (nullable): the node's ONNX operator, such as "Conv"
 */
const char *
qc_port_config_get_operator(QcPortConfig *self)
{
  return self->node ? self->node->op->name : NULL;
}

static gboolean
is_all_ones(const QcNode *node, const char *attribute)
{
  gsize count = 0;
  const gint64 *values = qc_node_get_ints(node, attribute, &count);

  for (gsize i = 0; values && i < count; i++)
    if (values[i] != 1)
      return FALSE;
  return TRUE;
}

/**
 * qc_port_config_get_form:
 * @self: a config
 *
 * Tells apart the convolutions that targets have special kernels for.
 *
 * Returns: (nullable): "depthwise"; "3x3" for one group with stride and dilation 1; or %NULL
 */
const char *
qc_port_config_get_form(QcPortConfig *self)
{
  if (!self->node || self->node->op->kind != QC_OP_CONV)
    return NULL;

  const QcShape *weights = &self->node->inputs[1]->shape;
  if (qc_node_get_int(self->node, "group", 1) > 1)
    return weights->dims[1] == 1 ? "depthwise" : NULL;
  gboolean square = weights->rank == 4 && weights->dims[2] == 3 && weights->dims[3] == 3;
  return square && is_all_ones(self->node, "strides") && is_all_ones(self->node, "dilations")
             ? "3x3"
             : NULL;
}

/**
 * qc_port_config_get_tensor:
 * @self: a config
 *
 * Returns: (nullable): the name of the tensor at the port; %NULL for a bias that the node lacks
 */
const char *
qc_port_config_get_tensor(QcPortConfig *self)
{
  return self->value ? self->value->name : NULL;
}

/**
 * qc_port_config_get_role:
 * @self: a config
 *
 * Returns: what the tensor is to the node
 */
QcPortRole
qc_port_config_get_role(QcPortConfig *self)
{
  return self->role;
}

/**
 * qc_port_config_get_state:
 * @self: a config
 *
 * Returns: whether and where the tensor is quantized
 */
QcPortState
qc_port_config_get_state(QcPortConfig *self)
{
  return self->state;
}

/**
 * qc_port_config_get_master:
 * @self: a config
 *
 * Returns: (transfer none): the config that its scales come from, which may be itself
 */
QcPortConfig *
qc_port_config_get_master(QcPortConfig *self)
{
  return qc_port_config_root(self);
}

/**
 * qc_port_config_get_axis:
 * @self: a config
 *
 * Returns: the axis that the scales follow, or -1 when there is one for the tensor
 */
int
qc_port_config_get_axis(QcPortConfig *self)
{
  return qc_port_config_root(self)->axis;
}

/**
 * qc_port_config_get_scales:
 * @self: a config
 * @count: (out): their number; 0 for a float port
 *
 * Returns: (array length=count) (transfer none): the scales: real = (integer - zero point) * scale
 */
const float *
qc_port_config_get_scales(QcPortConfig *self, gsize *count)
{
  QcPortConfig *root = qc_port_config_root(self);

  *count = root->n_scales;
  return root->scales;
}

/**
 * qc_port_config_get_zero_points:
 * @self: a config
 * @count: (out): their number
 *
 * Returns: (array length=count) (transfer none): the integer that stands for 0, for each scale
 */
const gint32 *
qc_port_config_get_zero_points(QcPortConfig *self, gsize *count)
{
  QcPortConfig *root = qc_port_config_root(self);

  *count = root->n_scales;
  return root->zero_points;
}
