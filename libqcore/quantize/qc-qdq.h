/* The ONNX nodes that stand for one config. */
#pragma once

#include "quantize/qc-port-config-private.h"

/* The constants that a config's nodes read. */
typedef struct {
  QcValue *scale, *zero_point;
} QcQdqConstants;

QcQdqConstants qc_qdq_add_constants(QcGraph *graph, const QcPortConfig *config, const char *stem);
/* New values are named after `stem`. `bounds` is what `real` is known to lie in. */
QcValue *qc_qdq_quantize(QcGraph *graph, const QcPortConfig *config, QcQdqConstants constants,
                         QcValue *real, QcRange bounds, const char *stem);
QcValue *qc_qdq_dequantize(QcGraph *graph, const QcPortConfig *config, QcQdqConstants constants,
                           QcValue *codes, const char *stem);

/* Rounds `value` for all that read it so far, and returns what they now read. */
QcValue *qc_qdq_insert(QcGraph *graph, const QcPortConfig *config, QcQdqConstants constants,
                       QcValue *value, QcRange bounds);

/* The real values of the lowest and the highest integer of a per-tensor config. */
QcRange qc_port_config_get_reach(const QcPortConfig *config);
