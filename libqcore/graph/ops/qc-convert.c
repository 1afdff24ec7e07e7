/* Conversions between element types. */
#include "graph/ops/qc-array.h"

#include <math.h>

#define CHUNK 256

gboolean
qc_dtype_is_float(QcDType dtype)
{
  return dtype == QC_DTYPE_FLOAT32 || dtype == QC_DTYPE_FLOAT64 || dtype == QC_DTYPE_FLOAT16;
}

static inline float
widen_half(guint16 half)
{
  int exponent = half >> 10 & 31, fraction = half & 1023;
  float magnitude =
      exponent == 0 ? fraction * 0x1p-24f : (fraction + 1024) * 0x1p-25f * (float)(1u << exponent);

  if (exponent == 31)
    magnitude = fraction ? NAN : INFINITY;
  return half >> 15 ? -magnitude : magnitude;
}

#define COPY(To, From, expression)     \
  for (gint64 i = 0; i < count; i++) { \
    From x = ((const From *)from)[i];  \
    ((To *)to)[i] = (To)(expression);  \
  }                                    \
  break

#define DEFINE_LOAD(name, To)                                                            \
  static QC_MULTIVERSION(void, name,                                                     \
                         (gpointer to, gconstpointer from, QcDType dtype, gint64 count), \
                         (to, from, dtype, count))                                       \
  {                                                                                      \
    switch (dtype) {                                                                     \
    case QC_DTYPE_FLOAT16:                                                               \
      COPY(To, guint16, widen_half(x));                                                  \
    case QC_DTYPE_FLOAT32:                                                               \
      COPY(To, float, x);                                                                \
    case QC_DTYPE_FLOAT64:                                                               \
      COPY(To, double, x);                                                               \
    case QC_DTYPE_INT8:                                                                  \
      COPY(To, gint8, x);                                                                \
    case QC_DTYPE_UINT8:                                                                 \
      COPY(To, guint8, x);                                                               \
    case QC_DTYPE_INT16:                                                                 \
      COPY(To, gint16, x);                                                               \
    case QC_DTYPE_UINT16:                                                                \
      COPY(To, guint16, x);                                                              \
    case QC_DTYPE_INT32:                                                                 \
      COPY(To, gint32, x);                                                               \
    case QC_DTYPE_UINT32:                                                                \
      COPY(To, guint32, x);                                                              \
    case QC_DTYPE_INT64:                                                                 \
      COPY(To, gint64, x);                                                               \
    case QC_DTYPE_UINT64:                                                                \
      COPY(To, guint64, x);                                                              \
    default:                                                                             \
      COPY(To, guint8, x != 0);                                                          \
    }                                                                                    \
  }

DEFINE_LOAD(load_floats, float)
DEFINE_LOAD(load_doubles, double)
DEFINE_LOAD(load_integers, gint64)

static QC_MULTIVERSION(void, store_integers,
                       (gpointer to, QcDType dtype, gconstpointer from, gint64 count),
                       (to, dtype, from, count))
{
  switch (dtype == QC_DTYPE_BOOL ? 0 : qc_dtype_size(dtype)) {
  case 0:
    COPY(guint8, gint64, x != 0);
  case 1:
    COPY(guint8, gint64, x);
  case 2:
    COPY(guint16, gint64, x);
  case 4:
    COPY(guint32, gint64, x);
  default:
    COPY(guint64, gint64, x);
  }
}

/* C leaves the conversion undefined outside the integer's range. */
static gint64
truncate_safely(double x)
{
  if (fabs(x) < 0x1p63)
    return (gint64)x;
  return x > 0 ? G_MAXINT64 : G_MININT64;
}

static QC_MULTIVERSION(void, test_floats, (guint8 *restrict to, const float *from, gint64 count),
                       (to, from, count))
{
  for (gint64 i = 0; i < count; i++)
    to[i] = from[i] != 0;
}

/* Returns FALSE, having done nothing, unless all the values fit an int32. */
static QC_MULTIVERSION(gboolean, truncate_floats, (gint64 * to, const float *from, gint64 count),
                       (to, from, count))
{
  gboolean fit = TRUE;

  for (gint64 i = 0; i < count; i++)
    fit &= fabsf(from[i]) < 0x1p31f;
  for (gint64 i = 0; fit && i < count; i++)
    to[i] = (gint32)from[i];
  return fit;
}

static void
convert_chunk_to_integers(gpointer to, QcDType to_dtype, gconstpointer from, QcDType from_dtype,
                          gint64 count)
{
  gint64 integers[CHUNK];
  double reals[CHUNK];

  if (!qc_dtype_is_float(from_dtype)) {
    load_integers(integers, from, from_dtype, count);
  } else if (from_dtype != QC_DTYPE_FLOAT32 || !truncate_floats(integers, from, count)) {
    load_doubles(reals, from, from_dtype, count);
    for (gint64 i = 0; i < count; i++)
      integers[i] = to_dtype == QC_DTYPE_BOOL ? reals[i] != 0 : truncate_safely(reals[i]);
  }
  store_integers(to, to_dtype, integers, count);
}

void
qc_convert(gpointer to, QcDType to_dtype, gconstpointer from, QcDType from_dtype, gint64 count)
{
  gsize to_size = qc_dtype_size(to_dtype), from_size = qc_dtype_size(from_dtype);

  if (count <= 0)
    return;
  if (to_dtype == from_dtype)
    memmove(to, from, count * to_size);
  else if (to_dtype == QC_DTYPE_FLOAT32)
    load_floats(to, from, from_dtype, count);
  else if (to_dtype == QC_DTYPE_FLOAT64)
    load_doubles(to, from, from_dtype, count);
  else if (to_dtype == QC_DTYPE_BOOL && from_dtype == QC_DTYPE_FLOAT32)
    test_floats(to, from, count);
  else
    for (gint64 done = 0; done < count; done += CHUNK)
      convert_chunk_to_integers((char *)to + done * to_size, to_dtype,
                                (const char *)from + done * from_size, from_dtype,
                                MIN(CHUNK, count - done));
}

QcTensor *
qc_array_convert(const QcArray *array, QcDType dtype, GError **error)
{
  QcTensor *tensor = qc_tensor_alloc(dtype, &array->shape, error);

  if (tensor)
    qc_convert(qc_tensor_array(tensor).data, dtype, array->data, array->dtype,
               qc_shape_count(&array->shape));
  return tensor;
}
