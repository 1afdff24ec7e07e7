/* Keeps an element that posts a message for each frame from filling a bus that no one reads. */
#pragma once

#include "common/qc-element.h"

/* Starts out as zeros. */
typedef struct {
  guint32 oldest_seqnum; /* of the message at the head of the bus */
  gint64 oldest_since;
  gsize bytes; /* posted since then */
  gboolean warned;
} QcBusBacklog;

/* Whether to post a message that holds about this many bytes. It warns of the first refusal. */
gboolean qc_bus_backlog_admit(QcBusBacklog *self, gpointer element, gsize bytes);
