/* How a failure in one element keeps all others from taking their streams for complete.
 *
 * A flow error makes the source send a plain EOS, down the other branches of a tee too. So before
 * it returns one, the element that failed shares a context, which the pipeline keeps. */
#pragma once

#include "common/qc-element.h"

/* Posts the error, and shares the context. For a failure while data flows. */
#define qc_element_fail_run(element, error) \
  qc_element_fail_run_at(element, error, __FILE__, G_STRFUNC, __LINE__)
void qc_element_fail_run_at(gpointer element, const GError *error, const char *file,
                            const char *function, int line);

/* Only shares the context, for an error that has been posted. */
void qc_element_share_failure(gpointer element);

/* Whether any element of the same pipeline has done so since gst_util_seqnum_next() gave `start`.
 */
gboolean qc_element_sees_failure(gpointer element, guint32 start);

/* An element that may have failed a run calls this when it stops. */
void qc_element_forget_failure(gpointer element);
