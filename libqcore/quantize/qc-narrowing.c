/* weight-bits. The first, last and depthwise layers hold few of the weights and suffer most from
 * coarse ones, so they never get fewer bits than they have. */
#include "qgraph/qc-layer.h"
#include "quantize/qc-scheme.h"

enum {
  AFTER_LAYER = 1,
  BEFORE_LAYER = 2
};

static void
spread(guint8 *marks, const QcNode *node, QcValue *const *from, guint n_from, QcValue *const *to,
       guint n_to, guint8 mark)
{
  gboolean marked = qc_op_has_weights(node->op);

  for (guint i = 0; i < n_from; i++)
    marked |= from[i] && (marks[from[i]->id] & mark);
  for (guint i = 0; marked && i < n_to; i++)
    if (to[i])
      marks[to[i]->id] |= mark;
}

static guint8 *
mark_values(const QcGraph *graph)
{
  guint8 *marks = g_new0(guint8, graph->values->len);

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *early = graph->nodes->pdata[i],
                 *late = graph->nodes->pdata[graph->nodes->len - 1 - i];
    spread(marks, early, early->inputs, early->n_inputs, early->outputs, early->n_outputs,
           AFTER_LAYER);
    spread(marks, late, late->outputs, late->n_outputs, late->inputs, late->n_inputs, BEFORE_LAYER);
  }
  return marks;
}

void
qc_scheme_narrow_weights(QcScheme *self, int bits)
{
  g_autofree guint8 *marks = mark_values(self->graph);

  for (guint i = 0; bits > 0 && i < self->ports->len; i++) {
    QcPortConfig *port = self->ports->pdata[i];
    const QcNode *node = port->node;
    if (port->role != QC_PORT_ROLE_WEIGHT || port->state != QC_PORT_STATE_ACTIVE ||
        bits == port->grid.bits)
      continue;
    gboolean inner =
        (marks[node->inputs[0]->id] & AFTER_LAYER) && (marks[node->outputs[0]->id] & BEFORE_LAYER);
    if (bits < port->grid.bits &&
        (!inner || g_strcmp0(qc_port_config_get_form(port), "depthwise") == 0))
      continue;

    port->grid.bits = bits;
    port->grid.min = port->grid.min < 0 ? -(1 << (bits - 1)) : 0;
    port->grid.max = port->grid.min + (1 << bits) - 1;
  }
}
