#pragma once

#include "quantize/qc-port-config.h"

G_BEGIN_DECLS

/**
 * QcSharing:
 * @QC_SHARING_OWN: each input keeps its own scale
 * @QC_SHARING_SIMILAR: an input shares the scale where that costs no accuracy
 * @QC_SHARING_SHARED: all inputs share one scale
 *
 * How the inputs of an Add, or the inputs and output of a Concat, get their scales.
 */
typedef enum {
  QC_SHARING_OWN,
  QC_SHARING_SIMILAR,
  QC_SHARING_SHARED,
} QcSharing;

/**
 * QcChannelGains:
 * @QC_CHANNEL_GAINS_NONE: the weights stay the float model's
 * @QC_CHANNEL_GAINS_WEIGHTS: gains that fold into weights on both sides, which costs no time
 * @QC_CHANNEL_GAINS_ACTIVATIONS: also a Mul behind an activation such as SiLU, with nothing
 *   quantized ahead of that
 * @QC_CHANNEL_GAINS_GATES: gains in weights that also pass through SiLU and HardSwish, whose gate
 *   alone gets the input without them
 *
 * The forms of channel equalization that a platform carries.
 */
typedef enum {
  QC_CHANNEL_GAINS_NONE,
  QC_CHANNEL_GAINS_WEIGHTS,
  QC_CHANNEL_GAINS_ACTIVATIONS,
  QC_CHANNEL_GAINS_GATES,
} QcChannelGains;

#define QC_TYPE_CHANNEL_GAINS (qc_channel_gains_get_type())
#define QC_TYPE_SHARING (qc_sharing_get_type())
#define QC_TYPE_PLATFORM (qc_platform_get_type())
QC_API GType qc_channel_gains_get_type(void);
QC_API GType qc_sharing_get_type(void);
QC_API
G_DECLARE_DERIVABLE_TYPE(QcPlatform, qc_platform, QC, PLATFORM, GObject)

/**
 * QcPlatformClass:
 * @parent_class: the parent class
 * @configure: sets the properties of one port of a node that is quantized
 */
struct _QcPlatformClass {
  GObjectClass parent_class;

  void (*configure)(QcPlatform *self, QcPortConfig *port);

  /*< private >*/
  gpointer padding[8];
};

QC_API QcPlatform *qc_platform_find(const char *name, GError **error);
QC_API void qc_platform_configure(QcPlatform *self, QcPortConfig *port);

G_END_DECLS
