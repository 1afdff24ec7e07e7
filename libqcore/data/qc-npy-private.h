#pragma once

#include "data/qc-npy.h"

/* A file starts with this, two bytes of version, and the length of a Python dictionary. */
#define QC_NPY_MAGIC "\x93NUMPY"
#define QC_NPY_MAGIC_SIZE 6

/* NumPy's code for a type without its byte order, such as "f4"; NULL for QC_DTYPE_UNKNOWN. */
static inline const char *
qc_npy_type_code(QcDType dtype)
{
  static const char *const codes[] = {
      [QC_DTYPE_FLOAT32] = "f4", [QC_DTYPE_UINT8] = "u1",  [QC_DTYPE_INT8] = "i1",
      [QC_DTYPE_UINT16] = "u2",  [QC_DTYPE_INT16] = "i2",  [QC_DTYPE_INT32] = "i4",
      [QC_DTYPE_INT64] = "i8",   [QC_DTYPE_BOOL] = "b1",   [QC_DTYPE_FLOAT16] = "f2",
      [QC_DTYPE_FLOAT64] = "f8", [QC_DTYPE_UINT32] = "u4", [QC_DTYPE_UINT64] = "u8",
  };

  return (guint)dtype < G_N_ELEMENTS(codes) ? codes[dtype] : NULL;
}
