/* Parsing with protobuf-c, in bounded memory: two bytes of a file can stand for a large message. */
#pragma once

#include "base/qc-limits.h"

#include <protobuf-c/protobuf-c.h>
#include <stdlib.h>

/* A byte can hold a whole int64, and a graph at the limit of nodes needs the spare. */
#define QC_PROTOBUF_GROWTH 10
#define QC_PROTOBUF_SPARE (256 * QC_MIB)

static inline void *
qc_protobuf_alloc(void *data, size_t size)
{
  gint64 *budget = data;

  *budget -= (gint64)MAX(size, 4 * sizeof(void *));
  void *memory = *budget >= 0 ? malloc(size) : NULL;
  if (!memory)
    *budget = -1;
  return memory;
}

static inline void
qc_protobuf_free(void *data, void *memory)
{
  free(memory);
}

/* The message is freed as usual. NULL without an error if the bytes are no such message. */
static inline gpointer
qc_protobuf_unpack(const ProtobufCMessageDescriptor *type, GBytes *bytes, GError **error)
{
  gsize size = g_bytes_get_size(bytes);
  gint64 budget = QC_PROTOBUF_SPARE + QC_PROTOBUF_GROWTH * (gint64)size;
  ProtobufCAllocator allocator = {qc_protobuf_alloc, qc_protobuf_free, &budget};
  gpointer message =
      protobuf_c_message_unpack(type, &allocator, size, g_bytes_get_data(bytes, NULL));

  if (!message && budget < 0)
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "it has too many parts to fit in memory");
  return message;
}
