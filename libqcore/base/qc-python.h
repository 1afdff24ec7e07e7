/* PyGObject prints an exception that a virtual method raises, and returns as if the method had
 * succeeded. Methods that can report no error are bracketed by these calls to notice that. */
#pragma once

#include "base/qc-error.h"

/* The exception that Python printed last, only to be compared; NULL unless `instance` is of a class
 * that is written in Python. */
gconstpointer qc_python_begin_call(gpointer instance);
/* Fails with the exception's text if Python has printed one since. */
gboolean qc_python_end_call(gpointer instance, gconstpointer before, GError **error);
