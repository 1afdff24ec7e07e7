/* Smaller files with float arithmetic: symmetric weights with a scale per channel, and no data. */
#include "quantize/qc-scheme.h"

gboolean
qc_scheme_quantize_weights(QcScheme *self, int bits, int inner_bits, GError **error)
{
  const QcRecipe recipe = {.weight_bits = inner_bits};
  int max = (1 << (bits - 1)) - 1;

  for (guint i = 0; i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    if (port->role == QC_PORT_ROLE_WEIGHT &&
        self->nodes[port->node->id].override != QC_OVERRIDE_FLOAT) {
      port->state = QC_PORT_STATE_ACTIVE;
      port->grid = (QcGrid){bits, -max, max, .symmetric = TRUE, .per_channel = TRUE};
    }
  }
  qc_scheme_narrow_weights(self, inner_bits);
  if (!qc_scheme_quantize_constants(self, &recipe, error))
    return FALSE;
  qc_scheme_advise(self, &recipe);
  return TRUE;
}
