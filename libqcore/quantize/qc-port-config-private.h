#pragma once

#include "graph/qc-op.h"
#include "quantize/qc-port-config.h"

/* The integers that values are rounded to, and how. */
typedef struct {
  int bits, min, max;
  gboolean symmetric, per_channel, power_of_two;
  QcRounding rounding;
} QcGrid;

typedef struct {
  float min, max;
} QcRange;

struct _QcPortConfig {
  GObject parent;
  QcGraph *graph; /* keeps the node and value alive */
  const QcNode *node;
  const QcValue *value; /* NULL for a bias that correction adds */
  QcPortRole role;

  QcPortState state;
  QcGrid grid;
  char *method;
  gboolean safe_pairs;

  QcPortConfig *master; /* a reference, for PASSIVE and OVERLAPPED */
  int axis;             /* that the scales follow, or -1 */
  gsize n_scales;
  float *scales;
  gint32 *zero_points;
  QcTensor *constant; /* a parameter's integers, or a float bias after correction */
};

QcPortConfig *qc_port_config_new(QcGraph *graph, const QcNode *node, const QcValue *value,
                                 QcPortRole role);
/* Fills in the range that the bits imply, and says what contradicts itself. */
gboolean qc_port_config_validate(QcPortConfig *self, GError **error);
/* The config whose scales this one has: the end of its chain of masters. */
QcPortConfig *qc_port_config_root(QcPortConfig *self);
gboolean qc_port_config_quantizes(const QcPortConfig *self);
void qc_port_config_follow(QcPortConfig *self, QcPortConfig *master, QcPortState state);
void qc_port_config_reserve_scales(QcPortConfig *self, gsize count, int axis);
void qc_port_config_take_scales(QcPortConfig *self, const QcQuantParams *params);

/* qc-apply.c: for a config that has scales of its own */
QcQuantParams *qc_port_config_make_params(const QcPortConfig *root, const char *name);

/* qc-parameters.c: element `index` of `constant`, which belongs to that output channel, as a real
 */
double qc_port_config_get_constant(const QcPortConfig *self, gint64 channel, gint64 index);
void qc_port_config_set_constant(QcPortConfig *self, gint64 channel, gint64 index, double value);

/* qc-grid.c */
QcGrid qc_grid_from_params(const QcQuantParams *params);
gboolean qc_grid_equal(const QcGrid *a, const QcGrid *b);
/* The smallest ONNX type that holds the integers. */
QcDType qc_grid_dtype(const QcGrid *grid);
/* The scale and zero point that cover `range` and 0. The scale is at least `least_scale`. */
void qc_grid_fit(const QcGrid *grid, QcRange range, float least_scale, float *scale,
                 gint32 *zero_point);
double qc_round(double value, QcRounding rounding);
